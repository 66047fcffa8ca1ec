"""Scrapy's retries, with backoff, for the calls that may be repeated."""

import logging
import random
from collections.abc import Awaitable
from dataclasses import replace
from time import monotonic
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import RetryMiddleware, get_retry_request
from scrapy.http import Response
from scrapy.utils.response import response_status_message

from ladon.networking.urls import host_of
from ladon_scrapy.downloader.attempts import ATTEMPTS, Attempts, from_the_start, may_retry
from ladon_scrapy.downloader.health import HostHealth
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import CALL, INCIDENTAL, policy_of
from ladon_scrapy.downloader.probes import PROBE, ROBOTS_REQUEST
from ladon_scrapy.downloader.refusals import BLOCK, REFUSAL, SLOWING_CAUSES, Refusal
from ladon_scrapy.downloader.results import NEVER_SENT
from ladon_scrapy.http11.errors import Refused

# Limits on what one call is forgiven, since its own page may be what brings the host down.
_MOST_OUTAGES, _MOST_REFUSALS = 3, 6
_BAD_GATEWAY = 502
_HOST_WIDE_CAUSES = SLOWING_CAUSES | {_BAD_GATEWAY}


class BackoffRetryMiddleware(RetryMiddleware):
    """Failures that the host controller puts down to the host cost a call none of its retries."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = super().from_crawler(crawler)
        if not crawler.settings.getpriority("RETRY_GIVE_UP_LOG_LEVEL"):
            middleware.give_up_log_level = logging.DEBUG  # the adapter gets the error, and decides
        return middleware

    def process_response(  # type: ignore[override]
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        refusal: Refusal | None = request.meta.get(REFUSAL)
        if refusal is None:
            is_retried = response.status in self.retry_http_codes
        elif refusal.retry_at is not None or (refusal.blocker and ROBOTS_REQUEST in request.meta):
            is_retried = False
        else:
            is_retried = refusal.is_retried(self.retry_http_codes)
        return self._retry_or_return(request, response) if is_retried else response

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:  # type: ignore[override]
        if isinstance(exception, self.exceptions_to_retry) and not isinstance(exception, Refused):
            return await self._next_attempt(request, exception)
        return None

    async def _retry_or_return(self, request: Request, response: Response) -> Request | Response:
        return await self._next_attempt(request, response) or response

    async def _next_attempt(
        self, request: Request, failure: Response | Exception
    ) -> Request | None:
        meta = request.meta
        if PROBE in meta or INCIDENTAL in meta:
            return None
        controller = paced(self.crawler).controller
        # The robots.txt middleware does its own waiting, on behalf of the calls that need the file.
        health = None if ROBOTS_REQUEST in meta else controller.health(host_of(request.url))
        if (allowed := meta.get("max_retry_times")) is None:
            allowed = self.max_retry_times
        repeatable = may_retry(request) or (health is not None and _never_sent(request, failure))
        if health is not None and not (repeatable and allowed):
            health.doubt()
            health = None
        if not repeatable:
            return None
        refusal: Refusal | None = None
        cause: object = type(failure)
        if isinstance(failure, Response):
            refusal = meta.get(REFUSAL)
            cause = failure.status if refusal is None else refusal.cause
        attempts = replace(meta.get(ATTEMPTS) or Attempts(monotonic()), cause=cause)
        if health is not None:
            attempts = await _forgive(request, attempts, health, allowed, refusal)
        again = self._copy_for_retry(request, failure, allowed + attempts.forgiven)
        if again is None:
            if health is not None:
                controller.page_is_broken(request, health, cause)
            return None
        if cause in (BLOCK, 429):
            again = from_the_start(again)
        again.meta[ATTEMPTS] = replace(attempts, failed_at=monotonic())
        if pending := meta.get(CALL):
            pending.retries += 1
        paused = refusal is not None and refusal.wait
        if not (paused or (health is not None and health.retries_are_futile(cause))):
            counted = again.meta["retry_times"] - attempts.forgiven
            again.meta["delay"] = self._backoff(
                counted + attempts.outages + attempts.refusals // 2 - 1
            )
        return again

    def _copy_for_retry(
        self, request: Request, failure: Response | Exception, limit: int
    ) -> Request | None:
        assert self.crawler.spider is not None
        meta = request.meta
        reason: str | Exception
        if isinstance(failure, Exception):
            reason = failure
        elif REFUSAL in meta and meta[REFUSAL].blocker:
            reason = "blocked"
        else:
            reason = response_status_message(failure.status)
        return get_retry_request(
            request,
            spider=self.crawler.spider,
            reason=reason,
            max_retry_times=limit,
            priority_adjust=meta.get("priority_adjust", self.priority_adjust),
            give_up_log_level=meta.get("give_up_log_level", self.give_up_log_level),
        )

    def _backoff(self, doublings: int) -> float:
        config = policy_of(self.crawler).config
        longest: float = config.backoff_base_seconds * 2 ** min(max(doublings, 0), 30)
        longest = min(longest, config.max_retry_after_seconds)
        return random.uniform(0, longest) if config.backoff_jitter else longest


async def _forgive(
    request: Request, attempts: Attempts, health: HostHealth, allowed: int, refusal: Refusal | None
) -> Attempts:
    """Decide whether this failure was the host's, which may take waiting for it to come back."""
    failures = request.meta.get("retry_times", 0) + 1
    rate_limited = (
        attempts.cause in SLOWING_CAUSES
        and health.is_limiting
        and attempts.refusals < _MOST_REFUSALS
    )
    if health.is_down or (failures - attempts.forgiven == allowed and not rate_limited):
        health.trial_failed()
        if attempts.cause == _BAD_GATEWAY:  # the gateway itself may answer a probe, with a 401
            refusal = Refusal(_BAD_GATEWAY, _BAD_GATEWAY)
        is_testable = attempts.cause in _HOST_WIDE_CAUSES and attempts.outages < _MOST_OUTAGES
        await health.wait_until_up(request, monotonic(), refusal if is_testable else None)
    if health.trials is not None:
        return replace(attempts, forgiven=failures)
    if health.recovered_at > attempts.failed_at and attempts.outages < _MOST_OUTAGES:
        return replace(attempts, forgiven=failures, outages=attempts.outages + 1)
    if rate_limited:
        return replace(attempts, forgiven=attempts.forgiven + 1, refusals=attempts.refusals + 1)
    return attempts


def _never_sent(request: Request, failure: Response | Exception) -> bool:
    """Whether a POST found no connection, so that sending it now would be the first time."""
    if (pending := request.meta.get(CALL)) is None or pending.call.may_retry:
        return False
    return isinstance(failure, NEVER_SENT) and not (pending.call.meta or {}).get("dont_retry")
