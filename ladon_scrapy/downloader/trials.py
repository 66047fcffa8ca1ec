"""Waiting out a refusal that no probe can test, as when a limit is kept for each login."""

import asyncio
from contextlib import suppress
from time import monotonic

from ladon_scrapy.downloader.refusals import Refusal

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4.0


class Trials:
    """The calls that wait try the host themselves, one at a time and with growing pauses."""

    def __init__(self, refusal: Refusal, patience: float) -> None:
        self.refusal = refusal
        self.patience = patience
        self.began = monotonic()
        self.pause = FIRST_PAUSE
        self._last_ended = self.began
        self._turn = asyncio.Lock()
        self._on_trial: object = None
        self._is_over = asyncio.Event()

    async def take_turn(self, request: object) -> bool:
        """Wait to be the next trial. False if the trials are over, or patience has run out."""
        await self._turn.acquire()
        self._on_trial = request
        if not self._is_over.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), self.pause)
            self.pause = min(2 * self.pause, LONGEST_PAUSE)
        if self._is_over.is_set() or self._last_ended - self.began >= self.patience:
            self.end_turn(request)
            return False
        return True

    def end_turn(self, request: object) -> None:
        """The request has left the downloader, in whatever way."""
        if request is self._on_trial:
            self._on_trial, self._last_ended = None, monotonic()
            self._turn.release()

    def finish(self) -> None:
        self._is_over.set()
        if self._on_trial is not None:
            self.end_turn(self._on_trial)
