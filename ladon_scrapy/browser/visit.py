"""One page in one tab: load it, do what the call asks, and read it."""

import asyncio
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

from ladon.base.errors import UsageError
from ladon.networking.calls import Call
from ladon.networking.errors import RenderError
from ladon.networking.render import Render
from ladon.networking.types import Result
from ladon_scrapy.browser.calls import PageCalls
from ladon_scrapy.browser.cookies import PageCookies
from ladon_scrapy.browser.deadline import Deadline
from ladon_scrapy.browser.tab import PageLeftError, StepError, Tab, TabLostError
from ladon_scrapy.browser.traffic import Network, Traffic
from ladon_scrapy.downloader.probes import origin_of
from ladon_scrapy.downloader.shells import is_script_shell

_EMPTY_SECONDS = 3.0
"""For a page that is still empty to fill, from work that cannot be seen, such as a worker's."""
_GROWTH_SECONDS = 0.5
"""For a scroll or a click to add something. Some pages look for a scroll only now and then."""
_NO_LIMIT = 2**53


@dataclass(frozen=True)
class RenderedPage:
    url: str
    html: bytes
    document: Result[Any]
    """The response that it was made from."""
    responses: list[Result[Any]]


class _Reading(NamedTuple):
    """What ``page.js`` has read."""

    html: bytes
    url: str
    script_error: str
    cookies_written: list[str]


