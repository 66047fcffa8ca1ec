"""Proxies from the config, a pool or the environment, chosen anew for each attempt."""

from collections.abc import Mapping
from typing import Self
from urllib.request import getproxies, proxy_bypass

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ladon.networking.urls import host_of, without_port
from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.downloader.results import NETWORK_ERRORS, retried_statuses

_CHOICE = "ladon_proxy"


class ProxyMiddleware(HttpProxyMiddleware):
    """Leaves a ``proxy`` that the call or another middleware has put in the meta."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.settings["HTTPPROXY_AUTH_ENCODING"])
        config = policy_of(crawler).config
        self._pool, self._fixed = config.proxy_pool, config.proxies
        self._environment = {k: v for k, v in getproxies().items() if k in ("http", "https", "all")}
        self._chooses = bool(self._pool is not None or self._fixed or self._environment)
        self._bad_statuses = {407, *retried_statuses(crawler.settings)}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("HTTPPROXY_ENABLED"):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        meta = request.meta
        ours = "proxy" not in meta or (_CHOICE in meta and meta[_CHOICE][1] == meta["proxy"])
        if not (ours and self._chooses):
            if "proxy" in meta or internals.header(request.headers, b"proxy-authorization"):
                super().process_request(request)
            return
        proxies, host = self._proxies(request.url), without_port(host_of(request.url))
        scheme = request.url.partition(":")[0]
        keys = (f"{scheme}://{host}", scheme, f"all://{host}", "all")
        url = next((proxies[key] for key in keys if key in proxies), None) if proxies else None
        meta["proxy"] = url if url is None or "://" in url else f"http://{url}"
        if _CHOICE in meta:
            request.headers.pop(b"Proxy-Authorization", None)
        super().process_request(request)  # moves the credentials into a header
        meta[_CHOICE] = (proxies and dict(proxies), meta["proxy"])

    def _proxies(self, url: str) -> Mapping[str, str] | None:
        if self._pool is not None:
            return self._pool.next_proxy()
        if self._fixed is not None:
            return self._fixed
        return None if proxy_bypass(host_of(url)) else self._environment

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status in self._bad_statuses:
            self._blame(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, NETWORK_ERRORS):
            self._blame(request)

    def _blame(self, request: Request) -> None:
        if self._pool is not None and _CHOICE in request.meta:
            self._pool.mark_failure(request.meta[_CHOICE][0])
