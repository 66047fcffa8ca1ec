"""Retries of GET and HEAD, with backoff, ``Retry-After`` and patience for outages."""

import logging
import random
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import DownloadConnectionRefusedError
from scrapy.http import Response
from scrapy.utils.misc import load_object

from ladon.networking.errors import CircuitOpenError
from ladon.networking.urls import host_of
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pacing import Slot
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.downloader.results import NETWORK_ERRORS, retried_statuses, retry_after
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.middlewares.outage import Outage

_FORGIVEN = "ladon_forgiven_attempts"


class BackoffRetryMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._config = policy_of(crawler).config
        self._retries = settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0
        self._statuses = retried_statuses(settings)
        self._errors: tuple[type[BaseException], ...] = NETWORK_ERRORS
        if settings.getpriority("RETRY_EXCEPTIONS"):
            self._errors = tuple(map(load_object, settings.getlist("RETRY_EXCEPTIONS")))
        self._patience = settings.getfloat("LADON_OUTAGE_PATIENCE")
        self._outages: dict[str, Outage] = {}
        self._answered: set[str | None] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        if self._outages:
            key = paced(self._crawler).get_slot_key(request)
            if key in self._outages and self._outages[key].refuses():
                why = f"it has been down for over {self._patience:g} s"
                raise Refused(CircuitOpenError(host_of(request.url), why))

    def process_response(self, request: Request, response: Response) -> Request | Response:
        status, meta = response.status, request.meta
        if status in self._statuses or status in (429, 503):
            if asked := retry_after(response):
                self._host(request).pause(min(asked, self._config.max_retry_after_seconds))
            if status in self._statuses:
                return self._again(request, status, paused=bool(asked)) or response
        elif self._patience and "is_robotstxt_request" not in meta:
            self._answered.add(key := meta.get("download_slot"))
            if key in self._outages:
                self._outages.pop(key).end()
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return self._again(request, exception) if isinstance(exception, self._errors) else None

    def _host(self, request: Request) -> Slot:
        downloader = paced(self._crawler)
        return downloader.host(downloader.get_slot_key(request))

    def _again(
        self, request: Request, why: Exception | int, paused: bool = False
    ) -> Request | None:
        meta = request.meta
        outage = self._note_failure(request, why)
        if request.method not in ("GET", "HEAD") or meta.get("dont_retry"):
            return None
        allowed = meta.get("max_retry_times", self._retries)
        if outage is not None and outage.is_waited_for:
            meta[_FORGIVEN], paused = meta.get(_FORGIVEN, 0) + 1, True
        elif outage is not None and outage.is_down:
            return None
        assert self._crawler.spider is not None
        again = get_retry_request(
            request,
            spider=self._crawler.spider,
            reason=why if isinstance(why, Exception) else str(why),
            max_retry_times=allowed + meta.get(_FORGIVEN, 0),
            give_up_log_level=logging.DEBUG,  # the adapter hears of it, and decides
        )
        if again is not None:
            if pending := meta.get(CALL):
                pending.retries += 1
            if not paused:
                again.meta["delay"] = self._backoff(
                    meta.get("retry_times", 0) - meta.get(_FORGIVEN, 0)
                )
        return again

    def _note_failure(self, request: Request, why: Exception | int) -> Outage | None:
        if not self._patience or "is_robotstxt_request" in request.meta:
            return None
        key = paced(self._crawler).get_slot_key(request)
        if key not in self._outages:
            self._outages[key] = Outage(key, self._host(request), self._patience)
        self._outages[key].failed(
            first_attempt="retry_times" not in request.meta,
            conclusive=isinstance(why, DownloadConnectionRefusedError) and key in self._answered,
            answered_500=why == 500,
        )
        return self._outages[key]

    def _backoff(self, retries_so_far: int) -> float:
        config = self._config
        longest: float = config.backoff_base_seconds * 2 ** min(retries_so_far, 30)
        longest = min(longest, config.max_retry_after_seconds)
        return random.uniform(0, longest) if config.backoff_jitter else longest