class Visit:
    def __init__(
        self,
        tab: Tab,
        network: Network,
        call: Call,
        document: Result[Any],
        render: Render,
        cookies: PageCookies,
        timeout: float,
    ) -> None:
        self._tab = tab
        self._render = render
        self._cookies = cookies
        self._most_bytes = network.most_bytes or _NO_LIMIT
        self._url = document.meta["url"]
        _, mark, fragment = str(call.url).strip().partition("#")
        self._fragment = mark + fragment
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._deadline = Deadline(timeout, self._expire)
        self._is_unmatched = render.wait_for is not None
        calls = PageCalls(call, self._url, cookies)
        self._traffic = Traffic(
            tab, network, calls, document, render.skip_requests, self._deadline, self._fail
        )

    @property
    def origins(self) -> set[str]:
        """Those of the documents that the tab has shown."""
        return set(map(origin_of, self._traffic.document_urls))

    async def run(self) -> RenderedPage:
        """Raises whichever comes first of a failed request, a crash and the end of its time."""
        steps = asyncio.create_task(self._take_steps())
        self._deadline.restart()
        try:
            endings: list[asyncio.Future[Any]] = [steps, self._failure, self._tab.lost]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._tab.listener = None
            self._deadline.cancel()
            self._traffic.close()
            steps.cancel()
            await asyncio.gather(steps, return_exceptions=True)
        if self._failure.done():
            raise self._failure.result()
        if steps.cancelled():
            raise TabLostError("the tab crashed")
        return steps.result()

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    def _expire(self) -> None:
        what = "it did not settle"
        if self._is_unmatched:
            what = f"nothing matched {self._render.wait_for!r}"
        self._fail(RenderError(f"{what} within {self._deadline.seconds:g} s"))

    async def _take_steps(self) -> RenderedPage:
        render = self._render
        await self._open()
        for name in ("wait_for", "click"):
            css = getattr(render, name)
            if css is not None and not await self._step("isSelector", css):
                raise UsageError(f"{name}: {css!r} is no CSS selector that a browser knows")
        if render.wait_for is not None:  # it may name what only the click brings
            await self._wait_for(", ".join(filter(None, (render.wait_for, render.click))))
        await self._settle()
        page = await self._read() if render.wait_for else await self._read_when_filled()
        if render.scroll or render.click:
            await self._load_more()
            if render.wait_for is not None and render.click is not None:
                await self._wait_for(render.wait_for)
                await self._settle()
            page = await self._read()
        return self._checked(page)

    async def _open(self) -> None:
        tab = self._tab
        # Otherwise the browser would only move within the last page, or this page would be
        # loading while another origin's workers still ran.
        is_same_document = self._fragment and tab.last_url == self._url
        if tab.last_url and (is_same_document or origin_of(tab.last_url) != origin_of(self._url)):
            await tab.send("Page.navigate", url="about:blank")
        tab.listener = self._traffic
        reply = await tab.send("Page.navigate", url=self._url + self._fragment)
        if reply.get("errorText"):
            raise RenderError(f"the browser would not show it: {reply['errorText']}")

    async def _step(self, name: str, *arguments: object) -> Any:
        """Take a step, again in the next document if the page moves on meanwhile."""
        while True:
            try:
                return await self._tab.step(name, *arguments)
            except PageLeftError:
                await self._traffic.settled()
            except StepError as error:
                raise RenderError(f"its scripts keep it from being read: {error}") from None

    async def _settle(self) -> None:
        """Wait until the page has been quiet, and has asked for nothing meanwhile."""
        await self._step("loaded")
        while True:
            await self._traffic.settled()
            activity = self._traffic.activity
            await self._step("quiet")
            if self._traffic.activity == activity:
                return

    async def _wait_for(self, css: str) -> None:
        self._is_unmatched = True
        await self._step("matched", css)
        self._is_unmatched = False

    async def _load_more(self) -> None:
        """Click and scroll, for as long as that adds to the page."""
        render = self._render
        for _ in range(max(render.scroll, 1)):
            self._deadline.restart()
            self._traffic.begin_step()
            await self._step("mark")
            if render.click is not None:
                await self._step("click", render.click)
            if render.scroll:
                await self._step("scroll")
            await self._settle()
            if await self._step("grown", 0):
                continue
            activity = self._traffic.activity
            has_grown = await self._step("grown", 1000 * _GROWTH_SECONDS)
            if has_grown or self._traffic.activity != activity:
                await self._settle()
            if not await self._step("grown", 0):
                return

    async def _read(self) -> _Reading:
        """A page can change what any step returns, so this is checked as input is."""
        texts = await self._step("read", self._most_bytes)
        if texts is None:
            raise RenderError(f"it grew to over DOWNLOAD_MAXSIZE ({self._most_bytes:,})")
        if not all(isinstance(text, str) for text in texts):
            raise RenderError("its scripts keep it from being read")
        html, url, script_error, cookies = texts
        if not url.startswith(("http://", "https://")):
            raise RenderError(f"it went on to {url[:200]}")
        return _Reading(html.encode(errors="replace"), url, script_error, cookies.split("\n"))

    async def _read_when_filled(self) -> _Reading:
        give_up_at = monotonic() + min(_EMPTY_SECONDS, self._deadline.seconds / 2)
        page = await self._read()
        while is_script_shell(page.html) and monotonic() < give_up_at:
            await self._step("mark")
            await self._step("grown", 1000 * (give_up_at - monotonic()))
            await self._settle()
            page = await self._read()
        return page

    def _checked(self, page: _Reading) -> RenderedPage:
        traffic = self._traffic
        # Many sites ask who is logged in, and go on without a user.
        if traffic.refused_login and not (traffic.has_own_data or self._render.wait_for):
            raise RenderError(f"its request for {traffic.refused_login} failed: HTTP 401")
        causes = list(traffic.mishaps)
        if page.script_error:
            causes.append(f"a script failed: {page.script_error}")
        if causes and not self._render.wait_for and is_script_shell(page.html):
            raise RenderError(f"it stayed empty: {'; '.join(causes[:3])[:1000]}")
        if not self._render.wait_for:  # which is the user's own test of a whole page
            traffic.check_other_sites(page.script_error)
            traffic.warn_of_other_sites()
        self._cookies.keep(traffic.document_urls[-1], page.cookies_written)
        self._tab.last_url = page.url.partition("#")[0]
        return RenderedPage(page.url, page.html, traffic.document, traffic.responses)
