"""Scrapy's downloader with our pacing.

The stock one lets jitter undercut a delay, cannot pause a host, and counts the requests that wait
for one slow host against ``CONCURRENT_REQUESTS``, so that they starve the others.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cached_property
from time import monotonic, time
from typing import Any, cast

from scrapy import Request, Spider, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response
from twisted.internet.defer import Deferred

from ladon.networking.errors import RateLimitedError
from ladon.networking.urls import host_of, without_port
from ladon_scrapy.compat import internals, slots
from ladon_scrapy.compat.chain import Chain
from ladon_scrapy.compat.core_stats import take_over_count
from ladon_scrapy.downloader.attempts import ATTEMPTS
from ladon_scrapy.downloader.controller import HostController
from ladon_scrapy.downloader.health import HostHealth
from ladon_scrapy.downloader.origin import bind, confine
from ladon_scrapy.downloader.pacing import Grant, Pacer, SharedPacer, Slot
from ladon_scrapy.downloader.pending import (
    CALL,
    CAUSED_BY,
    FOREIGN,
    INCIDENTAL,
    WIRE_URL,
    policy_of,
)
from ladon_scrapy.downloader.probes import PROBE, ROBOTS_REQUEST, ProbeAnswered
from ladon_scrapy.downloader.refusals import BLOCK
from ladon_scrapy.http11.codings import preview
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.exchange import SEND_NOTIFIER
from ladon_scrapy.http11.handler import HttpHandler

logger = logging.getLogger(__name__)

_MOST_WAITING = 4096  # beyond this, requests stay in the scheduler
_FEW_HOSTS = 1024


class SendNotifier:
    """Lets a handler say when a request is on the wire, which may be long after its permit."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self.announce = announce
        self.promised = False
        asyncio.get_running_loop().call_soon(self._unless_promised)

    def _unless_promised(self) -> None:
        if not self.promised:
            self.announce()


def _is_urgent(request: Request) -> bool:
    """Whether others wait on it.

    A probe or a blocked page's retry shows whether the queue should be sent at all. A rendered
    page holds a tab until its own requests are answered.
    """
    meta = request.meta
    was_blocked = ATTEMPTS in meta and meta[ATTEMPTS].cause == BLOCK
    return was_blocked or PROBE in meta or CAUSED_BY in meta


