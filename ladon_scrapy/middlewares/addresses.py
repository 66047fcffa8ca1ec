"""Keeps what began at a public address away from private ones."""

import asyncio
import socket
from collections.abc import Awaitable
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ladon.networking.addresses import FirstContact, PrivateNetworks
from ladon.networking.urls import host_of
from ladon_scrapy.downloader.defaults import HANDLER
from ladon_scrapy.downloader.pending import CAUSED_BY, FIRST_CONTACT, policy_of
from ladon_scrapy.http11.guard import GUARD, permitted_addresses
from ladon_scrapy.http11.resolver import Resolver

_MOST_HOSTS = 100_000


class PrivateAddressMiddleware:
    """Decides which requests are guarded. The handler then checks each address that it dials.

    It comes after the proxy is chosen, and before the HTTP cache, so that a first request that
    the cache answers still counts.
    """

    def __init__(self, crawler: Crawler, networks: PrivateNetworks) -> None:
        settings = crawler.settings
        self._networks = networks
        self._policy = policy_of(crawler)
        self._resolver = Resolver(settings)
        self._deciding = asyncio.Lock()
        self._public_hosts: set[str] = set()
        """Those that have answered from a public address, whatever they resolve to now."""
        handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        is_built_in = handlers.get("http") == handlers.get("https") == HANDLER
        self._handler_dials = is_built_in and not settings["LADON_IMPERSONATE"]
        crawler.signals.connect(self._resolver.close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        networks = crawler.settings.getlist("LADON_PRIVATE_NETWORKS")
        if not networks or crawler.settings["LADON_REPLAY"]:
            raise NotConfigured
        return cls(crawler, PrivateNetworks(networks, policy_of(crawler).config.allow_private))

    def process_request(self, request: Request) -> Awaitable[None] | None:
        meta = request.meta
        first = self._run_of(request)
        if first is not None and first.is_public:
            return self._guard(request)
        is_undecided = first is not None and first.host is None
        if is_undecided or "redirect_urls" in meta or CAUSED_BY in meta:
            return self._guard_if_led_from_public(request, first)
        return None

    def process_response(self, request: Request, response: Response) -> Response:
        meta, peer = request.meta, response.ip_address
        if peer is None:
            return response
        is_direct = not meta.get("proxy")
        if GUARD in meta and is_direct and not self._dials(request):
            permitted_addresses(self._networks, request.url, [str(peer)])
        first = self._run_of(request)
        if first is not None and first.is_public:
            return response
        if is_direct and not self._networks.is_private(peer):
            if len(self._public_hosts) >= _MOST_HOSTS:
                self._public_hosts.clear()
            host = host_of(request.url)
            self._public_hosts.add(host)
            if first is not None:
                first.note(host, is_public=True)
        return response

    def _run_of(self, request: Request) -> FirstContact | None:
        policy = self._policy
        return policy.first_contact or request.meta.get(FIRST_CONTACT) or policy.public_run()

    def _dials(self, request: Request) -> bool:
        """Whether our own dialer will connect to the request's host."""
        meta = request.meta
        return self._handler_dials and not meta.get("proxy") and "download_handler" not in meta

    def _guard(self, request: Request) -> Awaitable[None] | None:
        request.meta[GUARD] = self._networks
        return None if self._dials(request) else self._check_ahead(request)

    async def _check_ahead(self, request: Request) -> None:
        """A proxy, curl or a project's handler will connect, so go by our own lookup."""
        if addresses := await self._addresses(request.url, request.meta.get("proxy")):
            permitted_addresses(self._networks, request.url, addresses)

    async def _guard_if_led_from_public(self, request: Request, first: FirstContact | None) -> None:
        if first is not None and first.host is None:
            await self._decide(request, first)
        meta = request.meta
        is_guarded = GUARD in meta or (first is not None and first.is_public)
        causes = [*meta.get("redirect_urls", ())[-1:], meta.get(CAUSED_BY)]
        for url in filter(None, causes):
            is_guarded = is_guarded or await self._is_public(url, meta.get("proxy")) is not False
        if is_guarded and (check := self._guard(request)) is not None:
            await check

    async def _decide(self, request: Request, first: FirstContact) -> None:
        """The earliest request whose host can be found decides, however slow its lookup is."""
        lookup = asyncio.create_task(self._is_public(request.url, request.meta.get("proxy")))
        try:
            async with self._deciding:
                if first.host is None and (is_public := await lookup) is not None:
                    first.note(host_of(request.url), is_public)
        finally:
            lookup.cancel()

    async def _is_public(self, url: str, proxy: str | None) -> bool | None:
        """``None`` if the name cannot be resolved. One that only a proxy resolves is public."""
        if host_of(url) in self._public_hosts:
            return True
        addresses = await self._addresses(url, proxy)
        if not addresses:
            return True if proxy else None
        return not all(map(self._networks.is_private, addresses))

    async def _addresses(self, url: str, proxy: str | None) -> list[str]:
        """Where the URL's host is, as far as is known here.

        A name that the proxy is to resolve is not looked up, since that would tell the local
        network what the proxy is there to hide.
        """
        name = urlsplit(url).hostname or ""
        if (literal := _literal_address(name)) is not None:
            return [literal]
        if proxy and not proxy.lower().startswith(("socks4:", "socks5:")):
            is_loopback = f".{name}".removesuffix(".").endswith(".localhost")
            return ["127.0.0.1"] if is_loopback else []
        try:
            return [info[4][0] for info in await self._resolver.resolve(name, 0)]
        except OSError, UnicodeError:
            return []  # the handler will say so


def _literal_address(name: str) -> str | None:
    try:
        return str(ip_address(name))
    except ValueError:
        pass
    try:
        return socket.inet_ntoa(socket.inet_aton(name))  # it reads 0x7f.1 and 2130706433 too
    except OSError, ValueError:
        return None
