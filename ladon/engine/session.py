"""Lets one call log in for all those that met the same expiry."""

from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from ladon.engine.drivers import Driver


class SessionGate:
    """Calls pass together. The one that is to log in passes alone, and stays until it has ended.

    So no late response of the old session can overwrite the new one's cookie, and a call that
    fails right after its own login shows that logging in does not help.
    """

    def __init__(self, driver: Driver) -> None:
        self.session = 0
        """The number of logins so far."""
        self.error: BaseException | None = None
        """Why no further login is tried."""
        self._driver = driver
        self._inside = 0
        self._closed = False
        self._waiting: list[Future[None]] = []

    @asynccontextmanager
    async def enter(self, expired: int) -> AsyncIterator[bool]:
        """``expired`` is the session that the caller knows to be over. Gives whether to log in."""
        while self._closed:
            await self._changed()
        must_log_in = self._closed = expired == self.session or self.error is not None
        self._inside += 1
        try:
            while must_log_in and self._inside > 1:
                await self._changed()
            self.session += must_log_in
            yield must_log_in
        finally:
            self._inside -= 1
            self._closed &= not must_log_in
            if must_log_in or self._inside == 1:
                waiting, self._waiting = self._waiting, []
                for future in waiting:
                    if future.set_running_or_notify_cancel():
                        future.set_result(None)

    async def _changed(self) -> None:
        self._waiting.append(future := Future[None]())
        await self._driver.wait(future)
