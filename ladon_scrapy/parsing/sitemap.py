"""A source whose roots are the URLs in a site's sitemaps."""

import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

from lxml.etree import XMLSyntaxError
from scrapy.exceptions import DecompressionError

from ladon.base.coroutines import finish_now
from ladon.networking.protocols import AsyncHttpClientProtocol, SyncHttpClientProtocol
from ladon.networking.types import Result
from ladon.plugins.errors import ChildListUnavailableError
from ladon.plugins.models import Ref
from ladon_scrapy.compat.internals import Sitemap, sitemap_urls_from_robots
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.middlewares.decompress import decoded

# The sitemaps protocol allows 50,000 sitemaps in an index, and 50 MB in each.
MOST_SITEMAPS = 100_000
MOST_BYTES = 64 * 1024**2
_BLANKS = b"\xef\xbb\xbf \t\r\n"


class _Sitemaps:
    def __init__(self, *urls: str, matching: str = "", follow: str = "") -> None:
        """Each URL is a site, its robots.txt, a sitemap or an index.

        ``matching`` is a regular expression for the pages to keep, and ``follow`` one for the
        sitemaps of an index to read.
        """
        if not urls:
            raise ValueError("a sitemap source needs at least one URL")
        self._urls = [
            url if urlsplit(url).path.strip("/") else urljoin(url, "/robots.txt") for url in urls
        ]
        self._matching, self._follow = re.compile(matching), re.compile(follow)

    async def _read(self, get: Callable[[str], Awaitable[Result[bytes]]]) -> list[Ref]:
        todo, seen = deque(self._urls), set()
        pages: dict[str, Ref] = {}
        while todo:
            if (url := todo.popleft()) in seen:
                continue
            seen.add(url)
            if len(seen) > MOST_SITEMAPS:
                raise ChildListUnavailableError(f"there are over {MOST_SITEMAPS:,} sitemaps")
            result = await get(url)
            if urlsplit(url).path == "/robots.txt":
                todo += _named_in_robots(url, result)
                continue
            for is_index, entry in _entries(url, _body(url, result)):
                location = urljoin(result.meta.get("url", url), entry.pop("loc"))
                if is_index and self._follow.search(location):
                    todo.append(location)
                elif not is_index and self._matching.search(location):
                    pages.setdefault(location, Ref(location, entry))
        return list(pages.values())


def _named_in_robots(url: str, result: Result[bytes]) -> list[str]:
    absent = result.ok and 400 <= result.meta.get("status_code", 200) < 500
    named = [] if absent else list(sitemap_urls_from_robots(_body(url, result), url))
    return named or [urljoin(url, "/sitemap.xml")]


def _body(url: str, result: Result[bytes]) -> bytes:
    """Roots that were silently missing would look like a smaller site, so any failure is raised."""
    if result.value is None:
        raise ChildListUnavailableError(f"cannot read the sitemap {url}: {result.error}")
    if (status := result.meta.get("status_code", 200)) >= 400:
        raise ChildListUnavailableError(f"cannot read the sitemap {url}: HTTP {status}")
    body = result.value
    try:
        body = b"".join(decoded([body], ["gzip"], MOST_BYTES)) if body[:2] == b"\x1f\x8b" else body
    except (DecompressionError, Refused) as error:
        raise ChildListUnavailableError(f"cannot read the sitemap {url}: {error}") from None
    return body.lstrip(_BLANKS)


def _entries(url: str, body: bytes) -> Iterator[tuple[bool, dict[str, Any]]]:
    if body.startswith(b"http"):  # the protocol's text form: a URL a line
        lines = body.decode(errors="replace").splitlines()
        yield from ((False, {"loc": line.strip()}) for line in lines if line.strip())
        return
    try:
        sitemap = Sitemap(body)
    except (XMLSyntaxError, StopIteration):
        raise ChildListUnavailableError(f"{url} is not a sitemap") from None
    if sitemap.type not in ("urlset", "sitemapindex"):
        raise ChildListUnavailableError(f"{url} is not a sitemap: it starts with <{sitemap.type}>")
    # Scrapy's parser recovers from anything, and so would give half of a file that was cut off.
    closing = rb"</([\w.-]+:)?%b\s*>|<([\w.-]+:)?%b[^<>]*/>" % (2 * (sitemap.type.encode(),))
    if not re.search(closing, body[-4096:]):
        raise ChildListUnavailableError(f"the sitemap {url} is cut short")
    yield from ((sitemap.type == "sitemapindex", entry) for entry in sitemap if entry["loc"])


class SitemapSource(_Sitemaps):
    """Each root is a ``Ref`` with the sitemap's ``lastmod`` and the like in ``raw``."""

    def discover(self, client: SyncHttpClientProtocol) -> list[Ref]:
        async def get(url: str) -> Result[bytes]:
            return client.get(url)

        return finish_now(self._read(get))


class AsyncSitemapSource(_Sitemaps):
    """The same, for an async plugin."""

    async def discover(self, client: AsyncHttpClientProtocol) -> list[Ref]:
        return await self._read(client.get)
