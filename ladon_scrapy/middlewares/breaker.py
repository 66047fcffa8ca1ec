"""The per-host circuit breaker, which counts whole calls."""

from dataclasses import dataclass
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from ladon.networking.circuit_breaker import CircuitBreaker
from ladon.networking.errors import (
    BlockedError,
    CircuitOpenError,
    HttpClientError,
    RateLimitedError,
    RequestTimeoutError,
    TransientNetworkError,
)
from ladon.networking.policy import Policy
from ladon.networking.tracker import status_of
from ladon.networking.types import Result
from ladon.networking.urls import host_of
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.downloader.probes import PROBE
from ladon_scrapy.http11.errors import Refused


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
        if pending is None or PROBE in request.meta:
            return
        if host not in self._breakers:
            self._breakers[host] = CircuitBreaker(self._threshold, self._recovery)
        breaker = self._breakers[host]
        if admission := next((w for w in pending.watchers if isinstance(w, _Admission)), None):
            if admission.breaker is breaker:
                return
            # Redirected: the first host has answered.
            admission.breaker.conclude(pending, failed=False)
            pending.watchers.remove(admission)
        if not breaker.admit(pending):
            raise Refused(CircuitOpenError(host))
        pending.watchers.append(_Admission(breaker, pending))


@dataclass
class _Admission:
    """Reports a call's result to the breaker that admitted it."""

    breaker: CircuitBreaker
    call: object

    def __call__(self, result: Result[Any] | None) -> None:
        self.breaker.conclude(self.call, _failed(result))


def _failed(result: Result[Any] | None) -> bool | None:
    if result is None:
        return None
    if result.ok:
        return (status_of(result.meta) or 0) >= 500
    if isinstance(result.error, HttpClientError) and result.error.retry_at is not None:
        return None  # an open breaker would fail the leaves that the wait leaves pending
    trouble = (TransientNetworkError, RequestTimeoutError, RateLimitedError, BlockedError)
    return True if isinstance(result.error, trouble) else None
