"""robots.txt by RFC 9309."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Response
from scrapy.robotstxt import RobotParser
from scrapy.utils.misc import build_from_crawler, load_object
from w3lib.encoding import http_content_type_encoding
from w3lib.url import safe_url_string

from ladon.networking.errors import (
    HostDownError,
    HttpClientError,
    PrivateAddressError,
    RobotsBlockedError,
)
from ladon.networking.urls import host_of
from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import CAUSED_BY, INCIDENTAL, policy_of
from ladon_scrapy.downloader.probes import PROBE, origin_of, provenance, robots_request
from ladon_scrapy.downloader.refusals import REFUSAL, Refusal
from ladon_scrapy.downloader.results import NETWORK_ERRORS, client_error
from ladon_scrapy.downloader.urls import wire_form
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.state import our_proxy
from ladon_scrapy.middlewares.robots_rules import RobotsRules

_KEEP_SECONDS = 24 * 3600  # section 2.4
_MOST_REDIRECTS = 10  # section 2.3.1.2 asks for at least five
_MOST_READS = 3  # for one request


@dataclass
class _Site:
    """What is known of one scheme, host and port."""

    rules: RobotsRules | None = None
    was_read: bool = False
    trouble: str | None = None
    """Why nothing may be fetched."""
    failed_at: float | None = None
    """When the file could last not be read, if an outage would explain that."""
    failures: int = 0
    expires: float = 0.0
    fetch: asyncio.Task[HttpClientError | None] | None = None
    """It gives the error of a host that was not asked, which is then the page's error too."""


