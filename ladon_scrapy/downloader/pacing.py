"""When each request may go out: per-host concurrency, minimum interval, throttle and pauses."""

import asyncio
import random
from collections import deque
from functools import cached_property
from time import monotonic, time
from typing import NamedTuple, Protocol

from ladon_scrapy.downloader.rate_limit import Allowance, RateLimit

# The throttle's delay is an average. Timers are no finer than this, so a permit that came late
# may be made up for within it. The minimum interval is never made up for.
TIMER_SLACK = 0.004
_LONGEST_COUNTED_GAP = 0.25


class Closure(NamedTuple):
    """A host has asked for a wait that is too long to sit out."""

    until: float
    """In seconds since the epoch."""
    status: int


class Grant(NamedTuple):
    """A permit of a ``SharedPacer``, as that remembers it."""

    granted_at: float
    is_lease: bool


class Slot:
    """One download slot. AutoThrottle and others know it by the attributes of Scrapy's ``Slot``."""

    def __init__(
        self, key: str, concurrency: int, delay: float, min_interval: float, jitter: float = 0.0
    ) -> None:
        self.key = key
        self.concurrency = concurrency
        self.delay = delay
        self.jitter = jitter
        self.min_interval = self.configured_interval = min_interval
        """The least time between two requests, as the server sees them."""
        self.rate_limit = RateLimit()
        self.allowance = Allowance()
        self.closure: Closure | None = None
        self.recent_gap = 0.0
        """A moving average of the time between permits."""
        self.active: set[object] = set()
        self.transferring: set[object] = set()
        self.queue: deque[tuple[object, asyncio.Future[None]]] = deque()
        self.lastseen = float("-inf")
        self.paused_until = 0.0
        self.unsent: object = None
        """Under a minimum interval, the request that has a permit but is not on the wire yet."""
        self.timer: asyncio.Handle | None = None
        self._scheduled_at = float("-inf")
        self._delay_factor = self._interval_factor = 1.0

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, monotonic() + seconds)

    def closed(self) -> Closure | None:
        """The closure, while it lasts."""
        if self.closure is not None and self.closure.until <= time():
            self.closure = None
        return self.closure

    def has_room(self) -> bool:
        count = len(self.transferring)
        return count < self.concurrency and count < self.allowance.left and self.unsent is None

    def due(self) -> float:
        return max(
            self.paused_until,
            self.lastseen + self.min_interval * self._interval_factor,
            self.lastseen + self.rate_limit.interval,
            self._scheduled_at + self.delay * self._delay_factor,
        )

    def begin(self, request: object, now: float) -> None:
        self.transferring.add(request)
        scheduled = self._scheduled_at + self.delay * self._delay_factor
        self._scheduled_at = scheduled if scheduled > now - TIMER_SLACK else now - TIMER_SLACK
        if (gap := now - self.lastseen) < _LONGEST_COUNTED_GAP:
            self.recent_gap += (gap - self.recent_gap) / 4
        self.lastseen = now
        if self.min_interval:
            self.unsent = request
        if self.jitter:
            # The throttle's delay varies both ways, and the minimum interval only upward.
            variation = random.uniform(-self.jitter, self.jitter)
            self._delay_factor, self._interval_factor = max(0.0, 1 + variation), 1 + abs(variation)

    def close(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None


class Pacer:
    """Grants permits, first come first served per slot. Only transfers count toward ``total``."""

    def __init__(self, total: int) -> None:
        self._free = total or float("inf")
        self._starved: dict[Slot, None] = {}

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def try_acquire(self, slot: Slot, request: object) -> bool:
        """Take a permit if it needs no waiting."""
        if slot.queue or self._starved or not self._free or not slot.has_room():
            return False
        if (now := monotonic()) < slot.due():
            return False
        self._free -= 1
        slot.begin(request, now)
        return True

    async def acquire(self, slot: Slot, request: object, urgent: bool = False) -> None:
        """Wait for a permit, or for the slot's closure. In any case ``release`` must follow."""
        granted = self._loop.create_future()
        (slot.queue.appendleft if urgent else slot.queue.append)((request, granted))
        self._wake(slot)
        await granted

    def turn_away(self, slot: Slot) -> None:
        """End the waiting of all its requests, with no permit."""
        while slot.queue:
            _, granted = slot.queue.popleft()
            if not granted.done():
                granted.set_result(None)

    def sent(self, slot: Slot, request: object) -> None:
        """The request is on the wire, or never will be. The minimum interval counts from now."""
        if slot.unsent == request:
            slot.unsent, slot.lastseen = None, monotonic()
            self._wake(slot)

    def release(self, slot: Slot, request: object) -> None:
        if request in slot.transferring:
            slot.transferring.remove(request)
            self._free += 1
            self.sent(slot, request)
            if self._starved:
                self._loop.call_soon(self._serve_starved)
            self._wake(slot)

    def _wake(self, slot: Slot) -> None:
        # Not at once: a middleware may yet change the slot, given the response that ended.
        if slot.queue and slot.timer is None:
            slot.timer = self._loop.call_soon(self._dispatch, slot)

    def _serve_starved(self) -> None:
        while self._starved and self._free:
            slot = next(iter(self._starved))
            del self._starved[slot]
            self._dispatch(slot, first_in_line=True)

    def _dispatch(self, slot: Slot, first_in_line: bool = False) -> None:
        slot.close()
        while slot.queue and slot.has_room():
            request, granted = slot.queue[0]
            if not granted.cancelled():
                if (wait := slot.due() - (now := monotonic())) > 0:
                    # The wait is cut into pieces, since the throttle may shorten it meanwhile.
                    wait = min(max(wait, 0.001), 0.05 if wait < 2 else 1)
                    slot.timer = self._loop.call_later(wait, self._dispatch, slot)
                    return
                if not self._free or (self._starved and not first_in_line):
                    self._starved[slot] = None
                    if self._free:
                        self._loop.call_soon(self._serve_starved)
                    return
                first_in_line = False
                self._free -= 1
                slot.begin(request, now)
                granted.set_result(None)
            slot.queue.popleft()


class SharedPacer(Protocol):
    """Permits that several processes draw on, after their own pacers have granted one.

    It keeps the slots' rate limits, since only it sees the rate of all processes together.
    """

    async def acquire(self, slot: Slot, request: object) -> Grant | None:
        """``None`` if the host is closed, which the slot then says."""

    def sent(self, request: object) -> None: ...

    def note_quota(self, request: object, remaining: int, reset: float | None) -> None: ...

    def accepted(self, slot: Slot, grant: Grant) -> None: ...

    def refused(self, slot: Slot, grant: Grant) -> None: ...

    def release(self, request: object) -> None: ...

    def pause(self, slot: Slot, seconds: float) -> None: ...

    def close_host(self, slot: Slot, closure: Closure) -> None: ...

    def reset_rate_limit(self, slot: Slot) -> None: ...
