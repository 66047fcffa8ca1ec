"""A tab that shows one page after another.

It speaks the DevTools protocol through Playwright. Playwright's own routing would turn the
browser's cache off, so that each page compiled its scripts anew, and would not show redirects.
"""

import asyncio
import json
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from typing import Any, Protocol

from playwright.async_api import Browser, BrowserContext, CDPSession, Error

Event = dict[str, Any]

_CLOSE_SECONDS = 5
_STORAGE = "cookies,local_storage,indexeddb,cache_storage,file_systems"
_PAGE_LEFT = ("context was destroyed", "navigated or closed", "Cannot find context", "collected")


class Listener(Protocol):
    """Hears of the requests of the page that a tab shows."""

    def paused(self, event: Event) -> None: ...

    def announced(self, event: Event) -> None: ...

    def ended(self, event: Event) -> None: ...

    def opened_socket(self, event: Event) -> None: ...


class TabLostError(Exception):
    """The tab or the whole browser has crashed."""


class PageLeftError(Exception):
    """The page went to another document during a step."""


class StepError(Exception):
    """A step threw, because the page has changed what it relies on."""


@cache
def _page_script() -> str:
    return files(__package__).joinpath("page.js").read_text("utf-8")


class Tab:
    """It has a browser context to itself, so that no other page shares its cookies or storage."""

    def __init__(self, context: BrowserContext, session: CDPSession, frame: str) -> None:
        self._context = context
        self._session = session
        self._refusals: set[asyncio.Task[None]] = set()
        self.main_frame = frame
        self.listener: Listener | None = None
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.pages_shown = 0
        self.last_url = ""
        self.audience: Hashable = None
        """Whose scripts its memory cache may hold."""
        session.on("Fetch.requestPaused", self._paused)
        session.on("Network.requestWillBeSent", partial(self._tell, "announced"))
        session.on("Network.loadingFinished", partial(self._tell, "ended"))
        session.on("Network.loadingFailed", partial(self._tell, "ended"))
        session.on("Network.webSocketCreated", partial(self._tell, "opened_socket"))

    @classmethod
    async def open(cls, browser: Browser, locale: str | None) -> Tab:
        context = await browser.new_context(
            service_workers="block", accept_downloads=False, locale=locale
        )
        await context.add_init_script(_page_script())
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        tree = await session.send("Page.getFrameTree")
        await session.send("Fetch.enable")
        await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        tab = cls(context, session, tree["frameTree"]["frame"]["id"])
        page.on("crash", tab.note_loss)
        page.on("close", tab.note_loss)
        page.on("popup", _close_quietly)
        return tab

    async def close(self) -> bool:
        """End it, even in the middle of an endless script. False if the browser does not answer."""
        self.listener = None
        try:
            await asyncio.wait_for(self._context.close(), _CLOSE_SECONDS)
        except Exception:
            return False
        return True

    async def send(self, method: str, **parameters: Any) -> Event:
        try:
            return await self._session.send(method, parameters)
        except Exception as error:  # a driver that has died raises the base class
            if any(sign in str(error) for sign in _PAGE_LEFT):
                raise PageLeftError from None
            raise TabLostError(str(error)) from None

    async def answer(self, method: str, **parameters: Any) -> None:
        """Answer a paused request, which the page may have given up meanwhile."""
        with suppress(TabLostError, PageLeftError):
            await self.send(method, **parameters)

    async def refuse(self, event: Event) -> None:
        """With any other reason, a frame would load an error page."""
        await self.answer("Fetch.failRequest", requestId=event["requestId"], errorReason="Aborted")

    async def step(self, name: str, *arguments: object) -> Any:
        """Call a function of ``page.js``."""
        expression = f"__ladon.{name}(...{json.dumps(arguments)})"
        reply = await self.send(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            raise StepError(reply["result"].get("description", "").partition("\n")[0])
        return reply["result"].get("value")

    async def clear(self, origins: set[str]) -> None:
        """End the page and remove what it stored, so that no page depends on an earlier one."""
        self.listener = None
        await self.step("end")
        await self.send("Page.resetNavigationHistory")
        for origin in origins:
            await self.send("Storage.clearDataForOrigin", origin=origin, storageTypes=_STORAGE)

    def _paused(self, event: Event) -> None:
        if self.listener is not None:
            self.listener.paused(event)
            return
        refusal = asyncio.create_task(self.refuse(event))
        self._refusals.add(refusal)
        refusal.add_done_callback(self._refusals.discard)

    def _tell(self, method: str, event: Event) -> None:
        if self.listener is not None:
            getattr(self.listener, method)(event)

    def note_loss(self, _: object = None) -> None:
        if not self.lost.done():
            self.lost.set_result(None)


async def _close_quietly(popup: Any) -> None:
    with suppress(Error):
        await popup.close()
