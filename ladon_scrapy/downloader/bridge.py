"""Each client call as a request through Scrapy's scheduler, resumed by a spider callback."""

import asyncio
import os
import tempfile
import time
from http.client import responses as REASONS
from pathlib import Path
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from ladon.base.text import redact
from ladon.networking.calls import Call
from ladon.networking.download import Download
from ladon.networking.errors import HttpClientError, RateLimitedError
from ladon.networking.policy import Policy
from ladon.networking.tracker import result_meta
from ladon.networking.types import ResponseHeaders, Result
from ladon_scrapy.compat.internals import raw_headers
from ladon_scrapy.downloader.pending import CALL, WIRE_URL, PendingCall
from ladon_scrapy.downloader.requests import RequestBuilder
from ladon_scrapy.downloader.results import client_error, retried_statuses, retry_after
from ladon_scrapy.http11.exchange import REASON

_WATCHDOG_SECONDS = 0.25
_LOST = (
    "the request was lost inside Scrapy: a middleware or signal handler dropped it, or replaced "
    "it with a request that lacks its meta"
)


class BridgeSpider(Spider):
    """A spider whose only callbacks hand responses to the calls that wait for them."""

    policy: Policy
    bridge: "Bridge"

    def parse(self, response: Response, **kwargs: Any) -> None:
        # A plain function, because Scrapy may never iterate a generator. As the default
        # callback, it also gets a request that a middleware built anew from our meta.
        _settle(response.meta.get(CALL), response)

    def fail(self, failure: Failure) -> None:
        if not self.crawler.engine.running:
            return  # the stop may be the cause. The call is cancelled, and its leaf stays pending.
        request: Request = failure.request  # type: ignore[attr-defined]
        assert failure.value is not None
        error = client_error(failure.value, request.url, request.meta.get(WIRE_URL))
        _settle(request.meta.get(CALL), error)


def _settle(pending: PendingCall | None, outcome: Response | HttpClientError) -> None:
    if pending is not None and not pending.future.done():
        pending.future.set_result(outcome)


class Bridge:
    def __init__(self, crawler: Crawler, spider: BridgeSpider) -> None:
        self._crawler, self._spider = crawler, spider
        self._loop = asyncio.get_running_loop()
        self._pending: set[PendingCall] = set()
        self._watchdog: asyncio.Task[None] | None = None
        self._closed = False
        self._settled: asyncio.Future[None] = self._loop.create_future()
        self._settled.set_result(None)
        settings, config = crawler.settings, spider.policy.config
        self._retried = retried_statuses(settings)
        self._requests = RequestBuilder(settings, config, spider.parse, spider.fail)
        crawler.signals.connect(self._dropped, signals.request_dropped)

    async def fetch(self, call: Call) -> Result[Any]:
        if self._closed:
            raise asyncio.CancelledError
        pending = PendingCall(call, self._loop.create_future())
        started = time.monotonic()
        path = _temporary_file() if call.to_disk else None
        url, result = "", None
        try:
            try:
                request = self._requests.build(call, pending, path)
            except HttpClientError as error:
                url, outcome = redact(str(call.url)), error
            else:
                url = request.url
                self._pending.add(pending)
                self._crawler.engine.crawl(request)
                if self._watchdog is None:
                    self._watchdog = self._loop.create_task(self._watch())
                outcome = await pending.future
            result = self._result(call, pending, url, outcome, path, started)
            return result
        finally:
            self._pending.discard(pending)
            # The future holds the response, which leads back to the pending. Left so, each body
            # would wait for the garbage collector.
            pending.future = self._settled
            if result is None and pending.task is not None:
                pending.task.cancel()
            if path is not None and (result is None or not result.ok):
                path.unlink(missing_ok=True)
            for watcher in pending.watchers:
                watcher(result)

    def close(self) -> None:
        """Cancel every call. Scrapy gives a queued request no errback when it stops."""
        self._closed = True
        for pending in self._pending:
            pending.future.cancel()
        if self._watchdog is not None:
            self._watchdog.cancel()

    def _result(
        self,
        call: Call,
        pending: PendingCall,
        url: str,
        outcome: Response | HttpClientError,
        path: Path | None,
        started: float,
    ) -> Result[Any]:
        meta: dict[str, Any] = {
            "method": call.method,
            "url": url,
            "attempts": pending.attempts,
            "timeout_s": call.timeout or self._requests.timeout,
            "elapsed_s": time.monotonic() - started,
        }
        error = outcome if isinstance(outcome, HttpClientError) else None
        if isinstance(outcome, Response):
            status = meta["status_code"] = outcome.status
            meta["url"] = redact(outcome.url)
            meta["attempts"] = pending.attempts or 1
            meta["reason"] = outcome.meta.get(REASON) or REASONS.get(status, "")
            meta["headers"] = ResponseHeaders(raw_headers(outcome.headers))
            if status in self._retried and call.may_retry:
                error = RateLimitedError(status, retry_after(outcome), meta["attempts"])
        if error is not None:
            meta["final_error"] = type(error).__name__
        meta = call.with_context(meta)
        if error is not None or not isinstance(outcome, Response):
            return Result(None, error, meta)
        meta = result_meta(meta)
        if path is None:
            return Result(meta["headers"] if call.method == "HEAD" else outcome.body, None, meta)
        if not hasattr(outcome, "body_file"):  # a middleware answered
            path.write_bytes(outcome.body)
        return Result(Download(path, meta), None, meta)

    def _dropped(self, request: Request) -> None:
        error = HttpClientError(f"the scheduler refused the request ({request.url})")
        _settle(request.meta.get(CALL), error)

    async def _watch(self) -> None:
        """Fail the calls that Scrapy has lost: it sends no signal for them."""
        while self._pending:
            await asyncio.sleep(_WATCHDOG_SECONDS)
            suspects = list(self._pending)
            # A response takes a few turns of the loop from the downloader to its callback.
            for _ in range(50):
                if not self._engine_is_empty():
                    break
                await asyncio.sleep(0)
            else:
                for pending in suspects:
                    _settle(pending, HttpClientError(_LOST))
        self._watchdog = None

    def _engine_is_empty(self) -> bool:
        engine = self._crawler.engine
        if not engine.running or engine.scheduler is None:
            return False  # a stop is no loss
        return not (engine.downloader.active or engine.scheduler.has_pending_requests())


def _temporary_file() -> Path:
    descriptor, name = tempfile.mkstemp(prefix="ladon-")
    os.close(descriptor)
    return Path(name)
