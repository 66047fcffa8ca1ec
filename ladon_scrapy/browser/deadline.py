"""A page's time limit."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Deadline:
    """Counts only the browser's own time. Pacing and retries may hold a request for long."""

    def __init__(self, seconds: float, expire: Callable[[], None]) -> None:
        self.seconds = seconds
        self._expire = expire
        self._loop = asyncio.get_running_loop()
        self._left = seconds
        self._pauses = 0
        self._timer: asyncio.TimerHandle | None = None
        self._running_since = 0.0

    def restart(self) -> None:
        """Allow the whole time again."""
        self._stop()
        self._left = self.seconds
        self._run()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._run()

    def cancel(self) -> None:
        self._stop()
        self._pauses += 1

    def _run(self) -> None:
        if not self._pauses:
            self._running_since = self._loop.time()
            self._timer = self._loop.call_later(max(self._left, 0), self._expire)

    def _stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            self._left -= self._loop.time() - self._running_since
