"""The tabs of one browser, which starts when it is first needed and again after a crash."""

import asyncio
import logging
from collections.abc import Hashable

from ladon_scrapy.browser.chromium import Chromium
from ladon_scrapy.browser.tab import Tab, TabLostError
from ladon_scrapy.downloader.probes import origin_of

logger = logging.getLogger(__name__)

_PAGES_PER_TAB = 500
"""A tab's process keeps a little of every page."""
_OPEN_SECONDS = 60


class TabPool:
    """It does not limit how many tabs are taken at once. Its user does."""

    def __init__(self, program: str | None, locale: str | None) -> None:
        self._program = program
        self._locale = locale
        self._chromium: Chromium | None = None
        self._tabs: set[Tab] = set()
        """Those of that browser."""
        self._idle: list[Tab] = []

    async def take(self, audience: Hashable, url: str) -> Tab:
        """An idle tab, at best one that has this origin's scripts compiled, or else a new one."""
        while self._idle:
            tab = max(self._idle, key=lambda tab: origin_of(tab.last_url) == origin_of(url))
            self._idle.remove(tab)
            if tab.audience == audience and not tab.lost.done():
                return tab
            await self.discard(tab)
        try:
            return await self._open(audience)
        except TabLostError:  # the browser had died, and nothing had shown that yet
            return await self._open(audience)

    async def give_back(self, tab: Tab) -> None:
        """Take back a tab that has been cleared."""
        tab.pages_shown += 1
        if tab.pages_shown < _PAGES_PER_TAB and tab in self._tabs:
            self._idle.append(tab)
        else:
            await self.discard(tab)

    async def discard(self, tab: Tab) -> None:
        if tab in self._tabs:
            self._tabs.remove(tab)
            chromium = self._chromium
            if not await tab.close():
                await self._replace(chromium)

    async def close(self) -> None:
        chromium = self._chromium
        self._chromium = None
        for tab in self._tabs:
            tab.note_loss()
        self._tabs.clear()
        self._idle.clear()
        if chromium is not None:
            await chromium.close()

    async def _open(self, audience: Hashable) -> Tab:
        if self._chromium is None:
            self._chromium = Chromium(self._program)
        chromium = self._chromium
        browser = await chromium.started()
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                tab = await Tab.open(browser, self._locale)
        except Exception as error:
            await self._replace(chromium)
            raise TabLostError(f"no tab could be opened: {error}") from None
        tab.audience = audience
        if chromium is self._chromium:
            self._tabs.add(tab)
        return tab

    async def _replace(self, chromium: Chromium | None) -> None:
        """The next page starts another, unless some other page has seen to that."""
        if chromium is self._chromium:
            logger.warning("The browser has crashed or hung, and is being replaced")
            await self.close()
