"""Scrapy's cookie middleware and jar, on our jar and with no download of their own."""

from collections.abc import Iterable, Sequence
from functools import cache
from http.cookiejar import Cookie
from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Headers, Response
from scrapy.http import cookies as stock
from scrapy.utils.httpobj import urlparse_cached
from tldextract import TLDExtract

from ladon.networking.cookies import CookieJar


class ScrapyJar(stock.CookieJar):
    """The stock jar turns each byte that is not UTF-8 into U+FFFD."""

    jar: CookieJar

    def __init__(self, jar: CookieJar) -> None:
        super().__init__(jar.get_policy())
        self.jar = jar

    def make_cookies(self, response: Response, request: Request) -> Sequence[Cookie]:
        return self.jar.parse(request.url, response.headers.getlist(b"Set-Cookie"))

    def add_cookie_header(self, request: Request) -> None:
        headers, request.headers = request.headers, _RawHeaders()
        try:
            with self.jar._cookies_lock:
                super().add_cookie_header(request)
        finally:
            added, request.headers = request.headers, headers
        if added:
            headers.setdefault(b"Cookie", added[b"Cookie"])


class _RawHeaders(Headers):
    def appendlist(self, key: Any, value: Any) -> None:
        self[key] = value.encode("utf-8", "surrogateescape")


def is_empty(jar: stock.CookieJar) -> bool:
    """Faster than ``len``, which walks all of the cookies."""
    return not jar.jar._cookies  # type: ignore[attr-defined]


class OfflineCookiesMiddleware(CookiesMiddleware):
    """Uses the public suffix list that tldextract ships. The stock one downloads it."""

    def _process_cookies(
        self, cookies: Iterable[Cookie], *, jar: stock.CookieJar, request: Request
    ) -> None:
        """RFC 6265, section 5.3: a cookie for a public suffix holds only on that very host."""
        host = urlparse_cached(request).hostname
        for cookie in cookies:
            domain = cookie.domain.lstrip(".")
            if cookie.domain_specified and not suffix_list()(domain).domain:
                if domain != host:
                    continue
                cookie.domain = domain
            jar.set_cookie_if_ok(cookie, request)


@cache
def suffix_list() -> TLDExtract:
    return TLDExtract(cache_dir=None, suffix_list_urls=(), include_psl_private_domains=True)
