"""A plugin that crawls a site by its links, and makes a record of each HTML page."""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ladon.networking.errors import HttpClientError, RobotsBlockedError
from ladon.networking.protocols import SyncHttpClientProtocol
from ladon.networking.types import Result
from ladon.plugins.errors import ChildListUnavailableError
from ladon.plugins.models import Expansion, Ref
from ladon_scrapy.downloader.pending import LOWER_MAXSIZE
from ladon_scrapy.parsing.links import web_url
from ladon_scrapy.parsing.markup import may_be_html
from ladon_scrapy.parsing.page import Page
from ladon_scrapy.parsing.schema import FieldSpec, schema_of

logger = logging.getLogger(__name__)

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
_FILE_NAME = re.compile(r"[^/]*\.[a-z][a-z0-9]{1,4}\Z", re.I)
_REDIRECTS = (301, 302, 303, 307, 308)
_NOTHING: Expansion = Expansion(None, ())


class SitePlugin:
    """Each HTML page on the host of ``url`` and under its path, once.

    A record has the page's ``url`` and ``fields``, which are those of ``Page.extract``. A link is
    followed if it matches no regular expression in ``deny``, and one in ``allow`` if that has any.
    """

    name = "site"
    concurrent = True

    def __init__(
        self,
        url: str,
        fields: Mapping[str, FieldSpec] | None = None,
        allow: str | Iterable[str] = (),
        deny: str | Iterable[str] = (),
    ) -> None:
        self.source, self.expanders = self, [self]
        self._url = web_url("", url)
        if not self._url:
            raise ValueError(f"url must be like https://example.com/docs/, got {url!r}")
        if "@" in urlsplit(self._url).netloc:
            raise ValueError("url must not hold a password; set the client's auth instead")
        self._fields = dict(fields or {})
        if "url" in self._fields:
            raise ValueError("no field may be called 'url', which holds each page's own URL")
        schema_of(self._fields)  # refuses a bad selector before any request
        self._allow, self._deny = _patterns("allow", allow), _patterns("deny", deny)
        self._ref_to = lru_cache(maxsize=16_384)(self._make_ref)

    def discover(self, client: SyncHttpClientProtocol) -> list[Ref]:
        """The start page. If it redirects, as to ``www.`` or ``/en/``, the site is where it leads.

        Every ref carries the site's folder, so a resumed job or a worker keeps to the same one.
        """
        result: Result[Any] = client.head(self._url)
        if not _succeeded(result):  # some servers refuse HEAD
            result = client.get(self._url)
        start = web_url("", Page(result, unavailable=ChildListUnavailableError).url)
        if not may_be_html(content_type := _content_type(result)):
            raise ChildListUnavailableError(f"{start} is not an HTML page but {content_type}")
        folder = web_url(start, urlsplit(_folder_of(self._url)).path)
        return [Ref(start, {"under": folder if start.startswith(folder) else _folder_of(start)})]

    def expand(self, ref: Ref, client: SyncHttpClientProtocol) -> Expansion:
        folder = str(ref.raw.get("under") or _folder_of(self._url))
        result = _fetch(ref.url, client)
        if result is not None and _location(result):
            if (target := self._redirect_target(result, folder, client)) is None:
                return _NOTHING
            # The crawl follows each URL once, so a page with two URLs gives one record.
            if (moved := self._ref_to(folder, target)) is not None and moved.url != ref.url:
                return Expansion(None, (), follow=[moved])
            result = client.get(target)  # it led back here, as after setting a cookie
        if result is None or _is_disallowed(result):
            return _NOTHING
        page = Page(result, unavailable=ChildListUnavailableError)
        if not page.is_html:
            return _NOTHING
        values, links = page.extract_with_links("a, area", **self._fields)
        follow = [found for link in links if (found := self._ref_to(folder, link)) is not None]
        return Expansion(None, (), follow=follow, records=[{"url": ref.url, **values}])

    def _make_ref(self, folder: str, url: str) -> Ref | None:
        """None for a URL that is not to be followed."""
        if folder.startswith("https:") and url.startswith("http:"):
            url = "https" + url[4:]  # or one old link would start a second crawl of the site
        is_inside = url.partition(":")[2].startswith(folder.partition(":")[2])
        is_allowed = not self._allow or any(pattern.search(url) for pattern in self._allow)
        if is_inside and is_allowed and not any(pattern.search(url) for pattern in self._deny):
            return Ref(url, {"under": folder})
        return None

    def _redirect_target(
        self, result: Result[Any], folder: str, client: SyncHttpClientProtocol
    ) -> str | None:
        """Where a redirect ends, or None if it leads to a URL that is not to be followed."""
        source = result.meta["url"]
        for _ in range(MAX_REDIRECTS):
            target = web_url(result.meta["url"], _location(result))
            if not target:
                raise ChildListUnavailableError(f"{source} redirects to no valid http or https URL")
            if self._ref_to(folder, target) is None:
                logger.info("Skipped %s, which redirects out of the crawl", source)
                return None
            if not _location(result := client.head(target, allow_redirects=False)):
                return target
        raise ChildListUnavailableError(f"a redirect loop: over {MAX_REDIRECTS} from {source}")


def _fetch(url: str, client: SyncHttpClientProtocol) -> Result[bytes] | None:
    """The response, with no redirect followed, or None if its headers say that it is no page."""
    result = None
    if not _LIKELY_FILE.search(url[-6:]):
        result = client.get(url, allow_redirects=False, meta=_LIMITED)
        if type(result.error) is not HttpClientError:  # the class of a body over its limit
            return result
    head = client.head(url, allow_redirects=False)
    if not _succeeded(head) or _location(head):
        return result or client.get(url, allow_redirects=False, meta=_LIMITED)
    return client.get(url, allow_redirects=False) if may_be_html(_content_type(head)) else None


def _succeeded(result: Result[Any]) -> bool:
    return result.ok and result.meta["status_code"] < 400


def _content_type(result: Result[Any]) -> str:
    return str(result.meta["headers"].get("Content-Type", ""))


def _location(result: Result[Any]) -> str:
    """Headers are read as Latin-1, but a browser sends a Location's bytes on as they are."""
    if not result.ok or result.meta["status_code"] not in _REDIRECTS:
        return ""
    location = result.meta["headers"].get("Location", "")
    return re.sub("[\x80-\xff]", lambda byte: f"%{ord(byte[0]):02X}", location)


def _is_disallowed(result: Result[Any]) -> bool:
    return isinstance(result.error, RobotsBlockedError) and result.error.is_disallowed


def _folder_of(url: str) -> str:
    """``/docs/`` for ``/docs/index.html``, and for ``/docs`` too."""
    return _FILE_NAME.sub("", url.partition("?")[0]).removesuffix("/") + "/"


def _patterns(name: str, given: str | Iterable[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(text) for text in ([given] if isinstance(given, str) else given or ())]
    except re.error as error:
        raise ValueError(f"{name}: {error.pattern!r} is no regular expression: {error}") from None
