"""The default transport: HTTP/1.1 over connections that are kept for the next request."""

import asyncio
import re
from time import monotonic

from scrapy import Request
from scrapy.settings import BaseSettings

from ladon_scrapy.compat import internals
from ladon_scrapy.http11.connection import Connection
from ladon_scrapy.http11.dialer import Dialer, Route
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.exchange import Exchange

_MOST_IDLE = 512  # well within the usual limit of 1,024 open files
_URL = re.compile(r"(\w+)://(?:[^/?#]*@)?([^/?#]*)/?([^#]*)")
_OURS = (b"proxy-authorization", b"content-length", b"transfer-encoding")


class HttpTransport:
    def __init__(self, settings: BaseSettings) -> None:
        self._dialer = Dialer(settings)
        self._bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._keep_seconds = settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT")
        self._idle: dict[object, list[Connection]] = {}
        self._idle_count = 0
        self._sweep: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def carry(self, exchange: Exchange) -> None:
        request, (total, connect, _) = exchange.request, exchange.timeouts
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
        deadline = monotonic() + total if total else None
        if (connection := self._reuse(route or origin)) is None:
            try:
                async with asyncio.timeout(connect or total):
                    connection = await self._dialer.connect(
                        route or Route(origin, None, (), None, self._bind)
                    )
            except TimeoutError:
                raise exchange.timed_out(connecting=True, reading=False) from None
        exchange.peer, exchange.certificate = connection.peer, connection.certificate
        watch = _Watch(self._loop, connection, exchange, deadline)
        try:
            done = connection.send(message, exchange, head_only=request.method == "HEAD")
            exchange.sent()
            await done
        finally:
            watch.timer.cancel()
            self._keep(route or origin, connection)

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
        return Route(origin, proxy or None, headers, exchange.proxy_credentials(), bind)

    def _reuse(self, key: object) -> Connection | None:
        idle = self._idle.get(key)
        while idle:
            connection = idle.pop()
            self._idle_count -= 1
            if connection.is_reusable and monotonic() - connection.heard_at < self._keep_seconds:
                return connection
            connection.close()
        return None

    def _keep(self, key: object, connection: Connection) -> None:
        if not (connection.is_reusable and self._keep_seconds and self._idle_count < _MOST_IDLE):
            connection.close()
            return
        self._idle.setdefault(key, []).append(connection)
        self._idle_count += 1
        if self._sweep is None:
            self._sweep = self._loop.call_later(self._keep_seconds, self._close_idle)

    def _close_idle(self) -> None:
        idle, self._idle, self._idle_count, self._sweep = self._idle, {}, 0, None
        for key, connections in idle.items():
            for connection in connections:
                connection.is_reusable &= monotonic() - connection.heard_at < self._keep_seconds
                self._keep(key, connection)

    async def close(self) -> None:
        if self._sweep is not None:
            self._sweep.cancel()
        self._keep_seconds = 0
        self._close_idle()
        await asyncio.sleep(0)  # a transport lets go of its socket on the loop's next turn


class _Watch:
    """Fails an exchange at its deadline, or when the server has been silent for too long."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        connection: Connection,
        exchange: Exchange,
        deadline: float | None,
    ) -> None:
        self._loop, self._connection, self._exchange = loop, connection, exchange
        self._deadline = deadline or float("inf")
        self._silence = exchange.timeouts[2] or float("inf")
        self._arm(min(self._deadline - monotonic(), self._silence))

    def _arm(self, seconds: float) -> None:
        self.timer = self._loop.call_later(min(max(seconds, 0.001), 86400), self._check)

    def _check(self) -> None:
        now, quiet_until = monotonic(), self._connection.heard_at + self._silence
        if now < min(self._deadline, quiet_until):
            self._arm(min(self._deadline, quiet_until) - now)
        else:
            self._connection.fail(
                self._exchange.timed_out(connecting=False, reading=now < self._deadline)
            )


def _message(request: Request, target: str, authority: str, extra: bytes) -> bytes:
    host: bytes = authority.encode()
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