class RobotsMiddleware(RobotsTxtMiddleware):
    """The stock one obeys the body of a 404, allows all after a 500, and ignores Crawl-delay."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        internals.stop_watching_start_requests(self)
        settings = crawler.settings
        self._sites: dict[str, _Site] = {}
        self._agent = settings["ROBOTSTXT_USER_AGENT"]
        self._usual_agent = settings["USER_AGENT"] or "Ladon"
        self._retry_seconds = settings.getfloat("LADON_ROBOTS_RETRY_SECONDS")
        self._longest_delay = policy_of(crawler).config.max_retry_after_seconds
        crawler.signals.connect(self._closed, signals.spider_closed)

    # The stock middleware reads its file in these two. This one has no use for them.
    process_response = process_exception = None  # type: ignore[assignment]

    def process_request(self, request: Request) -> Awaitable[None] | None:  # type: ignore[override]
        url = request.url
        if request.meta.get("dont_obey_robotstxt") or not url.startswith("http"):
            return None
        origin = origin_of(url)
        if (site := self._sites.get(origin)) is None:
            site = self._sites[origin] = _Site()
        # A probe goes by what is known, since the reading of the file may be waiting for it.
        if (site.trouble or site.expires < monotonic()) and not (
            site.expires and PROBE in request.meta
        ):
            return self._read_and_enforce(site, origin, request)
        self._enforce(site, origin, request)
        return None

    def _enforce(self, site: _Site, origin: str, request: Request) -> None:
        url = request.url
        if site.trouble:
            raise Refused(RobotsBlockedError(f"{site.trouble}, so {url} may not be fetched"))
        if site.rules is None or site.rules.allowed(url, self._agent_of(request)):
            return
        if url != f"{origin}/robots.txt":
            if PROBE not in request.meta:
                self.crawler.stats.inc_value("robotstxt/forbidden")
            error = RobotsBlockedError(f"robots.txt disallows {url}")
            error.is_disallowed = True
            raise Refused(error)

    def _agent_of(self, request: Request) -> Any:
        own = internals.header(request.headers, b"user-agent")
        return self._agent or (own[-1] if own else self._usual_agent)

    async def _read_and_enforce(self, site: _Site, origin: str, request: Request) -> None:
        host = host_of(origin)
        health = None
        if PROBE not in request.meta and INCIDENTAL not in request.meta:
            health = paced(self.crawler).controller.health(host)
        stale = site.expires < monotonic()
        for _ in range(_MOST_READS):
            if site.fetch is None and stale:
                site.fetch = asyncio.create_task(self._read(site, origin, request))
            if site.fetch is not None and (refusal := await asyncio.shield(site.fetch)):
                raise Refused(refusal)
            if health is None or (failed_at := site.failed_at) is None:
                break
            trouble = site.trouble
            try:
                await health.wait_until_up(request, failed_at)
            except Refused as down:
                if not isinstance(down.error, HostDownError):
                    raise
                raise Refused(HostDownError(host, f"{trouble}; {down.error.args[1]}")) from None
            # The host is up. If it has been all along, then the file itself is broken.
            if site.failures > 1 and health.recovered_at < failed_at:
                break
            stale = site.failed_at == failed_at
        self._enforce(site, origin, request)

    async def _read(self, site: _Site, origin: str, cause: Request) -> HttpClientError | None:
        url = f"{origin}/robots.txt"
        self.crawler.stats.inc_value("robotstxt/request_count")
        keep = self._retry_seconds
        try:
            response = await self._download(url, cause)
        except Exception as error:
            reason = client_error(error, url)
            if reason.postpones or isinstance(reason, PrivateAddressError):
                return reason
            trouble = f"robots.txt is unreachable: {reason}"
            self._unreadable(site, trouble, isinstance(error, NETWORK_ERRORS))
        else:
            refusal: Refusal | None = response.meta.get(REFUSAL)
            if refusal is not None and refusal.retry_at is not None:
                return refusal.error(1)
            await self._learn(site, cause, response)
            if not site.trouble and response.status < 500 and refusal is None:
                keep = _KEEP_SECONDS
        finally:
            site.fetch = None
        site.expires = monotonic() + keep
        return None

    async def _download(self, url: str, cause: Request) -> Response:
        """The file. Redirects that lead nowhere leave a 3xx, which means that there is none."""
        led_by = provenance(cause)
        for _ in range(1 + _MOST_REDIRECTS):
            request = robots_request(url, cause.meta)
            if our_proxy(cause) is not None:  # it has lost its password, and may be resting by now
                del request.meta["proxy"]
            request.meta.update(led_by)
            if INCIDENTAL in cause.meta:
                request.meta["dont_retry"] = True
            request.meta["dont_redirect"], request.priority = True, self.DOWNLOAD_PRIORITY
            response = await self.crawler.engine.download_async(request)
            location = response.headers.get(b"Location")
            if not (300 <= response.status < 400 and location):
                break
            led_by = provenance(request) | {CAUSED_BY: url}
            try:
                url, _credentials = wire_form(response.urljoin(safe_url_string(location)))
            except ValueError, HttpClientError:
                break
        return response

    def _unreadable(self, site: _Site, trouble: str, may_be_outage: bool) -> None:
        if not site.was_read:  # section 2.4: otherwise the earlier rules stay
            site.trouble, site.failed_at = trouble, monotonic() if may_be_outage else None
            site.failures += 1

    async def _learn(self, site: _Site, cause: Request, response: Response) -> None:
        stats, host, status = self.crawler.stats, host_of(cause.url), response.status
        stats.inc_value("robotstxt/response_count")
        stats.inc_value(f"robotstxt/response_status_count/{status}")
        refusal: Refusal | None = response.meta.get(REFUSAL)
        if status >= 500 and not (refusal and refusal.blocker):
            self._unreadable(site, f"the robots.txt of {host} answered HTTP {status}", True)
            return
        site.trouble = site.failed_at = None
        if refusal is not None:  # says nothing about the rules
            return
        site.rules, site.was_read = None, True
        if not 200 <= status < 300:
            return
        content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
        parser: type[RobotParser] = load_object(self.crawler.settings["ROBOTSTXT_PARSER"])
        parse = partial(build_from_crawler, parser, self.crawler)
        site.rules = RobotsRules(response.body, http_content_type_encoding(content_type), parse)
        self._apply_crawl_delay(site, cause, site.rules.crawl_delay(self._agent_of(cause)))
        await self.crawler.signals.send_catch_log_async(
            signals.robots_parsed, robotparser=site.rules.parser, request=cause, response=response
        )

    def _apply_crawl_delay(self, site: _Site, cause: Request, delay: float | None) -> None:
        host = host_of(cause.url)
        if delay and delay > self._longest_delay:
            site.trouble = (
                f"the robots.txt of {host} asks for a Crawl-delay of {delay:g} s, over "
                f"max_retry_after_seconds ({self._longest_delay:g})"
            )
        elif delay and delay > 0:
            downloader = paced(self.crawler)
            downloader.robots_delays[host] = delay
            downloader.controller.pause(cause, delay)

    def _closed(self) -> None:
        for site in self._sites.values():
            if site.fetch is not None:
                site.fetch.cancel()
