"""A response by which a host turns us away: a rate limit, a request to wait, or a block page."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon.networking.errors import BlockedError, HttpClientError, RateLimitedError
from ladon_scrapy.downloader.blocks import BlockDetector
from ladon_scrapy.downloader.limit_headers import quota_of, retry_after
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.downloader.results import retried_statuses

REFUSAL = "ladon_refusal"
"""The meta key of the ``Refusal`` that the request's response is, if it is one."""
BLOCK = "block"
SLOWING_CAUSES = frozenset({429, 503, BLOCK})
"""The causes that a slower crawl may avoid."""

_LEAST_WAIT = 1.0  # a reset that is given in whole seconds may seem to have passed
_GITHUB_SECONDARY_WAIT = 60.0


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    cause: int | str
    """``BLOCK``, or 429 for any rate limit, or else the status."""
    wait: float | None = None
    """The seconds that the host asks for."""
    retry_at: float | None = None
    """The end of that wait, if it is too long to sit out."""
    blocker: str | None = None

    def __str__(self) -> str:
        return str(self.error(1)) if self.blocker else f"HTTP {self.status}"

    def is_retried(self, statuses: Collection[int]) -> bool:
        """A block always is, and any rate limit if a 429 is."""
        return self.cause == BLOCK or self.cause in statuses or self.status in statuses

    def ends_call(self, retried: Collection[int], may_retry: bool) -> bool:
        """Whether the adapter gets an error. Otherwise it gets the response, to handle itself."""
        if self.cause == BLOCK:
            return True
        return self.is_retried(retried) and (may_retry or self.retry_at is not None)

    def error(self, attempts: int) -> HttpClientError:
        if self.blocker:
            return BlockedError(self.blocker, self.status, self.retry_at)
        return RateLimitedError(self.status, self.wait, attempts, self.retry_at)


class RefusalReader:
    def __init__(self, crawler: Crawler) -> None:
        config = policy_of(crawler).config
        self.blocks = BlockDetector(config.blocked_if)
        self.failing = retried_statuses(crawler.settings) | {429, 503}
        """The statuses that do not show a host to be up."""
        self._longest_wait = config.max_retry_after_seconds

    def refusal(self, response: Response) -> Refusal | None:
        """The body must have been decoded."""
        status, blocker = response.status, self.blocks.blocker(response)
        if blocker is None and status != 403 and status not in self.failing:
            return None
        wait = retry_after(response) if blocker else self.wait_asked(response)
        cause: int | str
        if blocker is not None:
            cause = BLOCK
        elif status == 403 and (wait is not None or _is_used_up(response)):
            cause = 429
        elif wait is not None or status in SLOWING_CAUSES:
            cause = status
        else:
            return None
        return Refusal(status, cause, wait, self.retry_at(wait), blocker)

    def wait_asked(self, response: Response) -> float | None:
        """How long the host wants no request, by a refusal or by its last answer before one."""
        is_refusal = response.status == 403 or response.status in self.failing
        if is_refusal and (wait := retry_after(response)) is not None:
            return wait
        quota = quota_of(response)
        if quota is not None and quota.remaining == 0 and quota.reset is not None:
            return max(quota.reset, _LEAST_WAIT) if is_refusal else quota.reset
        if is_refusal and _is_githubs_secondary_limit(response):
            return _GITHUB_SECONDARY_WAIT
        return None

    def retry_at(self, wait: float | None) -> float | None:
        """When a wait ends, if it is too long to sit out."""
        return time.time() + wait if wait is not None and wait > self._longest_wait else None


def _is_used_up(response: Response) -> bool:
    quota = quota_of(response)
    return quota is not None and quota.remaining == 0


def _is_githubs_secondary_limit(response: Response) -> bool:
    """It may come with no header that says so. GitHub then asks for a minute's wait."""
    if b"X-GitHub-Request-Id" not in response.headers or hasattr(response, "body_file"):
        return False
    return b"secondary rate limit" in response.body[:4096]
