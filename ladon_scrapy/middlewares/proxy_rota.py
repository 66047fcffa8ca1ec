"""Which of a pool's proxies are resting, and which one a request should take."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from time import monotonic
from urllib.parse import urlsplit

from ladon.networking.proxy_pool import ProxyPool
from ladon_scrapy.http11.state import Proxies, Setback

logger = logging.getLogger(__name__)

_FIRST_REST, _LONGEST_REST = 30.0, 600.0
_DRAWS_FOR_EACH_AVOIDED, _MOST_DRAWS = 8, 2000
_REFUSALS_IN_A_ROW = 3
_MOST_REMEMBERED = 50_000
_ANY_HOST = ""


@dataclass
class _Rest:
    seconds: float
    until: float
    was_asked_for: bool


class ProxyRota:
    """A pool only hands out proxies, so the resting ones are passed over by asking it again.

    A proxy that could not be reached rests for every host, and one that was refused only for the
    host that refused it.
    """

    def __init__(self, pool: ProxyPool) -> None:
        self.pool = pool
        self._rests: dict[str, dict[Proxies, _Rest]] = {}
        self._served: set[tuple[str, Proxies]] = set()
        self._streaks: dict[str, dict[Proxies, list[Setback]]] = {}

    def choose(self, host: str) -> Proxies:
        """The pool's next proxy that is not resting, or else the one whose rest ends first."""
        return self._draw(host, ())[0]

    def another(self, host: str, tried: Collection[Proxies]) -> Proxies | None:
        """One for a request that these have failed.

        A resting proxy serves only as a second opinion, and not if the host has told it to wait.
        """
        proxies, rest = self._draw(host, tried)
        if proxies in tried or (rest is not None and (rest.was_asked_for or len(tried) > 1)):
            return None
        return proxies

    def has_been_served(self, host: str, proxies: Proxies) -> bool:
        return (host, proxies) in self._served

    def served(self, host: str, proxies: Proxies, setbacks: Collection[Setback]) -> None:
        """The host has served this proxy, so the earlier failures were their proxies' own."""
        if len(self._served) >= _MOST_REMEMBERED:
            self._served.clear()
        self._served.add((host, proxies))
        for scope in (host, _ANY_HOST):
            rest = self._rests.get(scope, {}).get(proxies)
            if rest is not None and not (rest.was_asked_for and rest.until > monotonic()):
                del self._rests[scope][proxies]
        streaks = self._streaks.get(host, {})
        streaks.pop(proxies, None)
        long = [other for other, streak in streaks.items() if len(streak) >= _REFUSALS_IN_A_ROW]
        for setback in (*setbacks, *(streaks.pop(other)[-1] for other in long)):
            if setback.proxies != proxies:
                self.rest(host, setback)

    def failed_unrepeatably(self, host: str, setback: Setback) -> None:
        """No other proxy can try the same request, so it takes a few failures to blame this one."""
        streak = self._streaks.setdefault(host, {}).setdefault(setback.proxies, [])
        streak[:] = [*streak, setback][-_REFUSALS_IN_A_ROW:]

    def rest(self, host: str, setback: Setback, asked: float | None = None) -> None:
        """Begin a rest, twice as long as the last, unless the host has asked for a length."""
        rests = self._rests.setdefault(host if setback.was_refused else _ANY_HOST, {})
        last, now = rests.get(setback.proxies), monotonic()
        if last is not None and last.until > now + (asked or 0):
            return
        seconds = _FIRST_REST if last is None else min(2 * last.seconds, _LONGEST_REST)
        if len(rests) >= _MOST_REMEMBERED:
            rests.clear()
        rests[setback.proxies] = _Rest(seconds, now + (asked or seconds), asked is not None)
        if last is None or last.until <= now:
            message = "%s rests for %.0f s, after a request to %s: %s"
            logger.warning(message, _name(setback.proxies), asked or seconds, host, setback.why)

    def _draw(self, host: str, tried: Collection[Proxies]) -> tuple[Proxies, _Rest | None]:
        """The best that the pool offers, and its rest. A pool may be random, so ask it often."""
        scopes = [self._rests.get(scope, {}) for scope in (host, _ANY_HOST)]
        avoided = len(tried) + sum(map(len, scopes))
        drawn: dict[Proxies, _Rest | None] = {}
        now = monotonic()
        for _ in range(min(1 + _DRAWS_FOR_EACH_AVOIDED * avoided, _MOST_DRAWS)):
            proxies = _frozen(self.pool.next_proxy())
            rests = [scope[proxies] for scope in scopes if proxies in scope]
            rest = max((r for r in rests if r.until > now), key=lambda r: r.until, default=None)
            if rest is None and proxies not in tried:
                return proxies, None
            drawn[proxies] = rest

        def rank(proxies: Proxies) -> tuple[bool, bool, float]:
            rest = drawn[proxies] or _Rest(0, 0, False)
            return proxies in tried, rest.was_asked_for, rest.until

        best = min(drawn, key=rank)
        return best, drawn[best]


def _frozen(proxies: Mapping[str, str] | None) -> Proxies:
    return tuple(proxies.items()) if proxies else ()


def _name(proxies: Proxies) -> str:
    """Without the user and password."""
    if not proxies:
        return "the direct connection"
    url = proxies[0][1]
    return "the proxy " + urlsplit(url if "://" in url else f"//{url}").netloc.rpartition("@")[2]
