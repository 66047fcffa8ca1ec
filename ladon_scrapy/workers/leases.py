"""One process's permits from the driver (permits.py), and the requests that wait for one."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from ladon_scrapy.downloader.pacing import TIMER_SLACK, Closure, Grant, Slot
from ladon_scrapy.workers.permits import is_scarce

_IDLE_SECONDS = 0.1


@dataclass(eq=False)
class _Host:
    slot: Slot
    waiting: deque[tuple[object, asyncio.Future[None]]] = field(default_factory=deque)
    asked: int = 0
    leases: set[int] = field(default_factory=set)
    free: list[int] = field(default_factory=list)
    """Those of the leases that no request is using."""
    cap: float = inf
    """How many leases may be kept."""
    scheduled_at: float = -inf
    was_used: bool = True
    timer: asyncio.TimerHandle | None = None

    def due(self) -> float:
        """Each lease carries an equal share of the throttle's rate."""
        return self.scheduled_at + self.slot.delay * self.slot.concurrency / len(self.leases)


class Leases:
    """The downloader's ``SharedPacer``. ``handlers`` take the messages of the driver."""

    def __init__(self, send: Callable[..., object]) -> None:
        self.handlers: dict[str, Callable[..., None]] = {
            "granted": self._granted,
            "cut_down": self._cut_down,
            "host_closed": self._host_closed,
        }
        self._send, self._loop = send, asyncio.get_running_loop()
        self._hosts: dict[str, _Host] = {}
        self._in_use: dict[object, tuple[_Host, int]] = {}
        self._grants: dict[int, Grant] = {}
        self._sweeper = self._loop.call_later(_IDLE_SECONDS, self._return_idle_leases)

    async def acquire(self, slot: Slot, request: object) -> Grant | None:
        if (host := self._hosts.get(slot.key)) is None:
            host = self._hosts[slot.key] = _Host(slot)
        host.slot, host.was_used = slot, True
        if slot.min_interval and host.leases:
            self._cut_down(slot.key, 0)
        if host.waiting or not self._take_lease(host, request):
            host.waiting.append((request, granted := self._loop.create_future()))
            self._serve(host)
            await granted
        permit = self._in_use.get(request)
        return None if permit is None else self._grants[permit[1]]

    def _take_lease(self, host: _Host, request: object) -> bool:
        if not host.free or (due := host.due()) > (now := monotonic()):
            return False
        host.scheduled_at = max(due, now - TIMER_SLACK)
        self._in_use[request] = host, host.free.pop()
        return True

    def _serve(self, host: _Host) -> None:
        slot, waiting = host.slot, host.waiting
        while waiting and (waiting[0][1].done() or self._take_lease(host, waiting[0][0])):
            if not (granted := waiting.popleft()[1]).done():
                granted.set_result(None)
        if waiting and host.free and host.timer is None:
            wait = min(max(host.due() - monotonic(), 0.001), 0.05)  # the throttle may shorten it
            host.timer = self._loop.call_later(wait, self._on_time, host)
        if (count := min(len(waiting), slot.concurrency - len(host.leases)) - host.asked) > 0:
            host.asked += count
            limits = slot.concurrency, slot.jitter, slot.delay, slot.min_interval
            self._send("ask", slot.key, count, *limits)

    def _on_time(self, host: _Host) -> None:
        host.timer = None
        self._serve(host)

    def _granted(self, key: str, number: int, is_lease: bool, granted_at: float) -> None:
        host = self._hosts[key]
        host.asked -= 1
        self._grants[number] = Grant(granted_at, is_lease)
        while host.waiting and host.waiting[0][1].done():  # it was cancelled
            host.waiting.popleft()
        # The driver may have granted it before it heard of a pause or a minimum interval.
        is_stale = host.slot.paused_until > monotonic() or (is_lease and host.slot.min_interval)
        if is_stale or not (is_lease or host.waiting):
            self._give_back(host, number)
        elif is_lease:
            host.leases.add(number)
            host.free.append(number)
            host.cap = inf
        else:
            request, granted = host.waiting.popleft()
            self._in_use[request] = host, number
            granted.set_result(None)
        self._serve(host)

    def _host_closed(self, key: str, asked: int, until: float, status: int) -> None:
        """The driver's answer, in place of so many permits."""
        host = self._hosts[key]
        host.asked -= asked
        host.slot.closure = Closure(until, status)
        while host.waiting:
            if not (granted := host.waiting.popleft()[1]).done():
                granted.set_result(None)

    def _cut_down(self, key: str, cap: float) -> None:
        """Return the leases above ``cap``: free ones now, and others when their requests end."""
        if (host := self._hosts.get(key)) is not None:
            host.cap = min(host.cap, cap)
            while host.free and len(host.leases) > host.cap:
                self._give_back(host, host.free.pop())
            self._serve(host)

    def _give_back(self, host: _Host, number: int) -> None:
        host.leases.discard(number)
        del self._grants[number]
        self._send("release", number)

    def _return_idle_leases(self) -> None:
        for key, host in list(self._hosts.items()):
            if not (host.was_used or host.waiting):
                while host.free:
                    self._give_back(host, host.free.pop())
                if not (host.leases or host.asked):
                    del self._hosts[key]
            host.was_used = False
        self._sweeper = self._loop.call_later(_IDLE_SECONDS, self._return_idle_leases)

    def sent(self, request: object) -> None:
        if (permit := self._in_use.get(request)) and permit[1] not in permit[0].leases:
            self._send("sent", permit[1])

    def note_quota(self, request: object, remaining: int, reset: float | None) -> None:
        if request not in self._in_use:
            return
        host, number = self._in_use[request]
        if is_scarce(remaining, host.slot):
            self._send("quota", number, remaining, reset)
            self._cut_down(host.slot.key, 0)
        elif number not in host.leases:
            self._send("quota", number, remaining, reset)

    def accepted(self, slot: Slot, grant: Grant) -> None:
        if not grant.is_lease:
            self._send("accepted", slot.key, grant.granted_at)

    def refused(self, slot: Slot, grant: Grant) -> None:
        gap = None
        if grant.is_lease:
            host = self._hosts.get(slot.key)
            leases = max(len(host.leases) if host else 0, 1)
            gap = slot.recent_gap * leases / slot.concurrency
        self._send("refused", slot.key, grant.granted_at, gap)
        self._cut_down(slot.key, 0)

    def release(self, request: object) -> None:
        if request not in self._in_use:
            return
        host, number = self._in_use.pop(request)
        if number in host.leases and len(host.leases) <= host.cap:
            host.free.append(number)
        else:
            self._give_back(host, number)
        if host.waiting:
            self._serve(host)

    def pause(self, slot: Slot, seconds: float) -> None:
        self._send("pause", slot.key, slot.concurrency, slot.jitter, seconds)
        self._cut_down(slot.key, 0)

    def close_host(self, slot: Slot, closure: Closure) -> None:
        self._send("close_host", slot.key, slot.concurrency, slot.jitter, *closure)
        self._cut_down(slot.key, 0)

    def reset_rate_limit(self, slot: Slot) -> None:
        self._send("reset_rate_limit", slot.key)

    def close(self) -> None:
        self._sweeper.cancel()
