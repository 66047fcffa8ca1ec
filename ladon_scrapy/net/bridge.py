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

from ladon.networking.calls import Call
from ladon.networking.download import Download
from ladon.networking.errors import HttpClientError, RateLimitedError
from ladon.networking.policy import Policy
from ladon.networking.types import ResponseHeaders, Result
from ladon.networking.urls import redact, with_query
from ladon.networking.witness import result_meta
from ladon_scrapy.internals import raw_headers
from ladon_scrapy.net import requests
from ladon_scrapy.net.results import client_error, retried_statuses, retry_after
from ladon_scrapy.net.ticket import (
    CONNECT_TIMEOUT,
    READ_TIMEOUT,
    REASON,
    TICKET,
    WIRE_URL,
    Ticket,
)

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
        _settle(response.meta.get(TICKET), response)

    def fail(self, failure: Failure) -> None:
        if not self.crawler.engine.running:
            return  # the stop may be the cause. The call is cancelled, and its leaf stays pending.
        request: Request = failure.request  # type: ignore[attr-defined]
        assert failure.value is not None
        error = client_error(failure.value, request.url, request.meta.get(WIRE_URL))
        _settle(request.meta.get(TICKET), error)


def _settle(ticket: Ticket | None, outcome: Response | HttpClientError) -> None:
    if ticket is not None and not ticket.future.done():
        ticket.future.set_result(outcome)


class Bridge:
    def __init__(self, crawler: Crawler, spider: BridgeSpider) -> None:
        self._crawler, self._spider = crawler, spider
        self._loop = asyncio.get_running_loop()
        self._pending: set[Ticket] = set()
        self._watchdog: asyncio.Task[None] | None = None
        self._closed = False
        self._settled: asyncio.Future[None] = self._loop.create_future()
        self._settled.set_result(None)
        settings, config = crawler.settings, spider.policy.config
        self._retried = retried_statuses(settings)
        self._download_cap = settings.getint("LADON_DOWNLOAD_MAXSIZE")
        self._meta = settings.getdict("LADON_REQUEST_META")
        total = self._meta.get("download_timeout", settings.getfloat("DOWNLOAD_TIMEOUT"))
        self._timeout: Any = total
        connect, read = config.connect_timeout_seconds, config.read_timeout_seconds
        if connect and read:
            self._timeout, total = (connect, read), max(total, connect + read)
            self._meta |= {CONNECT_TIMEOUT: connect, READ_TIMEOUT: read}
        self._meta |= {"download_timeout": total, "verbatim_url": True}
        crawler.signals.connect(self._dropped, signals.request_dropped)

    async def fetch(self, call: Call) -> Result[Any]:
        if self._closed:
            raise asyncio.CancelledError
        ticket = Ticket(self._loop.create_future())
        started = time.monotonic()
        path = _temporary_file() if call.to_disk else None
        url, result = "", None
        try:
            try:
                request = self._request(call, ticket, path)
            except HttpClientError as error:
                url, outcome = redact(str(call.url)), error
            else:
                url = request.url
                self._pending.add(ticket)
                self._crawler.engine.crawl(request)
                if self._watchdog is None:
                    self._watchdog = self._loop.create_task(self._watch())
                outcome = await ticket.future
            result = self._result(call, ticket, url, outcome, path, started)
            return result
        finally:
            self._pending.discard(ticket)
            # The future holds the response, which leads back to the ticket. Left so, each body
            # would wait for the garbage collector.
            ticket.future = self._settled
            if result is None and ticket.task is not None:
                ticket.task.cancel()
            if path is not None and (result is None or not result.ok):
                path.unlink(missing_ok=True)
            for watcher in ticket.watchers:
                watcher(result)

    def close(self) -> None:
        """Cancel every call. Scrapy gives a queued request no errback when it stops."""
        self._closed = True
        for ticket in self._pending:
            ticket.future.cancel()
        if self._watchdog is not None:
            self._watchdog.cancel()

    def _request(self, call: Call, ticket: Ticket, path: Path | None) -> Request:
        url, ticket.credentials = requests.wire_form(call.url)
        if call.params:
            url, _ = requests.wire_form(with_query(url, call.params))
        headers = requests.checked_headers(call.headers) if call.headers else None
        body = None
        if call.method == "POST":
            body, content_type = requests.body_of(call)
            if content_type and all(name.lower() != b"content-type" for name in headers or ()):
                headers = {**(headers or {}), b"Content-Type": content_type}
        meta = {**self._meta, TICKET: ticket}
        if call.timeout is not None:
            meta |= {"download_timeout": call.timeout, CONNECT_TIMEOUT: None, READ_TIMEOUT: None}
        if not call.allow_redirects:
            meta["dont_redirect"] = True
        if path is not None:
            meta |= {"body_file": str(path), "download_maxsize": self._download_cap}
        if call.meta:
            meta.update(call.meta)
        spider = self._spider
        return Request(
            url,
            spider.parse,
            call.method,
            headers,
            body,
            meta=meta,
            dont_filter=True,
            errback=spider.fail,
        )

    def _result(
        self,
        call: Call,
        ticket: Ticket,
        url: str,
        outcome: Response | HttpClientError,
        path: Path | None,
        started: float,
    ) -> Result[Any]:
        meta: dict[str, Any] = {
            "method": call.method,
            "url": url,
            "attempts": ticket.attempts,
            "timeout_s": call.timeout or self._timeout,
            "elapsed_s": time.monotonic() - started,
        }
        error = outcome if isinstance(outcome, HttpClientError) else None
        if isinstance(outcome, Response):
            status = meta["status_code"] = outcome.status
            meta["url"] = redact(outcome.url)
            meta["attempts"] = ticket.attempts or 1
            meta["reason"] = outcome.meta.get(REASON) or REASONS.get(status, "")
            meta["headers"] = ResponseHeaders(raw_headers(outcome.headers))
            if status in self._retried and call.method != "POST":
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
        _settle(request.meta.get(TICKET), error)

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
                for ticket in suspects:
                    _settle(ticket, HttpClientError(_LOST))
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
