"""The connections of one transport, in use and idle, within the process's limit of open files."""

import asyncio
import contextlib
import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
lazy import resource

from ladon_scrapy.http11.connection import Connection
from ladon_scrapy.http11.errors import OutOfFilesError

MOST_IDLE = 512
_SPARE_FILES = 48  # for feeds, journals, name lookups and imports


def connection_limit() -> int:
    """Half of the free descriptors, since a ``download`` holds a file beside its socket."""
    if sys.platform == "win32":
        return 448  # select() takes 512 sockets
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return sys.maxsize
    with contextlib.suppress(OSError):
        limit -= len(os.listdir("/dev/fd"))
    return max((limit - _SPARE_FILES) // 2, 1)


class Pool:
    """Connections with equal keys are interchangeable. The longest idle is closed to make room."""

    def __init__(self, keep_seconds: float) -> None:
        self._keep_seconds = keep_seconds
        self._limit = connection_limit()
        self._busy = 0
        self._idle: dict[Connection, object] = {}  # oldest first
        self._by_key: dict[object, list[Connection]] = {}
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._sweep: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    def reuse(self, key: object) -> Connection | None:
        """An idle connection, unless that would overtake those who wait in ``open``."""
        if self._busy < self._limit and (connection := self._take_idle(key)):
            self._busy += 1
            return connection
        return None

    async def open(self, key: object, connect: Callable[[], Awaitable[Connection]]) -> Connection:
        """Wait for room, and call ``connect`` unless a connection has become idle meanwhile."""
        while True:
            await self._reserve()
            if connection := self._take_idle(key):
                return connection
            try:
                if self._close_oldest(self._limit - self._busy):
                    await asyncio.sleep(0)  # a socket is released on the loop's next turn
                return await connect()
            except BaseException as error:
                held = self._busy + len(self._idle)
                # The rest of the program has opened files since the limit was worked out.
                crowded = isinstance(error, OutOfFilesError) and held > 1
                if crowded and held <= self._limit:  # or an earlier failure has lowered it
                    self._limit = held // 2
                self._vacate()
                if not crowded:
                    raise

    def release(self, key: object, connection: Connection) -> None:
        if connection.idle_seconds and self._keep_seconds:
            self._idle[connection] = key
            self._by_key.setdefault(key, []).append(connection)
            if len(self._idle) > MOST_IDLE:
                self._close_oldest(MOST_IDLE)
            if self._sweep is None:
                self._sweep = self._loop.call_later(self._keep_seconds, self._close_expired)
        else:
            connection.close()
        self._vacate()

    async def close(self) -> None:
        if self._sweep is not None:
            self._sweep.cancel()
        self._keep_seconds = 0
        self._close_oldest(0)
        await asyncio.sleep(0)

    async def _reserve(self) -> None:
        if self._busy < self._limit:
            self._busy += 1
            return
        self._waiting.append(room := self._loop.create_future())
        try:
            await room
        except asyncio.CancelledError:
            if not room.cancelled():  # the room had just been given
                self._vacate()
            raise

    def _vacate(self) -> None:
        self._busy -= 1
        while self._waiting and self._busy < self._limit:
            if not (room := self._waiting.popleft()).done():
                self._busy += 1
                room.set_result(None)

    def _take_idle(self, key: object) -> Connection | None:
        while key in self._by_key:
            self._remove(connection := self._by_key[key][-1])
            if self._is_fit(connection):
                connection.is_reused = True
                return connection
            connection.close()
        return None

    def _is_fit(self, connection: Connection) -> bool:
        idle = monotonic() - connection.heard_at
        return idle < connection.idle_seconds and idle < self._keep_seconds

    def _remove(self, connection: Connection) -> None:
        key = self._idle.pop(connection)
        others = self._by_key[key]
        others.pop() if others[-1] is connection else others.remove(connection)
        if not others:
            del self._by_key[key]

    def _close_oldest(self, keep: int) -> int:
        excess = max(len(self._idle) - max(keep, 0), 0)
        for _ in range(excess):
            self._remove(oldest := next(iter(self._idle)))
            oldest.close()
        return excess

    def _close_expired(self) -> None:
        for connection in [idle for idle in self._idle if not self._is_fit(idle)]:
            self._remove(connection)
            connection.close()
        self._sweep = None
        if self._idle:
            self._sweep = self._loop.call_later(self._keep_seconds, self._close_expired)
