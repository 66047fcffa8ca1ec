"""A source whose roots are the URLs in a site's sitemaps."""

import re
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import date
from urllib.parse import urljoin, urlsplit

from scrapy.exceptions import DecompressionError

from ladon.base.coroutines import finish_now
from ladon.base.dates import is_before, moment
from ladon.networking.protocols import AsyncHttpClientProtocol, SyncHttpClientProtocol
from ladon.networking.tracker import report_gap, report_listed_since
from ladon.networking.types import Result
from ladon.plugins.errors import ChildListUnavailableError
from ladon.plugins.models import Ref
from ladon_scrapy.http11.codings import decoded
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.parsing.links import web_url
from ladon_scrapy.sites.sitemap_formats import Sitemap, SitemapError, read_sitemap

# The sitemaps protocol allows 50,000 sitemaps in an index, and 50 MB in each.
MAX_SITEMAPS = 100_000
MAX_BYTES = 64 * 1024**2
_SITEMAP_LINE = re.compile(r"[\ufeff \t]*sitemap[ \t]*:([^#]*)", re.I)


class _Sitemaps:
    def __init__(
        self, *urls: str, matching: str = "", follow: str = "", since: date | str | None = None
    ) -> None:
        """Each URL is a site, its robots.txt, a sitemap, an index or a feed.

        ``matching`` is a regular expression for the pages to keep, and ``follow`` one for the
        sitemaps of an index to read. ``since`` leaves out both if their ``lastmod`` is earlier.
        """
        if not urls:
            raise ValueError("a sitemap source needs at least one URL")
        self._urls = [urljoin(url, "/robots.txt") if _is_site(url) else url for url in urls]
        self._matching, self._follow = re.compile(matching), re.compile(follow)
        try:
            self._since = None if since is None else moment(since)
        except TypeError, ValueError:
            message = f"since must be a date, a datetime or ISO text, got {since!r}"
            raise ValueError(message) from None

    async def _read(self, get: Callable[[str], Awaitable[Result[bytes]]]) -> list[Ref]:
        todo, seen = deque(self._urls), set()
        pages: dict[str, Ref] = {}
        failures: dict[str, str] = {}
        read_any = False
        while todo:
            if (url := todo.popleft()) in seen:
                continue
            seen.add(url)
            if len(seen) > MAX_SITEMAPS:
                raise ChildListUnavailableError(f"there are over {MAX_SITEMAPS:,} sitemaps")
            result = await get(url)
            try:
                if url.partition("?")[0].endswith("/robots.txt"):
                    todo += named_in_robots(url, result) or [urljoin(url, "/sitemap.xml")]
                    continue
                sitemap = sitemap_in(url, result)
            except SitemapError as error:
                failures[url] = unreadable(url, error)
                continue
            if sitemap.unreadable:
                failures[url] = partly_unreadable(url, sitemap)
            read_any |= not sitemap.is_index
            wanted = self._follow if sitemap.is_index else self._matching
            for entry in sitemap.entries:
                if not wanted.search(entry.url):
                    continue
                lastmod = entry.fields.get("lastmod")
                if self._since and lastmod and is_before(lastmod, self._since):
                    report_listed_since(self._since)
                elif sitemap.is_index:
                    todo.append(entry.url)
                elif entry.url not in pages:
                    pages[entry.url] = Ref(entry.url, entry.fields, version=entry.version)
        for url, message in failures.items():
            failure = ChildListUnavailableError(message)
            # Roots that were silently missing would look like a smaller site.
            if not (read_any and report_gap(url, failure)):
                raise failure
        return list(pages.values())


def _is_site(url: str) -> bool:
    parts = urlsplit(url)
    return not parts.path.strip("/") and not parts.query  # "/?feed=rss2" is a feed


def sitemap_in(url: str, result: Result[bytes]) -> Sitemap:
    """The answer to a GET of ``url``, as a sitemap. It is a ``SitemapError`` if it is none."""
    return read_sitemap(_body(result), result.meta.get("url", url))


def unreadable(url: str, error: SitemapError) -> str:
    return f"cannot read the sitemap {url}: {error}"


def partly_unreadable(url: str, sitemap: Sitemap) -> str:
    count, first = len(sitemap.unreadable), sitemap.unreadable[0]
    return f"cannot read {count} of the entries of {url}: {first}"


def named_in_robots(url: str, result: Result[bytes]) -> list[str]:
    """The sitemaps that the robots.txt at ``url`` names."""
    if result.ok and 400 <= result.meta.get("status_code", 200) < 500:
        return []
    lines = map(_SITEMAP_LINE.match, _body(result).decode(errors="replace").splitlines())
    names = (line[1].strip() for line in lines if line)
    return [web_url(result.meta.get("url", url), name) or name for name in names if name]


def _body(result: Result[bytes]) -> bytes:
    if (body := result.value) is None:
        raise SitemapError(result.error)
    if (status := result.meta.get("status_code", 200)) >= 400:
        raise SitemapError(f"HTTP {status}")
    try:
        return b"".join(decoded([body], ["gzip"] if body[:2] == b"\x1f\x8b" else [], MAX_BYTES))
    except DecompressionError as error:
        raise SitemapError(error) from None
    except Refused:
        raise SitemapError(f"it is over {MAX_BYTES // 1024**2} MiB") from None


class SitemapSource(_Sitemaps):
    """Each root is a ``Ref`` with ``lastmod`` as its version, and the entry's fields in ``raw``."""

    def discover(self, client: SyncHttpClientProtocol) -> list[Ref]:
        async def get(url: str) -> Result[bytes]:
            return client.get(url)

        return finish_now(self._read(get))


class AsyncSitemapSource(_Sitemaps):
    """The same, for an async plugin."""

    async def discover(self, client: AsyncHttpClientProtocol) -> list[Ref]:
        return await self._read(client.get)
