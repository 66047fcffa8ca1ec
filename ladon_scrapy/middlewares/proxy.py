"""Proxies from the config, a pool or the environment, chosen anew for each attempt."""

import contextlib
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

from ladon.networking.urls import host_of, without_port
from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.http11.state import (
    WIRE_STATE,
    Proxies,
    ProxyChoice,
    WireState,
    our_proxy,
    wire_state,
)
from ladon_scrapy.middlewares.proxy_rota import ProxyRota


class ProxyMiddleware(HttpProxyMiddleware):
    """Leaves a ``proxy`` that the call or another middleware has put in the meta."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.settings["HTTPPROXY_AUTH_ENCODING"])
        config = policy_of(crawler).config
        self.rota = None if config.proxy_pool is None else ProxyRota(config.proxy_pool)
        self._fixed = config.proxies
        self._environment = {k: v for k, v in getproxies().items() if k in ("http", "https", "all")}
        self._is_exempt = lru_cache(maxsize=4096)(_is_exempt)
        self._chooses = bool(self.rota is not None or self._fixed or self._environment)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("HTTPPROXY_ENABLED"):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        meta = request.meta
        ours = "proxy" not in meta or our_proxy(request) is not None
        if not (self._chooses and ours):
            if "proxy" in meta or internals.header(request.headers, b"proxy-authorization"):
                super().process_request(request)
            return
        state = wire_state(request)
        chosen = self._proxies(request.url, state)
        proxies, host = dict(chosen), without_port(host_of(request.url))
        scheme = request.url.partition(":")[0]
        keys = (f"{scheme}://{host}", scheme, f"all://{host}", "all")
        url = next((proxies[key] for key in keys if key in proxies), None)
        meta["proxy"] = url if url is None or "://" in url else f"http://{url}"
        if state.proxy:
            request.headers.pop(b"Proxy-Authorization", None)
        super().process_request(request)  # moves the credentials into a header
        choice = ProxyChoice(chosen, meta["proxy"])
        meta[WIRE_STATE] = replace(state, proxy=choice, next_proxies=None)

    def _proxies(self, url: str, state: WireState) -> Proxies:
        if state.next_proxies is not None:
            return state.next_proxies
        if self.rota is not None:
            return self.rota.choose(host_of(url))
        if self._fixed is not None:
            return tuple(self._fixed.items())
        is_exempt = self._is_exempt(url.partition(":")[0], host_of(url))
        return () if is_exempt else tuple(self._environment.items())


def _is_exempt(scheme: str, host: str) -> bool:
    """Whether ``NO_PROXY`` covers the host, by its name, its name and port, or its network."""
    url = urlsplit(f"//{host}")
    name, port = (url.hostname or "").rstrip("."), url.port or (443 if scheme == "https" else 80)
    for entry in getproxies().get("no", "").split(","):
        with contextlib.suppress(ValueError):
            if ip_address(name) in ip_network(entry.strip().strip("[]"), strict=False):
                return True
    return bool(proxy_bypass(f"[{name}]:{port}" if ":" in name else f"{name}:{port}"))
