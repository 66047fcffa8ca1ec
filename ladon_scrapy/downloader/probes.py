"""Requests of our own that show whether a host is serving pages."""

import asyncio
from collections.abc import Mapping
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from ladon.networking.calls import Call
from ladon.networking.urls import host_of
from ladon_scrapy.compat.slots import chosen_slot
from ladon_scrapy.downloader.pending import (
    CALL,
    CAUSED_BY,
    FIRST_CONTACT,
    FOREIGN,
    PendingCall,
    policy_of,
)
from ladon_scrapy.downloader.refusals import Refusal
from ladon_scrapy.downloader.requests import RequestBuilder
from ladon_scrapy.downloader.results import NETWORK_ERRORS
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.guard import GUARD

PROBE = "ladon_probe"
ROBOTS_REQUEST = "is_robotstxt_request"  # Scrapy's key
_PROBE_META = {PROBE: True, "dont_retry": True, "dont_cache": True, "dont_merge_cookies": True}
_ROUTING = ("proxy", "download_handler")

Outcome = int | Refusal | Exception | None
"""A probe's status, refusal or network error, or ``None`` if it was not allowed."""


class ProbeAnswered(Refused):
    """Raised in place of a probe's response, so that no cache, recording or jar stores it."""

    def __init__(self, outcome: int | Refusal) -> None:
        super().__init__(f"a health probe was answered: {outcome}")
        self.outcome = outcome


def origin_of(url: str) -> str:
    return f"{url.partition(':')[0]}://{host_of(url)}"


def anonymous_request(url: str, routing: Mapping[str, Any]) -> Request:
    """A GET without credentials, through the proxy and the handler that this meta names."""
    meta = {key: routing[key] for key in _ROUTING if key in routing}
    return Request(url, NO_CALLBACK, meta=meta | {FOREIGN: True})


def robots_request(url: str, routing: Mapping[str, Any]) -> Request:
    request = anonymous_request(url, routing)
    request.meta.update({"dont_obey_robotstxt": True, ROBOTS_REQUEST: True})
    return request


def provenance(request: Request) -> dict[str, Any]:
    """The meta that keeps a request on this one's behalf from the same private addresses."""
    meta = request.meta
    kept = {key: meta[key] for key in (FIRST_CONTACT, CAUSED_BY, GUARD) if key in meta}
    if redirects := meta.get("redirect_urls"):
        kept[CAUSED_BY] = redirects[-1]
    return kept


def had_session(request: Request) -> bool:
    """Whether a request had cookies or headers that its probe will lack."""
    pending = request.meta.get(CALL)
    return b"Cookie" in request.headers or bool(pending and pending.call.headers)


class Prober:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    async def repeat(self, worked: Request) -> Outcome:
        """Ask for a page again, with the client's credentials if the adapter named its URL.

        Cookies and the call's own headers and meta are left out, so that the probe cannot change
        the state of the adapter's session.
        """
        given: Call = worked.meta[CALL].call
        if "redirect_urls" in worked.meta or set(given.meta or ()).difference(_ROUTING):
            if worked.method != "GET":  # a middleware's request to a rendering service
                return None
            return await self._send(anonymous_request(worked.url, self._routing(worked)), worked)
        call = Call(
            "GET",
            given.url,
            False,
            params=given.params,
            meta=given.meta,
            first_contact=given.first_contact,
        )
        config = policy_of(self._crawler).config
        builder = RequestBuilder(self._crawler.settings, config, NO_CALLBACK, None)
        own = PendingCall(call, asyncio.get_running_loop().create_future())
        return await self._send(builder.build(call, own, None), worked)

    async def home_page(self, like: Request) -> Outcome:
        url = f"{origin_of(like.url)}/"
        return await self._send(anonymous_request(url, self._routing(like)), like)

    async def robots_txt(self, like: Request) -> Outcome:
        url = f"{origin_of(like.url)}/robots.txt"
        return await self._send(robots_request(url, self._routing(like)), like)

    def _routing(self, like: Request) -> Mapping[str, Any]:
        """The meta that the user gave. The request's own ``proxy`` has lost its password by now."""
        pending = like.meta.get(CALL)
        given = pending.call.meta if pending else None
        return {**self._crawler.settings.getdict("LADON_REQUEST_META"), **(given or {})}

    async def _send(self, probe: Request, like: Request) -> Outcome:
        meta: dict[str, Any] = probe.meta
        meta.update(_PROBE_META | provenance(like))
        if (slot := chosen_slot(like.meta)) is not None:
            meta["download_slot"] = slot
        self._crawler.stats.inc_value("downloader/probe_count")
        probe.headers[b"Cache-Control"] = b"no-cache"
        try:
            return (await self._crawler.engine.download_async(probe)).status
        except ProbeAnswered as answer:
            return answer.outcome
        except Exception as error:
            return error if isinstance(error, NETWORK_ERRORS) else None
