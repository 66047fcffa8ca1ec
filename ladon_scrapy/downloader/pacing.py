"""When each request may go out: per-host concurrency, minimum interval, throttle and pauses."""

import asyncio
import random
from collections import deque
from functools import cached_property
from time import monotonic
from typing import Protocol

# The throttle's delay is an average. Timers are no finer than this, so a turn that came late
# may be made up for within it. The min_interval is never made up for.
_TIMER_SLACK = 0.004


class Slot:
    """One download slot. AutoThrottle and others know it by the attributes of Scrapy's ``Slot``."""

    def __init__(
        self, concurrency: int, delay: float, min_interval: float, jitter: float = 0.0
    ) -> None:
        self.concurrency = concurrency
        self.delay = delay
        self.jitter = jitter
        self.min_interval = min_interval
        """The least time between two requests, as the server sees them."""
        self.active: set[object] = set()
        self.transferring: set[object] = set()
        self.queue: deque[tuple[object, asyncio.Future[None]]] = deque()
        self.lastseen = float("-inf")
        self.paused_until = 0.0
        self.probing = False
        """While the host seems to be down, one request goes out at a time."""
        self.departing: object = None
        """Under a min_interval, the request that has its turn but is not on the wire yet."""
        self.timer: asyncio.Handle | None = None
        self._turn = float("-inf")
        self._stretch = 1.0

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, monotonic() + seconds)

    def has_room(self) -> bool:
        limit = 1 if self.probing else self.concurrency
        return len(self.transferring) < limit and self.departing is None

    def due(self) -> float:
        throttled = self._turn + self.delay * self._stretch
        return max(self.paused_until, self.lastseen + self.min_interval, throttled)

    def begin(self, request: object, now: float) -> None:
        self.transferring.add(request)
        self._turn = max(self._turn + self.delay * self._stretch, now - _TIMER_SLACK)
        self.lastseen = now
        if self.min_interval:
            self.departing = request
        if self.jitter:
            self._stretch = 1 + random.uniform(-self.jitter, self.jitter)

    def close(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None


class Pacer:
    """Gives turns, first come first served per host. Only transfers count toward ``total``."""

    def __init__(self, total: int) -> None:
        self._free = total or float("inf")
        self._starved: dict[Slot, None] = {}

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def try_acquire(self, host: Slot, request: object) -> bool:
        """Take a turn if it needs no waiting."""
        if host.queue or self._starved or not self._free or not host.has_room():
            return False
        if (now := monotonic()) < host.due():
            return False
        self._free -= 1
        host.begin(request, now)
        return True

    async def acquire(self, host: Slot, request: object) -> None:
        """Wait for a turn. Whether or not this returns, ``leave`` must follow."""
        granted = self._loop.create_future()
        host.queue.append((request, granted))
        self._wake(host)
        await granted

    def departed(self, host: Slot, request: object) -> None:
        """The request is on the wire, or never will be. The min_interval counts from now."""
        if host.departing == request:
            host.departing, host.lastseen = None, monotonic()
            self._wake(host)

    def leave(self, host: Slot, request: object) -> None:
        if request in host.transferring:
            host.transferring.remove(request)
            self._free += 1
            self.departed(host, request)
            if self._starved:
                self._loop.call_soon(self._feed_starved)
            self._wake(host)

    def _wake(self, host: Slot) -> None:
        # Not at once: the response that freed this turn may yet pause the host.
        if host.queue and host.timer is None:
            host.timer = self._loop.call_soon(self._dispatch, host)

    def _feed_starved(self) -> None:
        while self._starved and self._free:
            host = next(iter(self._starved))
            del self._starved[host]
            self._dispatch(host, first_in_line=True)

    def _dispatch(self, host: Slot, first_in_line: bool = False) -> None:
        host.close()
        while host.queue and host.has_room():
            request, granted = host.queue[0]
            if not granted.cancelled():
                if (wait := host.due() - (now := monotonic())) > 0:
                    # The wait is cut into pieces, since the throttle may shorten it meanwhile.
                    wait = min(max(wait, 0.001), 0.05 if wait < 2 else 1)
                    host.timer = self._loop.call_later(wait, self._dispatch, host)
                    return
                if not self._free or (self._starved and not first_in_line):
                    self._starved[host] = None
                    if self._free:
                        self._loop.call_soon(self._feed_starved)
                    return
                first_in_line = False
                self._free -= 1
                host.begin(request, now)
                granted.set_result(None)
            host.queue.popleft()


class SharedPacer(Protocol):
    """Permits that several processes draw on, after their own pacers have granted one."""

    async def acquire(self, key: str, host: Slot, request: object) -> None: ...

    def departed(self, request: object) -> None: ...

    def leave(self, host: Slot, request: object) -> None: ...
