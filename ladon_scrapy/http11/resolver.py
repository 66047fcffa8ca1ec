"""Name lookups, cached as Scrapy's DNS settings say."""

import asyncio
import ipaddress
import logging
import socket
import sys
from time import monotonic
from typing import Any

from scrapy.settings import BaseSettings

_CACHE_SECONDS = 300


class Resolver:
    def __init__(self, settings: BaseSettings) -> None:
        cached = settings.getbool("DNSCACHE_ENABLED")
        self._size = settings.getint("DNSCACHE_SIZE") if cached else 0
        self._timeout = settings.getfloat("DNS_TIMEOUT") or None
        self._reactor = _reactor_with_custom_resolver(settings)
        self._cache: dict[str, tuple[float, asyncio.Future[list[Any]]]] = {}

    async def resolve(self, host: str, port: int) -> list[Any]:
        """The host's addresses, in the form that ``socket.getaddrinfo`` gives."""
        try:
            ipaddress.ip_address(host)
        except ValueError:
            found = await self._cached(host)
        else:
            found = _addresses(host)
        return [(*info[:4], (info[4][0], port, *info[4][2:])) for info in found]

    async def _cached(self, host: str) -> list[Any]:
        expires, lookup = self._cache.get(host, (0.0, None))
        if lookup is None or expires < monotonic() or (lookup.done() and lookup.exception()):
            lookup = asyncio.ensure_future(self._look_up(host))
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._cache[host] = monotonic() + _CACHE_SECONDS, lookup
            if len(self._cache) > self._size:
                del self._cache[next(iter(self._cache))]
        return await asyncio.shield(lookup)

    async def _look_up(self, host: str) -> list[Any]:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._timeout):
                if self._reactor is not None:
                    host = await self._reactor.resolve(host).asFuture(loop)
                # Not loop.getaddrinfo: uvloop's starts threads that never end.
                return await loop.run_in_executor(None, _addresses, host)
        except TimeoutError:
            raise OSError(f"no answer within {self._timeout or 0:g} s (DNS_TIMEOUT)") from None

    def close(self) -> None:
        for _, lookup in self._cache.values():
            lookup.cancel()


def _addresses(host: str) -> list[Any]:
    return socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)


def _reactor_with_custom_resolver(settings: BaseSettings) -> Any:
    """Scrapy installs a project's resolver in the reactor. Its own two only call getaddrinfo."""
    for name in ("TWISTED_DNS_RESOLVER", "DNS_RESOLVER"):
        resolver = settings[name] if settings.getpriority(name) else "scrapy."
        if str(getattr(resolver, "__module__", resolver)).startswith("scrapy."):
            continue
        reactor = sys.modules.get("twisted.internet.reactor")
        if getattr(reactor, "running", False):
            return reactor
        logging.getLogger(__name__).warning("%s has no effect without Twisted's reactor", name)
    return None
