"""The driver's account of each host's limits, from which every process gets its permits.

A host has as many permits as its concurrency. While it needs no exact interval between requests,
a permit is a *lease*: its holder uses it for one request after another, at that permit's share of
the throttle's rate (leases.py). Under a minimum interval, a rate limit or a quota that is running
out, a permit is good for one request. A process's permits end with its connection, so a killed
worker holds none.
"""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from ladon_scrapy.downloader.pacing import Closure, Slot

_FEW_HOSTS = 1024


def is_scarce(remaining: float, slot: Slot) -> bool:
    """Whether leases could use up a host's quota before the driver hears of it."""
    return remaining < 4 * slot.concurrency


@dataclass(eq=False)
class _Host:
    slot: Slot
    asks: dict[Account, int] = field(default_factory=dict)
    """How many more permits each process wants, the one that was served longest ago first."""
    leases: Counter[Account] = field(default_factory=Counter)
    caps: dict[Account, int] = field(default_factory=dict)
    """How many leases a process has been told to cut down to, until it has."""

    def kept(self, account: Account) -> int:
        return self.caps.get(account, self.leases[account])


@dataclass(slots=True)
class _Permit:
    host: _Host
    granted_at: float
    is_lease: bool


class Grantor:
    def __init__(self) -> None:
        self.hosts: dict[str, _Host] = {}
        self._numbers = itertools.count()
        self._sweep_at = _FEW_HOSTS

    def host(self, key: str, concurrency: int, jitter: float) -> _Host:
        if key not in self.hosts:
            if len(self.hosts) >= self._sweep_at:
                self._forget_idle_hosts()
            self.hosts[key] = _Host(Slot(key, concurrency, 0.0, 0.0, jitter))
        return self.hosts[key]

    def _forget_idle_hosts(self) -> None:
        long_ago = monotonic() - 60
        for key, host in list(self.hosts.items()):
            is_idle = not (host.asks or host.slot.transferring or host.slot.closed())
            if is_idle and host.slot.due() < long_ago:
                del self.hosts[key]
        self._sweep_at = max(_FEW_HOSTS, 2 * len(self.hosts))

    def serve(self, host: _Host) -> None:
        """Grant what is due, to the process with the fewest leases first."""
        slot = host.slot
        slot.close()
        if (closure := slot.closed()) is not None:
            for account, count in host.asks.items():
                account.send("host_closed", slot.key, count, *closure)
            host.asks.clear()
        while host.asks and slot.has_room():
            if (wait := slot.due() - (now := monotonic())) > 0:
                loop = asyncio.get_running_loop()
                slot.timer = loop.call_later(max(wait, 0.001), self.serve, host)
                return
            account = min(host.asks, key=host.kept)
            if wanted := host.asks.pop(account) - 1:
                host.asks[account] = wanted
            is_spaced = slot.min_interval or slot.rate_limit.interval
            is_lease = not (
                is_spaced or is_scarce(slot.allowance.left, slot) or account in host.caps
            )
            slot.begin(number := next(self._numbers), now)
            host.leases[account] += is_lease
            account.permits[number] = _Permit(host, now, is_lease)
            account.send("granted", slot.key, number, is_lease, now)
        if host.asks and host.leases:
            self._even_out(host)

    def _even_out(self, host: _Host) -> None:
        """The host is full. Take leases from the process with most, for the one with fewest."""
        fewest, most = min(host.asks, key=host.kept), max(host.leases, key=host.kept)
        on_the_way = sum(host.leases[account] - cap for account, cap in host.caps.items())
        has, other_has = host.kept(fewest) + on_the_way, host.kept(most)
        if count := min((other_has - has) // 2 if has else (other_has + 1) // 2, host.asks[fewest]):
            self._cap(host, most, other_has - count)

    def recall(self, host: _Host) -> None:
        """End all leases, since each request now has to wait for its own time."""
        for account in host.leases:
            self._cap(host, account, 0)

    def _cap(self, host: _Host, account: Account, count: int) -> None:
        if count < host.kept(account):
            host.caps[account] = count
            account.send("cut_down", host.slot.key, count)


class Account:
    """One process's permits. ``handlers`` take the messages of its ``Leases``."""

    def __init__(self, grantor: Grantor, send: Callable[..., object]) -> None:
        self.permits: dict[int, _Permit] = {}
        self.send, self._grantor = send, grantor
        self.handlers: dict[str, Callable[..., None]] = {
            "ask": self._ask,
            "sent": self._sent,
            "accepted": self._accepted,
            "refused": self._refused,
            "release": self._release,
            "quota": self._quota,
            "pause": self._pause,
            "close_host": self._close_host,
            "reset_rate_limit": self._reset_rate_limit,
        }

    def _ask(
        self, key: str, count: int, concurrency: int, jitter: float, delay: float, interval: float
    ) -> None:
        host = self._grantor.host(key, concurrency, jitter)
        host.slot.delay = delay
        if interval > host.slot.min_interval:
            host.slot.min_interval = interval
            self._grantor.recall(host)
        host.asks[self] = host.asks.get(self, 0) + count
        self._grantor.serve(host)

    def _sent(self, number: int) -> None:
        host = self.permits[number].host
        if host.slot.unsent == number:
            host.slot.unsent, host.slot.lastseen = None, monotonic()
            self._grantor.serve(host)

    def _quota(self, number: int, remaining: int, reset: float | None) -> None:
        permit = self.permits[number]
        slot = permit.host.slot
        slot.allowance.note(remaining, reset, permit.granted_at)
        if is_scarce(slot.allowance.left, slot):
            self._grantor.recall(permit.host)

    def _accepted(self, key: str, granted_at: float) -> None:
        if (host := self._grantor.hosts.get(key)) is not None:
            host.slot.rate_limit.accepted(granted_at)

    def _refused(self, key: str, granted_at: float, leased_gap: float | None) -> None:
        """Requests on leases are not seen here, so their sender estimates the gap between them."""
        if (host := self._grantor.hosts.get(key)) is not None:
            gap = host.slot.recent_gap if leased_gap is None else leased_gap
            host.slot.rate_limit.refused(granted_at, gap, monotonic())
            self._grantor.recall(host)

    def _release(self, number: int) -> None:
        permit = self.permits.pop(number)
        host, slot = permit.host, permit.host.slot
        slot.transferring.remove(number)
        slot.allowance.expire()
        if slot.unsent == number or (permit.is_lease and slot.min_interval):
            slot.lastseen = monotonic()
        if slot.unsent == number:
            slot.unsent = None
        host.leases[self] -= permit.is_lease
        if host.leases[self] <= host.caps.get(self, -1):
            del host.caps[self]
        self._grantor.serve(host)

    def _pause(self, key: str, concurrency: int, jitter: float, seconds: float) -> None:
        host = self._grantor.host(key, concurrency, jitter)
        host.slot.pause(seconds)
        self._grantor.recall(host)

    def _close_host(
        self, key: str, concurrency: int, jitter: float, until: float, status: int
    ) -> None:
        host = self._grantor.host(key, concurrency, jitter)
        host.slot.closure = Closure(until, status)
        self._grantor.recall(host)
        self._grantor.serve(host)

    def _reset_rate_limit(self, key: str) -> None:
        if (host := self._grantor.hosts.get(key)) is not None:
            host.slot.rate_limit.reset()
            self._grantor.serve(host)

    def close(self) -> None:
        for host in self._grantor.hosts.values():
            host.asks.pop(self, None)
        for number in list(self.permits):
            self._release(number)