class PacedDownloader(Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.hosts = cast(dict[str, Slot], self.slots)
        self.robots_delays: dict[str, float] = {}
        self.pacer = Pacer(self.total_concurrency)
        self.controller = HostController(crawler, self.pacer, self._slot_of)
        self._chain = Chain(self.middleware.middlewares, crawler)
        self._crawl_delays = policy_of(crawler).crawl_delays
        self._fetches: dict[Deferred[Response | Request], asyncio.Task[None]] = {}
        self._count_response = take_over_count(crawler, "response_received")
        self._sweep_at = _FEW_HOSTS
        self._stopped = False
        self.cut_others_short = False
        """Whether a stop has dropped another component's download, such as a media pipeline's."""
        if self.ip_concurrency:
            logger.warning(
                "CONCURRENT_REQUESTS_PER_IP limits each host name; Ladon does not group hosts by "
                "address. Give them one download_slot to make them share a limit."
            )
        if self.settings.getpriority("RESPONSE_ROUGH_SIZE"):
            logger.warning("RESPONSE_ROUGH_SIZE has no effect: Ladon limits calls, not their bytes")

    @property
    def cluster(self) -> SharedPacer | None:
        return self.controller.cluster

    @cluster.setter
    def cluster(self, permits: SharedPacer | None) -> None:
        self.controller.cluster = permits

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """``CrawlerProcess`` builds components before the loop runs."""
        return asyncio.get_running_loop()

    def fetch(self, request: Request, spider: Spider | None = None) -> Any:
        done: Deferred[Response | Request] = Deferred(self._cancel)
        self.active.add(request)
        self._fetches[done] = self._loop.create_task(self._fetch(request, done))
        return done

    def needs_backout(self) -> bool:
        return len(self.active) >= _MOST_WAITING + self.total_concurrency

    async def stop(self) -> int:
        self._stopped = True
        ours = (CALL, PROBE, ROBOTS_REQUEST)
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
        chosen = slots.chosen_slot(request.meta)
        return host_of(request.url) if chosen is None else chosen

    def slot(self, key: str) -> Slot:
        if (slot := self.hosts.get(key)) is None:
            if len(self.hosts) >= self._sweep_at:
                self._forget_idle_hosts()
            own = self.per_slot_settings
            chosen = own.get(key) or own.get(without_port(key)) or {}
            min_interval = max(
                float(chosen.get("delay", self.settings.getfloat("DOWNLOAD_DELAY"))),
                policy_of(self.crawler).config.min_request_interval_seconds,
            )
            slot = self.hosts[key] = Slot(
                key,
                int(chosen.get("concurrency", self.ip_concurrency or self.domain_concurrency)),
                float(chosen.get("delay", internals.start_delay(self))),
                min_interval,
                slots.jitter(self, chosen),
            )
        return slot

    def _slot_of(self, request: Request) -> Slot:
        return self.slot(self.get_slot_key(request))

    def _forget_idle_hosts(self) -> None:
        long_ago = monotonic() - 60
        for key, slot in list(self.hosts.items()):
            if not slot.active and slot.due() < long_ago and slot.closed() is None:
                del self.hosts[key]
        self.controller.forget_hosts_idle_since(long_ago)
        self._sweep_at = max(_FEW_HOSTS, 2 * len(self.hosts))

    def _cancel(self, done: Deferred[Response | Request]) -> None:
        if (task := self._fetches.get(done)) is not None:
            self._loop.call_soon(task.cancel)  # after its first step, so that it cleans up

    async def _fetch(self, request: Request, done: Deferred[Response | Request]) -> None:
        pending = request.meta.get(CALL)
        outcome: Response | Request | Exception
        try:
            if self._stopped or (pending is not None and pending.future.done()):
                raise asyncio.CancelledError
            if pending is not None:
                pending.task = self._fetches[done]
                if request.url != pending.url or FOREIGN in request.meta:
                    confine(request, pending)
            outcome = await self._chain.run(self._transfer, request)
        except asyncio.CancelledError:
            outcome = DownloadCancelledError("the call was cancelled")
        except Exception as error:
            outcome = error
        self.active.discard(request)
        del self._fetches[done]
        if request in self.controller.unjudged:
            self.controller.judge_as_received(request, outcome)
        if pending is not None:
            pending.task = None
            if isinstance(outcome, Response):
                pending.downloaded = outcome
            elif isinstance(outcome, Request) and outcome.callback in (None, request.callback):
                # A middleware may have built it anew, without the meta that ties it to its call.
                outcome.meta.setdefault(CALL, pending)
                outcome.errback = outcome.errback or request.errback
        if done.called:  # whoever waited for it has cancelled
            return
        if isinstance(outcome, Exception):
            done.errback(outcome)
            return
        if isinstance(outcome, Response):
            self._count_response()
        done.callback(outcome)

    async def _transfer(self, request: Request) -> Response:
        meta, host = request.meta, host_of(request.url)
        if internals.is_delayed(meta):
            await internals.wait_out_delay(self, request)
        if "download_slot" not in meta or (key := slots.chosen_slot(meta)) is None:
            key = meta["download_slot"] = meta[slots.ASSIGNED_SLOT] = host
        slot, controller = self.slot(key), self.controller
        health = None if INCIDENTAL in meta else controller.health(host)
        cluster, grant = controller.cluster, None
        if self._crawl_delays or self.robots_delays:
            slot.min_interval = max(slot.configured_interval, self._crawl_delay(host))
        slot.active.add(request)
        internals.tell(self.crawler, signals.request_reached_downloader, request)
        try:
            is_held = slot.closure is not None or (health is not None and health.is_in_doubt)
            if is_held or cluster is not None or not self.pacer.try_acquire(slot, request):
                grant = await self._wait_for_permit(slot, health, request)
            if slot.min_interval or cluster is not None:
                meta[SEND_NOTIFIER] = SendNotifier(lambda: self._sent(slot, request))
            if (pending := meta.get(CALL)) is not None:
                pending.attempts = pending.retries + 1
                if request.url != pending.url and FOREIGN not in meta:  # changed in place, perhaps
                    confine(request, pending)
                bind(request, pending)
            sent = monotonic()
            response = await (self._download_secretly if WIRE_URL in meta else self._send)(request)
            controller.heed(slot, request, response, sent)
            if PROBE in meta:
                raise ProbeAnswered(controller.reader.refusal(preview(response)) or response.status)
            if health is not None:
                controller.unjudged[request] = slot, health, response, sent, grant
            internals.tell(self.crawler, signals.response_downloaded, request, response=response)
            if (status := response.status) != 200:
                if status < 300 or status == 304:
                    slots.throttle_as_200(self.crawler, slot, request)
                elif ROBOTS_REQUEST in meta:  # it holds no rules, so it need not be decodable
                    response.headers.pop(b"Content-Encoding", None)
            return response
        finally:
            meta.pop(SEND_NOTIFIER, None)
            slot.active.discard(request)
            if health is not None and health.trials is not None:
                health.trials.end_turn(request)
            self._release(slot, request)
            internals.tell(self.crawler, signals.request_left_downloader, request)

    async def _wait_for_permit(
        self, slot: Slot, health: HostHealth | None, request: Request
    ) -> Grant | None:
        """A request whose host goes down or asks for a pause meanwhile gives its permit back."""
        if PROBE in request.meta or ROBOTS_REQUEST in request.meta:
            health = None
        grant = None
        while True:
            self._refuse_if_closed(slot)
            if health is not None and health.is_in_doubt and await health.admit(request):
                health = None  # a trial of a host that is down
                continue
            if not self.pacer.try_acquire(slot, request):
                await self.pacer.acquire(slot, request, urgent=_is_urgent(request))
                if request not in slot.transferring:  # it was turned away
                    continue
            if health is not None and health.is_in_doubt:
                self.pacer.turn_away(slot)  # or each would wait an interval just to learn of it
            elif self.cluster is not None and slot.closure is None:
                grant = await self.cluster.acquire(slot, request)
            is_held = slot.closure is not None or slot.paused_until > monotonic()
            if not is_held and (health is None or not health.is_in_doubt):
                return grant
            self._release(slot, request)

    def _refuse_if_closed(self, slot: Slot) -> None:
        if slot.closure is not None and (closure := slot.closed()) is not None:
            self.pacer.turn_away(slot)
            wait = closure.until - time()
            raise Refused(RateLimitedError(closure.status, wait, 0, closure.until))

    def _release(self, slot: Slot, request: Request) -> None:
        self.pacer.release(slot, request)
        if (cluster := self.controller.cluster) is not None:
            cluster.release(request)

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

    def _sent(self, slot: Slot, request: Request) -> None:
        self.pacer.sent(slot, request)
        if self.cluster is not None:
            self.cluster.sent(request)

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
