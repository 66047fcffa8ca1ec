"""Scrapy's HTTP cache, with any policy and storage, kept from wrong answers and from secrets."""

import hashlib
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Response

from ladon.networking.urls import host_of
from ladon_scrapy.downloader.blocks import BlockDetector
from ladon_scrapy.downloader.pending import WIRE_URL, policy_of
from ladon_scrapy.http11.codings import preview

# These differ between two requests for the same thing. Any other header may be a credential.
_NOT_IN_KEY = {
    b"accept-encoding",
    b"cache-control",
    b"if-modified-since",
    b"if-none-match",
    b"proxy-authorization",
    b"referer",
    b"user-agent",
}


class CacheMiddleware(HttpCacheMiddleware):
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = super().from_crawler(crawler)
        blocks = BlockDetector(policy_of(crawler).config.blocked_if)
        middleware.policy = _SuccessesOnly(middleware.policy, blocks)
        middleware.storage = _Discreet(middleware.storage, blocks)
        return middleware


class _Wrapper:
    def __init__(self, inner: Any, blocks: BlockDetector) -> None:
        self._inner, self._blocks = inner, blocks

    def _is_blocked(self, response: Response) -> bool:
        return self._blocks.blocker(preview(response)) is not None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _SuccessesOnly(_Wrapper):
    def should_cache_request(self, request: Request) -> bool:
        return request.method in ("GET", "HEAD") and self._inner.should_cache_request(request)

    def should_cache_response(self, response: Response, request: Request) -> bool:
        # A cookie is a secret, and without it the pages after this one would be the wrong ones.
        if not 200 <= response.status < 300 or b"Set-Cookie" in response.headers:
            return False
        return self._inner.should_cache_response(response, request) and not self._is_blocked(
            response
        )


class _Discreet(_Wrapper):
    """Shows the storage a stand-in for each request: its host, and a hash of all the rest."""

    def retrieve_response(self, spider: Spider, request: Request) -> Response | None:
        stand_in = _stand_in(request)
        response: Response | None = self._inner.retrieve_response(spider, stand_in)
        if response is not None and self._is_blocked(response):
            return None  # it was stored before blocked_if was given
        request.meta.update(stand_in.meta)
        return response and response.replace(url=request.url)

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        stand_in = _stand_in(request)
        self._inner.store_response(spider, stand_in, response.replace(url=stand_in.url))


def _stand_in(request: Request) -> Request:
    headers = sorted(
        (k.lower(), v) for k, v in request.headers.items() if k.lower() not in _NOT_IN_KEY
    )
    key = hashlib.sha256(repr((request.meta.get(WIRE_URL, request.url), headers)).encode())
    return Request(f"http://{host_of(request.url)}/{key.hexdigest()}", method=request.method)
