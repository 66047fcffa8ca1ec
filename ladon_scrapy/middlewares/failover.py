"""Gives a request that failed through one of a pool's proxies to another, at no cost in retries."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ladon.networking.urls import host_of
from ladon_scrapy.downloader.attempts import from_the_start, may_retry
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.downloader.probes import PROBE
from ladon_scrapy.downloader.results import NETWORK_ERRORS, NEVER_SENT, described
from ladon_scrapy.http11.state import WIRE_STATE, Setback, our_proxy, wire_state
from ladon_scrapy.middlewares.proxy import ProxyMiddleware
from ladon_scrapy.middlewares.proxy_rota import ProxyRota

_REFUSING_STATUSES = frozenset({403, 407, 502, 504})
# When a failure is taken for the page's or the host's: after this many proxies have met it, or
# this many that the host has served before.
_MOST_TRIED, _MOST_PROVEN = 8, 3
_MOST_UNREACHABLE = 100


class ProxyFailoverMiddleware:
    """A proxy rests when another is served the request that it failed.

    Only that comparison tells a banned proxy from a forbidden page, or a dead one from an outage.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._failing_hosts: set[str] = set()
        """Those that have failed through every proxy tried, and served none since."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if policy_of(crawler).config.proxy_pool is None:
            raise NotConfigured
        return cls(crawler)

    @cached_property
    def _rota(self) -> ProxyRota:
        chooser = self._crawler.get_downloader_middleware(ProxyMiddleware)
        assert chooser is not None and chooser.rota is not None  # it chose the request's proxy
        return chooser.rota

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if (choice := our_proxy(request)) is None or "cached" in response.flags:
            return response
        host, status = host_of(request.url), response.status
        controller = paced(self._crawler).controller
        refusal = controller.reader.refusal(response)
        is_refused = refusal is not None or status in _REFUSING_STATUSES
        if is_refused or status in controller.reader.failing:
            self._rota.pool.mark_failure(dict(choice.proxies) or None)
        if not is_refused:
            self._failing_hosts.discard(host)
            self._rota.served(host, choice.proxies, wire_state(request).setbacks)
            return response
        reached_host = status != 407
        setback = Setback(
            choice.proxies, str(refusal or f"HTTP {status}"), reached_host, reached_host
        )
        if refusal is not None and refusal.wait:
            self._rota.rest(host, setback, refusal.wait)
        again = self._through_another(request, setback)
        if again is not None:
            controller.unjudged.pop(request, None)  # it says nothing about the host
        elif (
            refusal is not None or status != 403
        ):  # a bare 403 is not retried, so each needs its turn
            self._failing_hosts.add(host)
        return again or response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if (choice := our_proxy(request)) is None or not isinstance(exception, NETWORK_ERRORS):
            return None
        self._rota.pool.mark_failure(dict(choice.proxies) or None)
        may_have_arrived = not isinstance(exception, NEVER_SENT)
        setback = Setback(choice.proxies, described(exception), False, may_have_arrived)
        again = self._through_another(request, setback)
        if again is None:
            self._failing_hosts.add(host_of(request.url))
        return again

    def _through_another(self, request: Request, setback: Setback) -> Request | None:
        meta, state, host = request.meta, wire_state(request), host_of(request.url)
        setbacks = (*state.setbacks, setback)
        meta[WIRE_STATE] = replace(state, setbacks=())  # a retry begins a new comparison
        pending = meta.get(CALL)
        is_first_hop = "redirect_urls" not in meta
        is_unsent = is_first_hop and not setback.may_have_arrived
        if not (may_retry(request) or is_unsent):
            if PROBE not in meta:
                self._rota.failed_unrepeatably(host, setback)
            return None
        if self._is_not_the_proxys_fault(host, setbacks):
            return None
        proxies = self._rota.another(host, {each.proxies for each in setbacks})
        if proxies is None:
            return None
        again = from_the_start(request.replace(dont_filter=True))
        again.meta[WIRE_STATE] = replace(wire_state(again), setbacks=setbacks, next_proxies=proxies)
        if pending is not None and PROBE not in meta:
            pending.retries += 1
        self._crawler.stats.inc_value("downloader/proxy_failover_count")
        return again

    def _is_not_the_proxys_fault(self, host: str, setbacks: tuple[Setback, ...]) -> bool:
        if not setbacks[-1].may_have_arrived:  # the host has not been troubled
            return len(setbacks) >= _MOST_UNREACHABLE
        arrived = [each.proxies for each in setbacks if each.may_have_arrived]
        proven = sum(self._rota.has_been_served(host, proxies) for proxies in arrived)
        return host in self._failing_hosts or len(arrived) >= _MOST_TRIED or proven >= _MOST_PROVEN
