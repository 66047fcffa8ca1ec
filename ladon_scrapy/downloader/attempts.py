"""Whether a request may be sent again, and what it carries from one attempt to the next."""

from dataclasses import dataclass

from scrapy import Request

from ladon.networking.calls import IDEMPOTENT_METHODS
from ladon_scrapy.downloader.pending import CALL, INCIDENTAL

ATTEMPTS = "ladon_attempts"
"""The meta key of a retried request's ``Attempts``."""


@dataclass(frozen=True, slots=True)
class Attempts:
    failed_at: float
    cause: object = None
    """Of the latest failure: its refusal's cause, its status, or the class of its exception."""
    forgiven: int = 0
    """Failures that were the host's and not the page's. They do not count as retries."""
    outages: int = 0
    refusals: int = 0


def may_retry(request: Request) -> bool:
    """The adapter's call decides, whatever method a middleware has made of it."""
    if request.meta.get("dont_retry") or INCIDENTAL in request.meta:
        return False
    pending = request.meta.get(CALL)
    return bool(pending.call.may_retry) if pending else request.method in IDEMPOTENT_METHODS


def from_the_start(again: Request) -> Request:
    """A retry as it must be if redirects led to the failure, as they may lead to a block page."""
    pending = again.meta.get(CALL)
    if pending is None or pending.first_request is None or "redirect_urls" not in again.meta:
        return again
    first: Request = pending.first_request
    counts = {key: again.meta[key] for key in ("retry_times", ATTEMPTS) if key in again.meta}
    return first.replace(meta=first.meta | counts, priority=again.priority)
