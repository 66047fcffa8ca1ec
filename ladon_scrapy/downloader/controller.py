"""The per-host controller: what a host's answers do to its pacing and its health.

A wait that the host asks for pauses it, or closes it if the wait is too long. A refusal widens the
host's interval, and good answers narrow it again (rate_limit.py). Before a call's last attempt,
the host must show that it is up, by answering another request or a probe of a page that has worked
(health.py). If it does, a further failure is the page's. If not, its calls wait and then start
their attempts anew, or are postponed when patience runs out.

Headers are heeded as a response arrives. Whether it was a good answer is judged later, once its
body is decoded and the project's middlewares have had their say (middlewares/pushback.py).
"""

import logging
from collections.abc import Callable
from math import inf
from time import monotonic

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon.networking.urls import host_of
from ladon_scrapy.downloader.attempts import ATTEMPTS
from ladon_scrapy.downloader.health import HostHealth
from ladon_scrapy.downloader.limit_headers import mentions_a_limit, quota_of
from ladon_scrapy.downloader.pacing import Closure, Grant, Pacer, SharedPacer, Slot
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.downloader.probes import ROBOTS_REQUEST, Prober
from ladon_scrapy.downloader.refusals import BLOCK, SLOWING_CAUSES, Refusal, RefusalReader
from ladon_scrapy.http11.state import our_proxy

logger = logging.getLogger(__name__)

_LOGGED_WAIT = 5.0

Answer = tuple[Slot, HostHealth, Response, float, Grant | None]
"""A response as it came off the wire, and when and on which permit its request was sent."""


class HostController:
    """With a patience of 0 it only obeys what hosts ask for, and keeps no ``HostHealth``."""

    def __init__(self, crawler: Crawler, pacer: Pacer, slot_of: Callable[[Request], Slot]) -> None:
        self.cluster: SharedPacer | None = None
        self.reader = RefusalReader(crawler)
        self.blocks = self.reader.blocks
        self.unjudged: dict[Request, Answer] = {}
        """The answers that are on their way through the middlewares."""
        self._pacer, self._slot_of = pacer, slot_of
        self._patience = crawler.settings.getfloat("LADON_OUTAGE_PATIENCE")
        self._has_pool = policy_of(crawler).config.proxy_pool is not None
        self._prober = Prober(crawler)
        self._hosts: dict[str, HostHealth] = {}

    def health(self, host: str) -> HostHealth | None:
        if (health := self._hosts.get(host)) is None and self._patience:
            health = HostHealth(host, self._patience, self.reader.failing, self._prober, self.pause)
            self._hosts[host] = health
        return health

    def forget_hosts_idle_since(self, moment: float) -> None:
        self._hosts = {
            host: health
            for host, health in self._hosts.items()
            if health.is_waited_for or max(health.answered_at, health.doubted_at) > moment
        }

    def pause(self, request: Request, seconds: float) -> None:
        """Send nothing in this request's slot for a while, from any worker."""
        slot = self._slot_of(request)
        slot.pause(seconds)
        if self.cluster is not None:
            self.cluster.pause(slot, seconds)

    def heed(self, slot: Slot, request: Request, response: Response, sent: float) -> None:
        """Obey a response's headers, before its permit is released."""
        if slot.allowance.left != inf:
            slot.allowance.expire()
        if not mentions_a_limit(response):
            return
        if response.status >= 400 and self._has_pool and our_proxy(request):
            return  # it may be meant for that proxy alone, which the pool will find out
        if (quota := quota_of(response)) is not None:
            slot.allowance.note(quota.remaining, quota.reset, sent)
            if self.cluster is not None:
                self.cluster.note_quota(request, quota.remaining, quota.reset)
        if wait := self.reader.wait_asked(response):
            self._hold(request, wait, response.status if response.status >= 400 else 429)

    def judge(self, request: Request, response: Response) -> Refusal | None:
        """Learn from a decoded response, and return the refusal that it is."""
        answer = self.unjudged.pop(request, None)
        refusal = self.reader.refusal(response)
        if refusal is not None and refusal.wait:
            self._hold(request, refusal.wait, refusal.status)
        if answer is not None:
            if refusal is not None:
                self._refused(request, answer, refusal)
            elif response.status not in self.reader.failing:
                self._answered(request, answer, response.status)
        return refusal

    def judge_as_received(self, request: Request, outcome: object) -> None:
        """A middleware has made a request or an error of the response, before it was judged.

        Its body may be damaged or gone, so only its head counts.
        """
        response = self.unjudged[request][2]
        is_same_host = isinstance(outcome, Request) and host_of(outcome.url) == host_of(request.url)
        if is_same_host and 300 <= response.status < 400:
            del self.unjudged[request]  # it may lead to a block page, so its target will tell
        else:
            self.judge(request, Response(response.url, response.status, response.headers))

    def page_is_broken(self, request: Request, health: HostHealth, cause: object) -> None:
        """A call has used up its attempts on a host that is up."""
        health.page_is_broken(cause)
        if cause in SLOWING_CAUSES and not health.is_limiting:  # slowing down was of no use
            slot = self._slot_of(request)
            slot.rate_limit.reset()
            if self.cluster is not None:
                self.cluster.reset_rate_limit(slot)

    def _hold(self, request: Request, wait: float, status: int) -> None:
        slot = self._slot_of(request)
        if (retry_at := self.reader.retry_at(wait)) is None:
            if wait >= _LOGGED_WAIT and monotonic() + wait > slot.paused_until + _LOGGED_WAIT / 2:
                logger.info("%s asks for a pause of %.0f s", slot.key, wait)
            self.pause(request, wait)
            return
        if slot.closed() is None:
            message = "%s asks for a pause of %.0f s, which is over max_retry_after_seconds"
            logger.warning(message, slot.key, wait)
        slot.closure = Closure(retry_at, status)
        self._pacer.turn_away(slot)
        if self.cluster is not None:
            self.cluster.close_host(slot, slot.closure)

    def _answered(self, request: Request, answer: Answer, status: int) -> None:
        slot, health, _, sent, grant = answer
        meta = request.meta
        health.answered(sent)
        health.blocked_in_a_row = 0
        if self.cluster is not None and grant is not None:
            self.cluster.accepted(slot, grant)
        elif slot.rate_limit.interval:
            slot.rate_limit.accepted(sent)
        if ATTEMPTS in meta:
            health.retry_worked(meta[ATTEMPTS].cause)
        if (status < 300 or status == 304) and ROBOTS_REQUEST not in meta:
            health.has_served = True
            pending = meta.get(CALL)
            if pending and pending.call.method == "GET" and not pending.call.to_disk:
                health.pages.append(request)

    def _refused(self, request: Request, answer: Answer, refusal: Refusal) -> None:
        slot, health, _, sent, grant = answer
        if refusal.cause not in SLOWING_CAUSES or health.retries_are_futile(refusal.cause):
            return
        if refusal.cause == BLOCK and ROBOTS_REQUEST in request.meta:
            return  # some sites challenge that file and nothing else
        if self.cluster is not None and grant is not None:
            self.cluster.refused(slot, grant)
        else:
            slot.rate_limit.refused(sent, slot.recent_gap, monotonic())
