"""Scrapy's downloader with our pacing.

The stock one lets jitter undercut a delay, cannot pause a host, and counts the requests that wait
for one slow host against ``CONCURRENT_REQUESTS``, so that they starve the others.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from time import monotonic
from typing import Any, cast

from scrapy import Request, Spider, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response
from twisted.internet.defer import Deferred

from ladon.networking.urls import host_of, without_port
from ladon_scrapy.compat import internals
from ladon_scrapy.compat.chain import Chain
from ladon_scrapy.downloader.pacing import Pacer, SharedPacer, Slot
from ladon_scrapy.downloader.pending import CALL, WIRE_URL, policy_of
from ladon_scrapy.http11.exchange import SEND_NOTIFIER
from ladon_scrapy.http11.handler import HttpHandler

_MOST_WAITING = 4096  # beyond this, requests stay in the scheduler
_FEW_HOSTS = 1024
_OUR_SLOT = "ladon_slot"


class SendNotifier:
    """Lets a handler say when a request is on the wire, which may be long after its turn came."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self.announce = announce
        self.promised = False
        asyncio.get_running_loop().call_soon(self._unless_promised)

    def _unless_promised(self) -> None:
        if not self.promised:
            self.announce()


class PacedDownloader(Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.hosts = cast(dict[str, Slot], self.slots)
        self.robots_delays: dict[str, float] = {}
        self.cluster: SharedPacer | None = None
        self._chain = Chain(self.middleware.middlewares, crawler)
        self.pacer = Pacer(self.total_concurrency)
        self._crawl_delays = policy_of(crawler).crawl_delays
        self._min_intervals: dict[str, float] = {}
        self._fetches: dict[Deferred[Response | Request], asyncio.Task[None]] = {}
        self._sweep_at = _FEW_HOSTS
        self._stopped = False
        self.cut_others_short = False
        """Whether a stop has dropped another component's download, such as a media pipeline's."""

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """``CrawlerProcess`` builds components before the loop runs."""
        return asyncio.get_running_loop()

    def fetch(self, request: Request, spider: Spider | None = None) -> Any:
        done: Deferred[Response | Request] = Deferred()
        self.active.add(request)
        self._fetches[done] = self._loop.create_task(self._fetch(request, done))
        return done

    def needs_backout(self) -> bool:
        return len(self.active) >= _MOST_WAITING + self.total_concurrency

    async def stop(self) -> int:
        self._stopped = True
        ours = (CALL, "is_robotstxt_request")
        self.cut_others_short |= any(r.meta.keys().isdisjoint(ours) for r in self.active)
        fetches = dict(self._fetches)
        for task in fetches.values():
            task.cancel()
        await asyncio.gather(*fetches.values(), return_exceptions=True)
        for done in fetches:
            if not done.called:  # cancelled before its first step
                done.errback(DownloadCancelledError("the crawl is stopping"))
        return len(fetches)

    def get_slot_key(self, request: Request) -> str:
        meta = request.meta
        chosen: str | None = meta.get("download_slot")
        return host_of(request.url) if chosen in (None, meta.get(_OUR_SLOT)) else str(chosen)

    def host(self, key: str) -> Slot:
        if (host := self.hosts.get(key)) is None:
            if len(self.hosts) >= self._sweep_at:
                self._forget_idle_hosts()
            own = self.per_slot_settings
            chosen = own.get(key) or own.get(without_port(key)) or {}
            min_interval = self._min_intervals[key] = max(
                float(chosen.get("delay", self.settings.getfloat("DOWNLOAD_DELAY"))),
                policy_of(self.crawler).config.min_request_interval_seconds,
            )
            host = self.hosts[key] = Slot(
                int(chosen.get("concurrency", self.domain_concurrency)),
                float(chosen.get("delay", internals.start_delay(self))),
                min_interval,
                float(chosen.get("jitter", self.settings.getfloat("DOWNLOAD_DELAY_JITTER"))),
            )
        return host

    def _forget_idle_hosts(self) -> None:
        now = monotonic()
        for key, host in list(self.hosts.items()):
            if not host.active and host.due() + 60 < now:
                del self.hosts[key], self._min_intervals[key]
        self._sweep_at = max(_FEW_HOSTS, 2 * len(self.hosts))

    async def _fetch(self, request: Request, done: "Deferred[Response | Request]") -> None:
        pending = request.meta.get(CALL)
        outcome: Response | Request | Exception
        try:
            if self._stopped or (pending is not None and pending.future.done()):
                raise asyncio.CancelledError
            if pending is not None:
                pending.task = self._fetches[done]
            outcome = await self._chain.run(self._transfer, request)
        except asyncio.CancelledError:
            outcome = DownloadCancelledError("the call was cancelled")
        except Exception as error:
            outcome = error
        self.active.discard(request)
        del self._fetches[done]
        if pending is not None:
            pending.task = None
            if isinstance(outcome, Response):
                pending.downloaded = outcome
            elif isinstance(outcome, Request) and outcome.callback in (None, request.callback):
                # A middleware may have built it anew, without the meta that ties it to its call.
                outcome.meta.setdefault(CALL, pending)
                outcome.errback = outcome.errback or request.errback
        if isinstance(outcome, Exception):
            done.errback(outcome)
        else:
            done.callback(outcome)

    async def _transfer(self, request: Request) -> Response:
        meta = request.meta
        if internals.is_delayed(meta):
            await internals.wait_out_delay(self, request)
        key = self.get_slot_key(request)
        if meta.get("download_slot") in (None, meta.get(_OUR_SLOT)):
            meta["download_slot"] = meta[_OUR_SLOT] = key
        host, pacer = self.host(key), self.pacer
        if self._crawl_delays or self.robots_delays:
            host.min_interval = max(
                self._min_intervals[key], self._crawl_delay(host_of(request.url))
            )
        host.active.add(request)
        internals.tell(self.crawler, signals.request_reached_downloader, request)
        try:
            if not pacer.try_acquire(host, request):
                await pacer.acquire(host, request)
            if self.cluster is not None:
                await self.cluster.acquire(key, host, request)
            if host.min_interval or self.cluster is not None:
                meta[SEND_NOTIFIER] = SendNotifier(lambda: self._departed(host, request))
            if (pending := meta.get(CALL)) is not None:
                pending.attempts = pending.retries + 1
            response = await (self._download_secretly if WIRE_URL in meta else self._send)(request)
            internals.tell(self.crawler, signals.response_downloaded, request, response=response)
            return response
        finally:
            meta.pop(SEND_NOTIFIER, None)
            host.active.discard(request)
            pacer.leave(host, request)
            if self.cluster is not None:
                self.cluster.leave(host, request)
            internals.tell(self.crawler, signals.request_left_downloader, request)

    def _send(self, request: Request) -> Awaitable[Response]:
        """Scrapy's dispatch parses the URL. For our own handler, in the plain case, it need not."""
        handler, meta = internals.loaded_handler(self, request.url.partition(":")[0]), request.meta
        if (
            type(handler) is HttpHandler
            and "download_handler" not in meta
            and "body_file" not in meta
        ):
            return handler.download_request(request)
        return self.handlers.download_request_async(request)

    def _departed(self, host: Slot, request: Request) -> None:
        self.pacer.departed(host, request)
        if self.cluster is not None:
            self.cluster.departed(request)

    def _crawl_delay(self, host: str) -> float:
        delays = self._crawl_delays
        chosen = delays.get(host, delays.get(without_port(host), 0.0))
        return max(chosen, self.robots_delays.get(host, 0.0))

    async def _download_secretly(self, request: Request) -> Response:
        wire = request.replace(url=request.meta[WIRE_URL])
        response = await self._send(wire)
        request.meta.update(wire.meta)
        return response.replace(url=request.url, request=None)


def paced(crawler: Crawler) -> PacedDownloader:
    return cast(PacedDownloader, crawler.engine.downloader)
