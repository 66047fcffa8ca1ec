"""Whether a request may be sent again, and what it carries from one attempt to the next."""

from dataclasses import dataclass

from scrapy import Request

from ladon.networking.calls import IDEMPOTENT_METHODS
from ladon_scrapy.downloader.pending import CALL

ATTEMPTS = "ladon_attempts"
"""The meta key of a retried request's ``Attempts``."""


@dataclass(frozen=True, slots=True)
class Attempts:
    failed_at: float
    cause: object = None
    """The status, or the class of the exception, of the latest failure."""
    forgiven: int = 0
    """Failures that were the host's and not the page's. They do not count as retries."""
    outages: int = 0
    refusals: int = 0


def may_retry(request: Request) -> bool:
    """The adapter's call decides, whatever method a middleware has made of it."""
    if request.meta.get("dont_retry"):
        return False
    pending = request.meta.get(CALL)
    return bool(pending.call.may_retry) if pending else request.method in IDEMPOTENT_METHODS
