"""Shows the host controller each decoded response, and marks those that are refusals."""

from collections.abc import Awaitable
from functools import cached_property
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ladon_scrapy.downloader.controller import HostController
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.refusals import REFUSAL
from ladon_scrapy.middlewares.retry import BackoffRetryMiddleware

_ORDER = 555  # that of PushbackMiddleware


class PushbackMiddleware:
    """Sees a response just before the retry middleware, which acts on the mark."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @cached_property
    def _controller(self) -> HostController:
        return paced(self._crawler).controller

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        meta = request.meta
        if (refusal := self._controller.judge(request, response)) is None:
            meta.pop(REFUSAL, None)
            return response
        meta[REFUSAL] = refusal
        if refusal.blocker:
            self._crawler.stats.inc_value(f"downloader/blocked_count/{refusal.blocker}")
        return response


class LastPushbackMiddleware(PushbackMiddleware):
    """Looks again after a project's middlewares that see a response later than the retries do.

    One of them may have made a refusal of it, or may have put a good page in a refusal's place.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        others = settings.getdict("DOWNLOADER_MIDDLEWARES").values()
        if not any(order is not None and int(order) <= _ORDER for order in others):
            raise NotConfigured
        return cls(crawler)

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Request | Response]:
        meta = request.meta
        was_refused = meta.pop(REFUSAL, None) is not None
        if (refusal := self._controller.judge(request, response)) is None:
            return response
        meta[REFUSAL] = refusal
        retry = self._crawler.get_downloader_middleware(BackoffRetryMiddleware)
        if was_refused or retry is None or not (refusal.wait or refusal.blocker):
            return response
        return retry.process_response(request, response)
