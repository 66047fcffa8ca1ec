"""robots.txt by RFC 9309."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.robotstxt import RobotParser
from scrapy.utils.misc import build_from_crawler, load_object

from ladon.networking.errors import RobotsBlockedError
from ladon.networking.urls import host_of
from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import FOREIGN, policy_of
from ladon_scrapy.downloader.results import NETWORK_ERRORS, client_error
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.middlewares.outage import EVIDENCE

_KEEP_SECONDS = 24 * 3600  # section 2.4
_PARSED_BYTES = 512 * 1024  # section 2.5


@dataclass
class _Site:
    """What is known of one scheme, host and port."""

    rules: RobotParser | None = None
    trouble: str | None = None
    may_recover: bool = False
    expires: float = 0.0
    fetch: asyncio.Task[None] | None = None
    failing_since: float | None = None
    held_up: int = 0
    """Requests that have asked since the file was last read."""


class RobotsMiddleware(RobotsTxtMiddleware):
    """The stock one obeys the body of a 404, allows all after a 500, and ignores Crawl-delay."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._sites: dict[str, _Site] = {}
        self._agent = settings["ROBOTSTXT_USER_AGENT"]
        self._usual_agent = settings["USER_AGENT"] or "Ladon"
        self._pause = settings.getfloat("LADON_ROBOTS_RETRY_SECONDS")
        self._patience = settings.getfloat("LADON_OUTAGE_PATIENCE")
        self._longest_delay = policy_of(crawler).config.max_retry_after_seconds
        crawler.signals.connect(self._closed, signals.spider_closed)

    # The stock middleware reads its file in these two. This one has no use for them.
    process_response = process_exception = None  # type: ignore[assignment]

    def process_request(self, request: Request) -> Awaitable[None] | None:  # type: ignore[override]
        url = request.url
        if request.meta.get("dont_obey_robotstxt") or not url.startswith("http"):
            return None
        origin = f"{url.partition(':')[0]}://{host_of(url)}"
        if (site := self._sites.get(origin)) is None:
            site = self._sites[origin] = _Site()
        if site.trouble or site.expires < monotonic():
            return self._consult(site, origin, request)
        self._judge(site, origin, request)
        return None

    def _judge(self, site: _Site, origin: str, request: Request) -> None:
        url = request.url
        if site.trouble:
            raise Refused(RobotsBlockedError(f"{site.trouble}, so {url} may not be fetched"))
        if site.rules is None or site.rules.allowed(url, self._agent_of(request)):
            return
        if url != f"{origin}/robots.txt":
            self.crawler.stats.inc_value("robotstxt/forbidden")
            raise Refused(RobotsBlockedError(f"robots.txt disallows {url}"))

    def _agent_of(self, request: Request) -> Any:
        own = internals.header(request.headers, b"user-agent")
        return self._agent or (own[-1] if own else self._usual_agent)

    async def _consult(self, site: _Site, origin: str, request: Request) -> None:
        site.held_up += 1
        while True:
            if site.fetch is None and site.expires < monotonic():
                site.fetch = asyncio.create_task(self._read(site, origin, request))
            if site.fetch is not None:
                await asyncio.shield(site.fetch)
            if not self._is_worth_waiting(site):
                return self._judge(site, origin, request)
            await asyncio.sleep(max(site.expires - monotonic(), 0.01))

    def _is_worth_waiting(self, site: _Site) -> bool:
        """A host that is down at first contact gets the same patience as one that goes down."""
        if site.failing_since is None or not site.may_recover or site.held_up < EVIDENCE:
            return False
        return monotonic() - site.failing_since < self._patience

    async def _read(self, site: _Site, origin: str, cause: Request) -> None:
        url = f"{origin}/robots.txt"
        meta: dict[str, Any] = {
            key: cause.meta[key] for key in ("proxy", "download_handler") if key in cause.meta
        }
        meta |= {"dont_obey_robotstxt": True, "is_robotstxt_request": True, FOREIGN: True}
        request = Request(url, NO_CALLBACK, meta=meta, priority=self.DOWNLOAD_PRIORITY)
        self.crawler.stats.inc_value("robotstxt/request_count")
        keep: float = _KEEP_SECONDS
        try:
            response = await self.crawler.engine.download_async(request)
        except Exception as error:
            site.trouble = f"robots.txt is unreachable: {client_error(error, url)}"
            site.may_recover = isinstance(error, NETWORK_ERRORS)
        else:
            await self._learn(site, cause, response)
            if response.status == 429:  # says nothing about the rules
                keep = self._pause
        finally:
            site.fetch = None
        if site.trouble and site.may_recover:
            site.failing_since = site.failing_since or monotonic()
        else:
            site.failing_since, site.held_up = None, 0
        site.expires = monotonic() + (self._pause if site.trouble else keep)

    async def _learn(self, site: _Site, cause: Request, response: Response) -> None:
        stats, host = self.crawler.stats, host_of(cause.url)
        stats.inc_value("robotstxt/response_count")
        stats.inc_value(f"robotstxt/response_status_count/{response.status}")
        site.rules, site.trouble, site.may_recover = None, None, response.status >= 500
        if response.status >= 500:
            site.trouble = f"the robots.txt of {host} answered HTTP {response.status}"
        if not 200 <= response.status < 300:
            return
        parser = load_object(self.crawler.settings["ROBOTSTXT_PARSER"])
        site.rules = rules = build_from_crawler(parser, self.crawler, response.body[:_PARSED_BYTES])
        await self.crawler.signals.send_catch_log_async(
            signals.robots_parsed, robotparser=rules, request=cause, response=response
        )
        delay = rules.crawl_delay(self._agent_of(cause))
        if delay and delay > self._longest_delay:
            site.trouble = (
                f"the robots.txt of {host} asks for a Crawl-delay of {delay:g} s, over "
                f"max_retry_after_seconds ({self._longest_delay:g})"
            )
        elif delay and delay > 0:
            downloader = paced(self.crawler)
            downloader.robots_delays[host] = delay
            downloader.host(host).pause(delay)

    def _closed(self) -> None:
        for site in self._sites.values():
            if site.fetch is not None:
                site.fetch.cancel()
