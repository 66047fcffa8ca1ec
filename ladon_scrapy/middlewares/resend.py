"""Sends a request once more when the server had closed the kept connection that it went out on."""

from dataclasses import replace
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler

from ladon_scrapy.downloader.pending import CALL
from ladon_scrapy.http11.errors import StaleConnectionError
from ladon_scrapy.http11.state import WIRE_STATE, wire_state


class ResendMiddleware:
    """Placed so that the retry and proxy middlewares do not count the failure against anybody.

    The resend and the call's later requests take new connections, so it happens once in a call.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._stats = crawler.stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if not isinstance(exception, StaleConnectionError):
            return None
        state = wire_state(request)
        if state.needs_new_connection or not _may_repeat(request):
            return None
        self._stats.inc_value("downloader/resent_count")
        again = request.replace(dont_filter=True)
        again.meta[WIRE_STATE] = replace(state, needs_new_connection=True)
        return again


def _may_repeat(request: Request) -> bool:
    pending, is_safe = request.meta.get(CALL), request.method in ("GET", "HEAD")
    if pending is None:  # another component's request, such as one for robots.txt
        return is_safe
    # The GET that a POST was redirected to does not repeat the POST.
    return bool(pending.call.may_retry or (is_safe and "redirect_times" in request.meta))
