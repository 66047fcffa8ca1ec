"""Each client call as a request through Scrapy's scheduler, resumed by a spider callback."""

import asyncio
import os
import tempfile
import time
from collections.abc import Coroutine, Sized
from functools import partial
from http.client import responses as REASONS
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from ladon.base.errors import FatalCallError
from ladon.base.text import redact
from ladon.networking.calls import Call
from ladon.networking.download import Download
from ladon.networking.errors import HttpClientError, RateLimitedError, RequestFilteredError
from ladon.networking.policy import Policy
from ladon.networking.tracker import result_meta
from ladon.networking.types import ResponseHeaders, Result
from ladon_scrapy.compat.internals import is_heard, raw_headers
from ladon_scrapy.downloader.pending import CALL, WIRE_URL, PendingCall
from ladon_scrapy.downloader.refusals import REFUSAL, Refusal
from ladon_scrapy.downloader.rendering import Rendering
from ladon_scrapy.downloader.requests import RequestBuilder
from ladon_scrapy.downloader.results import client_error, retried_statuses
from ladon_scrapy.http11.exchange import REASON

_WATCHDOG_SECONDS = 0.25
_LOST = (
    "the request was lost inside Scrapy: a middleware or signal handler dropped it, or gave it "
    "another callback"
)


class Router(Protocol):
    """Takes requests and responses through the spider middlewares. See ``spider/outputs.py``."""

    async def schedule(self, request: Request, pending: PendingCall) -> Request | None: ...

    def responded(self, pending: PendingCall, response: Response) -> None: ...

    async def handles(self, response: Response, error: Exception) -> bool: ...

    def forget(self, pending: PendingCall) -> None: ...


class BridgeSpider(Spider):
    """A spider whose only callbacks hand responses to the calls that wait for them."""

    policy: Policy
    router: Router | None = None

    def parse(self, response: Response, **kwargs: Any) -> None:
        # As the default callback, this also gets a request that a middleware built anew.
        pending = response.meta.get(CALL)
        if _settle(pending, response) and self.router is not None:
            self.router.responded(cast(PendingCall, pending), response)

    def fail(self, failure: Failure) -> None:
        if not self.crawler.engine.running:
            return  # the stop may be the cause. The call is cancelled, and its leaf stays pending.
        request: Request = failure.request  # type: ignore[attr-defined]
        pending, error = request.meta.get(CALL), cast(Exception, failure.value)
        if pending is not None and pending.downloaded:  # so process_spider_input raised it
            _settle(pending, _Rejected(pending.downloaded, error))
        else:
            _settle(pending, _error_of(error, request))


class _Rejected(NamedTuple):
    response: Response
    error: Exception


def _error_of(error: Exception, request: Request) -> Exception:
    if isinstance(error, FatalCallError):
        return error
    return client_error(error, request.url, request.meta.get(WIRE_URL))


def _settle(pending: PendingCall | None, outcome: object) -> bool:
    if pending is None or pending.future.done():
        return False
    pending.future.set_result(outcome)
    return True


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
        self._rendering = Rendering(crawler, self._fetch, partial(self._fetch, is_output=False))

    def fetch(self, call: Call) -> Coroutine[Any, Any, Result[Any]]:
        if call.render or self._rendering.is_default:
            return self._rendering.fetch(call)
        return self._fetch(call)

    async def _fetch(self, call: Call, is_output: bool = True) -> Result[Any]:
        """A rendered page's own requests are no output for the spider middlewares to see."""
        if self._closed:
            raise asyncio.CancelledError
        pending = PendingCall(call, self._loop.create_future())
        started = time.monotonic()
        path = _temporary_file() if call.to_disk else None
        url, result = "", None
        outcome: Response | HttpClientError
        try:
            try:
                request = self._requests.build(call, pending, path)
            except HttpClientError as error:
                url, outcome = redact(str(call.url)), error
            else:
                url, outcome = request.url, await self._exchange(request, pending, is_output)
            result = self._result(call, pending, url, outcome, path, started)
        finally:
            self._pending.discard(pending)
            # The future holds the response, which leads back to the pending. Left so, each body
            # would wait for the garbage collector.
            pending.future, pending.downloaded = self._settled, None
            pending.first_request = None
            if self._spider.router is not None:
                self._spider.router.forget(pending)
            if result is None and pending.task is not None:
                pending.task.cancel()
            if path is not None and (result is None or not result.ok):
                path.unlink(missing_ok=True)
            for watcher in pending.watchers:
                watcher(result)
        return result

    async def _exchange(
        self, request: Request, pending: PendingCall, is_output: bool
    ) -> Response | HttpClientError:
        router = self._spider.router if is_output else None
        url = request.url
        routed = request if router is None else await router.schedule(request, pending)
        if self._closed:
            raise asyncio.CancelledError
        if routed is None or not self._enqueue(routed):
            return RequestFilteredError(f"a middleware filtered the request out ({url})")
        self._pending.add(pending)
        if self._watchdog is None:
            self._watchdog = self._loop.create_task(self._watch())
        outcome = await pending.future
        if isinstance(outcome, _Rejected):
            if router is not None and await router.handles(*outcome):
                return RequestFilteredError(f"a middleware filtered the response out ({url})")
            outcome = outcome.error
        if isinstance(outcome, Response | HttpClientError):
            return outcome
        raise outcome

    def _enqueue(self, request: Request) -> bool:
        """False if a ``request_scheduled`` handler refused it, of which Scrapy gives no sign."""
        engine = self._crawler.engine
        queue = engine.scheduler if is_heard(self._crawler, signals.request_scheduled) else None
        before = len(queue) if isinstance(queue, Sized) else None
        engine.crawl(request)
        return before is None or len(cast(Sized, queue)) != before

    def close(self) -> None:
        """Cancel every call. Scrapy gives a queued request no errback when it stops."""
        self._closed = True
        self._rendering.cancel()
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
            if outcome.flags:
                meta["flags"] = list(outcome.flags)
            refusal: Refusal | None = outcome.meta.get(REFUSAL)
            if refusal is not None:
                if refusal.ends_call(self._retried, call.may_retry):
                    error = refusal.error(meta["attempts"])
            elif status in self._retried and call.may_retry:
                error = RateLimitedError(status, None, meta["attempts"])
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
        error = RequestFilteredError(f"the scheduler filtered the request out ({request.url})")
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
