"""Scrapy's cookie middleware, with ``client.cookies`` as its default jar."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon.networking.cookies import CookieJar
from ladon.networking.urls import host_of
from ladon_scrapy.compat import internals
from ladon_scrapy.compat.cookies import OfflineCookiesMiddleware, ScrapyJar, is_empty
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.http11.state import WIRE_STATE, MergedCookies, wire_state


class LazyCookiesMiddleware(OfflineCookiesMiddleware):
    """Does nothing until there is a cookie, and keeps a ``Cookie`` header that the user set."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = super().from_crawler(crawler)
        middleware.jars = _Jars(policy_of(crawler).cookies)
        return middleware

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        meta = request.meta
        jar = self.jars[meta.get("cookiejar")]
        if is_empty(jar) and not (request.cookies or self.debug or WIRE_STATE in meta):
            return
        if meta.get("dont_merge_cookies"):
            return
        state, host = wire_state(request), host_of(request.url)
        own = request.headers.get(b"Cookie")
        if own and state.cookies and own == state.cookies.sent:  # a retry or a redirect
            own = state.cookies.own if host == state.cookies.host else None
        super().process_request(request)
        sent = request.headers.get(b"Cookie")
        if own:
            sent = request.headers[b"Cookie"] = _merged(own, sent or b"")
        if sent != own or state.cookies:
            meta[WIRE_STATE] = replace(state, cookies=MergedCookies(host, own, sent))

    def process_response(self, request: Request, response: Response) -> Response:  # type: ignore[override]
        if internals.header(response.headers, b"set-cookie"):
            super().process_response(request, response)
        return response


class _Jars(defaultdict[Any, Any]):
    """The jars by their ``cookiejar`` meta key. Removing the default one empties the client's."""

    def __init__(self, default: CookieJar) -> None:
        super().__init__(None, {None: ScrapyJar(default)})
        self._default = default

    def __missing__(self, key: Any) -> ScrapyJar:
        if key is None:
            self._default.clear()
        jar = self[key] = ScrapyJar(self._default if key is None else CookieJar())
        return jar


def _merged(own: bytes, from_jar: bytes) -> bytes:
    """The user's cookies, and the jar's that have other names."""
    names = {pair.partition(b"=")[0].strip() for pair in own.split(b";")}
    pairs = from_jar.split(b"; ")
    return b"; ".join([own, *(p for p in pairs if p and p.partition(b"=")[0] not in names)])
