"""Lets a signal end a run whose adapter blocks the thread.

Scrapy's handlers only leave a message for the event loop, which such an adapter keeps from turning.
"""

import asyncio
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from types import FrameType
from typing import Any

from ladon.engine.watchdog import adapter_frames, describe_frames
from ladon.networking.tracker import TRACKER

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 0.01
_LAST_RESORT_SECONDS = 10.0
"""From then on, a callback, a clean-up or a stage that computes is interrupted too."""


@contextmanager
def interrupting_blocked_stages(grace: float, abandon: Callable[[], None]) -> Iterator[None]:
    """``grace`` seconds after a signal, call ``abandon`` and cancel each stage call that blocks."""
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    interrupter = _Interrupter(grace, abandon)
    interrupter.install()
    try:
        yield
    finally:
        interrupter.remove()


class _Interrupter:
    def __init__(self, grace: float, abandon: Callable[[], None]) -> None:
        self._grace = grace
        self._abandon = abandon
        self._wrapped: dict[int, tuple[Any, Any]] = {}
        """For each signal, our handler and the one that it calls."""
        self._signalled_at: float | None = None
        self._alarm_handler: Any = None
        self._last_seen: tuple[FrameType, int] | None = None
        self._has_logged = False

    def install(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            theirs = signal.getsignal(number)
            if callable(theirs):
                ours = partial(self._on_signal, theirs)
                self._wrapped[number] = ours, theirs
                signal.signal(number, ours)

    def remove(self) -> None:
        for number, (ours, theirs) in self._wrapped.items():
            if signal.getsignal(number) is ours:  # Scrapy sets another after each signal
                signal.signal(number, theirs)
        if self._signalled_at is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, self._alarm_handler or signal.SIG_DFL)

    def _on_signal(self, theirs: Any, number: int, frame: FrameType | None) -> None:
        if self._signalled_at is None:
            self._signalled_at = monotonic()
            # Only a signal's handler can break into a wait for a lock.
            self._alarm_handler = signal.signal(signal.SIGALRM, self._on_alarm)
            signal.setitimer(signal.ITIMER_REAL, self._grace, _CHECK_SECONDS)
        theirs(number, frame)

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        assert self._signalled_at is not None
        if frame is None or frame.f_globals is globals() or not (frames := adapter_frames(frame)):
            return
        is_blocked = self._last_seen == (frame, frame.f_lasti)
        self._last_seen = frame, frame.f_lasti
        is_stage = TRACKER.get() is not None
        is_unwinding = isinstance(sys.exception(), asyncio.CancelledError)
        is_overdue = monotonic() > self._signalled_at + _LAST_RESORT_SECONDS
        if not (is_overdue or (is_blocked and is_stage and not is_unwinding)):
            return
        if not self._has_logged:
            self._has_logged = True
            logger.warning("Interrupting the adapter, which is at:\n%s", describe_frames(frames))
        self._abandon()
        raise asyncio.CancelledError
