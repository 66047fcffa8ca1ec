"""Gets one page of a site: no large file is downloaded, and no redirect is followed blindly."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ladon.networking.errors import (
    BlockedError,
    CircuitOpenError,
    HostDownError,
    HttpClientError,
    RequestTimeoutError,
    RobotsBlockedError,
    TransientNetworkError,
)
from ladon.networking.types import Result
from ladon.plugins.errors import ChildListUnavailableError
from ladon_scrapy.downloader.pending import FOREIGN, LOWER_MAXSIZE
from ladon_scrapy.parsing.links import resolve
from ladon_scrapy.parsing.markup import may_be_html
from ladon_scrapy.parsing.page import Page
from ladon_scrapy.sites.scope import Scope

MAX_REDIRECTS = 20
# A body that is larger than this is fetched only once a HEAD request has shown it to be HTML.
MAX_UNCHECKED_BYTES = 8 * 1024**2
_LIMITED = {LOWER_MAXSIZE: MAX_UNCHECKED_BYTES}
# Links like these get the HEAD request first. A suffix proves nothing: /wiki/File:a.png is a page.
_LIKELY_FILE = re.compile(
    r"\.(?:7z|avi|bz2|csv|deb|dmg|docx?|epub|exe|gif|t?gz|iso|jpe?g|mkv|mov|mp[34]|msi|pdf|png"
    r"|pptx?|rar|rpm|svg|tar|wav|web[mp]|whl|xlsx?|xz|zip)\Z",
    re.I,
)
_PASSING_ERRORS = (BlockedError, CircuitOpenError, RequestTimeoutError, TransientNetworkError)
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True, slots=True)
class Answer:
    """What a URL led to."""

    url: str
    """Where its redirects ended, as the crawl spells it."""
    result: Result[Any]
    """The last response. It has a body only if ``url`` is the one that was asked for."""

    @property
    def is_dead(self) -> bool:
        return status_of(self.result) in (404, 410)

    @property
    def is_disallowed(self) -> bool:
        return is_disallowed(self.result)

    @property
    def host_is_down(self) -> bool:
        return type(self.result.error) is HostDownError

    @property
    def is_inconclusive(self) -> bool:
        """Whether the request failed for a reason that says nothing about the page."""
        return isinstance(self.result.error, _PASSING_ERRORS)

    @property
    def content_type(self) -> str:
        return _content_type(self.result)

    def check(self) -> None:
        """Raise if the request failed."""
        if not _succeeded(self.result):
            Page(self.result, unavailable=ChildListUnavailableError)

    def page(self) -> Page | None:
        """``None`` for a file."""
        self.check()
        if not isinstance(self.result.value, bytes):
            return None
        page = Page(self.result, unavailable=ChildListUnavailableError)
        return page if page.is_html else None


Admit = Callable[[str], tuple[str, object]]
"""Gives a URL's spelling in the crawl, and anything but ``None`` if it is not to be fetched."""


class Fetcher:
    """Takes a sync or an async client. With a sync one, its coroutines never have to wait."""

    def __init__(self, client: Any, home: Scope | None) -> None:
        """Only the hosts of ``home`` get the client's credentials."""
        self._client = client
        self._home = home

    async def visit(self, url: str, admit: Admit) -> Answer:
        """The page at ``url``, or where that has moved to.

        A chain of redirects is walked to its end, since it may come back to the page after it has
        set a cookie. Another page at the end is only looked at: it has a call of its own.
        """
        result = await self._page_or_head(url)
        place = url
        for _ in range(MAX_REDIRECTS):
            target = _redirect_target(result)
            if target is None:
                return Answer(_after_scripts(place, result, admit), result)
            place, refusal = admit(target)
            if refusal is not None:
                return Answer(place, result)
            if place == url:
                result = await self._page_or_head(target)
                continue
            result = await self._head(target)
            if not _succeeded(result) and not is_disallowed(result):  # some servers refuse HEAD
                result = await self._get_page(target, _LIMITED)
        raise ChildListUnavailableError(f"a redirect loop: over {MAX_REDIRECTS} from {url}")

    async def get_file(self, url: str) -> Result[bytes]:
        """robots.txt or a sitemap."""
        return await _settled(self._client.get(url, render=False, meta=self._meta(url, None)))

    async def _page_or_head(self, url: str) -> Result[Any]:
        """The response, or only its head if that says that it is no page."""
        result = None
        if not _LIKELY_FILE.search(url[-6:]):
            result = await self._get_page(url, _LIMITED)
            if type(result.error) is not HttpClientError:  # the class of a body over its limit
                return result
        head = await self._head(url)
        if not _succeeded(head) or status_of(head) in _REDIRECTS:
            return result or await self._get_page(url, _LIMITED)
        return await self._get_page(url, None) if may_be_html(_content_type(head)) else head

    async def _get_page(self, url: str, meta: dict[str, int] | None) -> Result[Any]:
        sent = self._client.get(
            url, allow_redirects=False, meta=self._meta(url, meta), render="auto"
        )
        return await _settled(sent)

    async def _head(self, url: str) -> Result[Any]:
        sent = self._client.head(url, allow_redirects=False, meta=self._meta(url, None))
        return await _settled(sent)

    def _meta(self, url: str, meta: dict[str, int] | None) -> dict[str, int] | None:
        is_at_home = self._home is not None and self._home.is_on_site(url)
        return meta if is_at_home else {**(meta or {}), FOREIGN: True}


async def _settled(sent: Any) -> Result[Any]:
    result: Result[Any] = await sent if inspect.iscoroutine(sent) else sent
    return result


def status_of(result: Result[Any]) -> int | None:
    return int(result.meta["status_code"]) if result.ok else None


def is_disallowed(result: Result[Any]) -> bool:
    return isinstance(result.error, RobotsBlockedError) and result.error.is_disallowed


def _succeeded(result: Result[Any]) -> bool:
    return result.ok and result.meta["status_code"] < 400


def _content_type(result: Result[Any]) -> str:
    return str(result.meta["headers"].get("Content-Type", ""))


def _redirect_target(result: Result[Any]) -> str | None:
    if status_of(result) not in _REDIRECTS:
        return None
    source, location = result.meta["url"], result.meta["headers"].get("Location")
    if not location:
        return None
    # Headers are read as Latin-1, but a browser sends a Location's bytes on as they are.
    location = re.sub("[\x80-\xff]", lambda byte: f"%{ord(byte[0]):02X}", location)
    try:
        target = resolve(source, location)
    except ValueError:
        target = ""
    if not target.startswith(("http://", "https://")):
        raise ChildListUnavailableError(f"{source} redirects to no valid http or https URL")
    return target


def _after_scripts(url: str, result: Result[Any], admit: Admit) -> str:
    """A script can move a rendered page on. One that only adds to the query has not."""
    if "responses" not in result.meta:  # it was not rendered
        return url
    final = admit(result.meta["url"])[0]
    return url if final.partition("?")[0] == url.partition("?")[0] else final
