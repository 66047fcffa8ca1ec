"""The per-host circuit breaker, which counts whole calls."""

from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from ladon.networking.circuit_breaker import CircuitBreaker
from ladon.networking.errors import (
    CircuitOpenError,
    RateLimitedError,
    RequestTimeoutError,
    TransientNetworkError,
)
from ladon.networking.policy import Policy
from ladon.networking.types import Result
from ladon.networking.urls import host_of
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.http11.errors import Refused

_ADMITTED = "ladon_admitted"


class BreakerMiddleware:
    def __init__(self, policy: Policy, threshold: int) -> None:
        self._breakers = policy.breakers
        self._threshold = threshold
        self._recovery = policy.config.circuit_breaker_recovery_seconds

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        policy = policy_of(crawler)
        if (threshold := policy.config.circuit_breaker_failure_threshold) is None:
            raise NotConfigured
        return cls(policy, threshold)

    def process_request(self, request: Request) -> None:
        pending, host = request.meta.get(CALL), host_of(request.url)
        admitted = request.meta.get(_ADMITTED)
        if pending is None or (admitted and admitted[0] == host):
            return
        if admitted:  # redirected: the first host has done its part
            self._breakers[admitted[0]].conclude(pending, failed=False)
            pending.watchers.remove(admitted[1])
        if host not in self._breakers:
            self._breakers[host] = CircuitBreaker(self._threshold, self._recovery)
        breaker = self._breakers[host]
        if not breaker.admit(pending):
            raise Refused(CircuitOpenError(host))
        pending.watchers.append(lambda result: breaker.conclude(pending, _failed(result)))
        request.meta[_ADMITTED] = (host, pending.watchers[-1])


def _failed(result: Result[Any] | None) -> bool | None:
    if result is None:
        return None
    if result.ok:
        # dict.get, so that this does not count as the adapter reading the status
        return bool(dict.get(result.meta, "status_code", 0) >= 500)
    trouble = (TransientNetworkError, RequestTimeoutError, RateLimitedError)
    return True if isinstance(result.error, trouble) else None
