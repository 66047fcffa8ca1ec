"""Proxies from the config, a pool or the environment, chosen anew for each attempt."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit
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
from ladon_scrapy.http11.state import WIRE_STATE, ProxyChoice, wire_state


class ProxyMiddleware(HttpProxyMiddleware):
    """Leaves a ``proxy`` that the call or another middleware has put in the meta."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.settings["HTTPPROXY_AUTH_ENCODING"])
        config = policy_of(crawler).config
        self._pool, self._fixed = config.proxy_pool, config.proxies
        self._environment = {k: v for k, v in getproxies().items() if k in ("http", "https", "all")}
        self._is_exempt = lru_cache(maxsize=4096)(_is_exempt)
        self._chooses = bool(self._pool is not None or self._fixed or self._environment)
        self._bad_statuses = {407, *retried_statuses(crawler.settings)}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("HTTPPROXY_ENABLED"):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        meta = request.meta
        ours = "proxy" not in meta or _is_our_choice(request)
        if not (self._chooses and ours):
            if "proxy" in meta or internals.header(request.headers, b"proxy-authorization"):
                super().process_request(request)
            return
        proxies, host = self._proxies(request.url), without_port(host_of(request.url))
        scheme = request.url.partition(":")[0]
        keys = (f"{scheme}://{host}", scheme, f"all://{host}", "all")
        url = next((proxies[key] for key in keys if key in proxies), None) if proxies else None
        meta["proxy"] = url if url is None or "://" in url else f"http://{url}"
        state = wire_state(request)
        if state.proxy:
            request.headers.pop(b"Proxy-Authorization", None)
        super().process_request(request)  # moves the credentials into a header
        choice = ProxyChoice(proxies and dict(proxies), meta["proxy"])
        meta[WIRE_STATE] = replace(state, proxy=choice)

    def _proxies(self, url: str) -> Mapping[str, str] | None:
        if self._pool is not None:
            return self._pool.next_proxy()
        if self._fixed is not None:
            return self._fixed
        return None if self._is_exempt(url.partition(":")[0], host_of(url)) else self._environment

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status in self._bad_statuses:
            self._blame(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, NETWORK_ERRORS):
            self._blame(request)

    def _blame(self, request: Request) -> None:
        if self._pool is not None and (choice := wire_state(request).proxy):
            self._pool.mark_failure(choice.proxies)


def _is_our_choice(request: Request) -> bool:
    choice = wire_state(request).proxy
    return choice is not None and choice.url == request.meta["proxy"]


def _is_exempt(scheme: str, host: str) -> bool:
    """Whether ``NO_PROXY`` covers the host, by its name, its name and port, or its network."""
    url = urlsplit(f"//{host}")
    name, port = (url.hostname or "").rstrip("."), url.port or (443 if scheme == "https" else 80)
    for entry in getproxies().get("no", "").split(","):
        with contextlib.suppress(ValueError):
            if ip_address(name) in ip_network(entry.strip().strip("[]"), strict=False):
                return True
    return bool(proxy_bypass(f"[{name}]:{port}" if ":" in name else f"{name}:{port}"))
