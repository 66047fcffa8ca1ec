"""The default transport: HTTP/1.1 over connections that are kept for the next request."""

import asyncio
import re
from functools import partial
from math import inf
from time import monotonic

from scrapy import Request
from scrapy.settings import BaseSettings

from ladon_scrapy.compat import internals
from ladon_scrapy.http11.connection import Connection
from ladon_scrapy.http11.dialer import Dialer, Route
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.exchange import Exchange
from ladon_scrapy.http11.guard import GUARD
from ladon_scrapy.http11.pool import Pool
from ladon_scrapy.http11.state import wire_state

_URL = re.compile(r"(\w+)://(?:[^/?#]*@)?([^/?#]*)/?([^#]*)")
_OURS = (b"proxy-authorization", b"content-length", b"transfer-encoding")


class HttpTransport:
    def __init__(self, settings: BaseSettings) -> None:
        self._dialer = Dialer(settings)
        self._bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._pool = Pool(settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT"))

    async def carry(self, exchange: Exchange) -> None:
        request = exchange.request
        meta, parts = request.meta, _URL.match(request.url)
        assert parts is not None  # Scrapy chose this handler by the scheme
        scheme, authority, path = parts.groups()
        origin, target = f"{scheme}://{authority}", f"/{path}"
        route: Route | None = None
        extra = b""
        if meta.get("proxy") or "bindaddress" in meta:
            route = self._route(origin, exchange)
            if scheme == "http" and route.proxy and not route.proxy.startswith("socks"):
                target = origin + target
                extra = "".join(f"{k}: {v}\r\n" for k, v in route.proxy_headers).encode()
        message = _message(request, target, authority, extra)
        guard = meta.get(GUARD)
        key = route or (origin, guard)  # a guarded request takes only a checked connection
        wanted = None if wire_state(request).needs_new_connection else key
        if (connection := self._pool.reuse(wanted)) is None:
            route = route or Route(origin, None, (), None, self._bind, guard)
            connection = await self._pool.open(wanted, partial(self._connect, route, exchange))
        exchange.peer, exchange.certificate = connection.peer, connection.certificate
        total, _, read = exchange.timeouts
        try:
            done = connection.send(message, exchange, head_only=request.method == "HEAD")
            exchange.sent()
            connection.set_timeouts(exchange.started + total if total else inf, read or inf)
            await done
        finally:
            if b"close" in (internals.header(request.headers, b"connection") or ()):
                connection.idle_seconds = 0  # the server need not say that it will close it
            self._pool.release(key, connection)

    async def _connect(self, route: Route, exchange: Exchange) -> Connection:
        exchange.started = monotonic()  # a wait for room in the pool is not the host's latency
        total, connect, _ = exchange.timeouts
        try:
            async with asyncio.timeout(connect or total):
                return await self._dialer.connect(route)
        except TimeoutError:
            raise exchange.timed_out(connecting=True, reading=False) from None

    def _route(self, origin: str, exchange: Exchange) -> Route:
        meta = exchange.request.meta
        proxy, bind = meta.get("proxy"), meta.get("bindaddress", self._bind)
        headers = tuple(exchange.proxy_headers().items())
        if any("\n" in name + value or "\r" in name + value for name, value in headers):
            raise Refused("a header for the proxy holds a line break")
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        if proxy and not proxy.lower().startswith(("http://", "https://", "socks4", "socks5")):
            raise Refused(f"{proxy.partition(':')[0]}: is no kind of proxy that is supported")
        bind = bind if bind is None or isinstance(bind, str) else tuple(bind)
        guard = None if proxy else meta.get(GUARD)
        return Route(origin, proxy or None, headers, exchange.proxy_credentials(), bind, guard)

    async def close(self) -> None:
        self._dialer.resolver.close()
        await self._pool.close()


def _message(request: Request, target: str, authority: str, extra: bytes) -> bytes:
    # The trailing dot of a name is only for the lookup: virtual hosts are configured without it.
    host: bytes = authority.removesuffix(".").replace(".:", ":").encode()
    lines = [f"{request.method} {target} HTTP/1.1".encode(), b""]
    for name, values in internals.raw_headers(request.headers).items():
        if (lower := name.lower()) == b"host":
            host = values[-1]
        elif lower not in _OURS:
            for value in values:
                lines.append(name + b": " + value)
    lines[1] = b"Host: " + host
    if (body := request.body) or request.method in ("POST", "PUT", "PATCH"):
        lines.append(b"Content-Length: %d" % len(body))
    head = b"\r\n".join(lines)
    # The bridge has checked the adapter's headers, but not those that middlewares added since.
    if head.count(b"\n") + head.count(b"\r") != 2 * len(lines) - 2 or lines[0].count(b" ") != 2:
        raise Refused("the request's URL or one of its headers holds a line break or a space")
    return b"%b\r\n%b\r\n%b" % (head, extra, body)
