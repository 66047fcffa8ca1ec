"""Turns a fetched document into the result of a rendered call."""

import asyncio
from collections.abc import Hashable
from time import monotonic
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse

from ladon.base.errors import UsageError
from ladon.base.text import redact
from ladon.networking.calls import Call
from ladon.networking.errors import BlockedError, HttpClientError, RenderError
from ladon.networking.render import Render
from ladon.networking.types import ResponseHeaders, Result
from ladon.networking.urls import route_of
from ladon_scrapy.browser.cookies import PageCookies
from ladon_scrapy.browser.other_sites import OtherSites
from ladon_scrapy.browser.pool import TabPool
from ladon_scrapy.browser.static_files import StaticFiles
from ladon_scrapy.browser.tab import PageLeftError, StepError, Tab, TabLostError
from ladon_scrapy.browser.traffic import ErrorPageReached, Fetch, Network
from ladon_scrapy.browser.visit import RenderedPage, Visit
from ladon_scrapy.downloader.blocks import BlockDetector
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.downloader.rendering import failed

_CLEAR_SECONDS = 5
# These are true only of the document. With its validators, an update would take a page whose data
# has changed for an unchanged one.
_OF_THE_DOCUMENT = frozenset(
    {"content-encoding", "content-length", "content-type", "etag", "last-modified"}
)


class Renderer:
    """A client's browser. ``fetch`` makes the requests of its pages."""

    def __init__(self, crawler: Crawler, fetch: Fetch) -> None:
        settings = crawler.settings
        tabs = settings.getint("LADON_BROWSER_TABS")
        if tabs < 1:
            raise UsageError(f"LADON_BROWSER_TABS must be 1 or more, got {tabs}")
        self._crawler = crawler
        self._policy = policy_of(crawler)
        self._blocks = BlockDetector(self._policy.config.blocked_if)
        self._turns = asyncio.Semaphore(tabs)
        self._pool = TabPool(settings["LADON_BROWSER"], self._language())
        most_bytes = settings.getint("DOWNLOAD_MAXSIZE")
        self._network = Network(fetch, StaticFiles(), OtherSites(), most_bytes)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._uses_cookies = settings.getbool("COOKIES_ENABLED")
        self._visits: set[asyncio.Task[RenderedPage]] = set()
        crawler.signals.connect(self._close, signals.spider_closed)

    async def render(self, call: Call, document: Result[Any], render: Render) -> Result[Any]:
        started = monotonic()
        visit = asyncio.create_task(self._visit_in_turn(call, document, render))
        self._visits.add(visit)
        visit.add_done_callback(self._visits.discard)
        try:
            page = await visit
            self._refuse_block_page(page)
            result = _result_of(call, page)
            self._crawler.stats.inc_value("ladon/rendered")
        except ErrorPageReached as reached:
            reached.result.meta.update(call.with_context({}))
            result = reached.result
        except RenderError as error:
            url = document.meta["url"] + route_of(str(call.url))
            error.args = (f"{url} could not be rendered: {error}",)
            result = failed(document, error)
        except HttpClientError as error:
            result = failed(document, error)
        result.meta["elapsed_s"] = document.meta["elapsed_s"] + monotonic() - started
        return result

    def cancel(self) -> None:
        """End the calls under way."""
        for visit in self._visits:
            visit.cancel()

    async def _close(self) -> None:
        self.cancel()
        await self._pool.close()
        await asyncio.gather(*self._visits, return_exceptions=True)

    async def _visit_in_turn(
        self, call: Call, document: Result[Any], render: Render
    ) -> RenderedPage:
        async with self._turns:
            try:
                return await self._visit(call, document, render)
            except TabLostError:
                pass  # another page may have brought the browser down
            try:
                return await self._visit(call, document, render)
            except TabLostError as error:
                raise RenderError(f"the browser crashed on it twice: {error}") from None

    async def _visit(self, call: Call, document: Result[Any], render: Render) -> RenderedPage:
        meta = call.meta or {}
        has_jar = self._uses_cookies and meta.get("cookiejar") is None
        has_jar = has_jar and not meta.get("dont_merge_cookies")
        cookies = PageCookies(self._policy.cookies if has_jar else None)
        tab = await self._pool.take(_audience(call), document.meta["url"])
        is_clear = False
        try:
            timeout = call.timeout or self._timeout
            visit = Visit(tab, self._network, call, document, render, cookies, timeout)
            page = await visit.run()
            is_clear = await _cleared(tab, visit.origins)
            return page
        finally:
            await (self._pool.give_back(tab) if is_clear else self._pool.discard(tab))

    def _refuse_block_page(self, page: RenderedPage) -> None:
        """The document was no block page, but its scripts may have drawn one."""
        blocker = self._blocks.blocker(HtmlResponse(page.url, body=page.html, encoding="utf-8"))
        if blocker is not None:
            raise BlockedError(blocker, page.document.meta["status_code"])

    def _language(self) -> str | None:
        """The first that the client asks for. Scripts choose theirs by ``navigator.language``."""
        project = self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        given = {**project, **self._policy.config.default_headers}
        headers = {str(name).lower(): value for name, value in given.items()}
        first = str(headers.get("accept-language") or "").split(",")[0].split(";")[0].strip()
        return first if first.replace("-", "").isalnum() else None


def _audience(call: Call) -> Hashable:
    """Calls that may share scripts: those of one run of the library, with one cookie jar."""
    return call.first_contact, (call.meta or {}).get("cookiejar")


async def _cleared(tab: Tab, origins: set[str]) -> bool:
    try:
        await asyncio.wait_for(tab.clear(origins), _CLEAR_SECONDS)
    except TimeoutError, TabLostError, PageLeftError, StepError:
        return False
    return True


def _result_of(call: Call, page: RenderedPage) -> Result[bytes]:
    given = page.document.meta["headers"]
    is_xhtml = "xhtml" in given.get("Content-Type", "").lower()
    media_type = b"application/xhtml+xml" if is_xhtml else b"text/html"
    headers = {b"Content-Type": [media_type + b"; charset=utf-8"]}
    for name, value in given.lines():
        if name.lower() not in _OF_THE_DOCUMENT:
            headers.setdefault(name.encode("latin-1"), []).append(value.encode("latin-1"))
    facts = {
        "method": "GET",
        "url": redact(page.url.partition("#")[0] + route_of(page.url)),
        "headers": ResponseHeaders(headers),
        "responses": page.responses,
    }
    return Result(page.html, None, call.with_context(page.document.meta | facts))
