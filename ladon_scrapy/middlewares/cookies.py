"""Scrapy's cookie jar, beside the user's own ``Cookie`` header and with no download of its own."""

from collections.abc import Iterable
from functools import cache, cached_property
from http.cookiejar import Cookie
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.pending import OWN_COOKIE


class LazyCookiesMiddleware:
    """Calls the stock middleware from the first cookie on. It is slow to import and to run."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_cookies = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        return cls(crawler)

    @cached_property
    def _stock(self) -> Any:
        from scrapy.downloadermiddlewares.cookies import CookiesMiddleware

        self._has_cookies = True
        stock: Any = internals.with_cookie_storage(CookiesMiddleware, _store)
        return stock.from_crawler(self._crawler)

    def process_request(self, request: Request) -> None:
        if not (self._has_cookies or request.cookies) or request.meta.get("dont_merge_cookies"):
            return
        own = request.meta.setdefault(OWN_COOKIE, request.headers.get(b"Cookie"))
        self._stock.process_request(request)
        if own:
            names = {pair.partition(b"=")[0].strip() for pair in own.split(b";")}
            jar = (request.headers.get(b"Cookie") or b"").split(b"; ")
            others = [pair for pair in jar if pair and pair.partition(b"=")[0] not in names]
            request.headers[b"Cookie"] = b"; ".join([own, *others])

    def process_response(self, request: Request, response: Response) -> Response:
        if internals.header(response.headers, b"set-cookie"):
            self._stock.process_response(request, response)
        return response


@cache
def _suffix_list() -> Any:
    from tldextract import TLDExtract

    return TLDExtract(cache_dir=None, suffix_list_urls=(), include_psl_private_domains=True)


def _store(cookies: Iterable[Cookie], *, jar: Any, request: Request) -> None:
    """RFC 6265, section 5.3: a cookie for a public suffix holds only on that very host."""
    host = urlparse_cached(request).hostname
    for cookie in cookies:
        domain = cookie.domain.lstrip(".")
        if cookie.domain_specified and not _suffix_list()(domain).domain:
            if domain != host:
                continue
            cookie.domain = domain
        jar.set_cookie_if_ok(cookie, request)
