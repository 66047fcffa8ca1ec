"""New connections: direct, through an HTTP proxy or through SOCKS, with or without TLS."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Iterable, Mapping
from functools import cached_property
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from aiohappyeyeballs import start_connection
from scrapy import exceptions
from scrapy.settings import BaseSettings

from ladon.base.errors import MissingExtraError
from ladon.base.extras import require_extra
from ladon_scrapy.compat import internals
from ladon_scrapy.http11.connection import Connection
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.tls import bad_certificate, ca_bundle

_DNS_SECONDS = 300
_MOST_NAMES = 10_000
_PORTS = {"http": 80, "https": 443}


class Route(NamedTuple):
    """Requests with one route may share connections."""

    origin: str
    proxy: str | None
    proxy_headers: tuple[tuple[str, str], ...]
    proxy_credentials: tuple[str, str] | None
    bind: Any


class Dialer:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self._names: dict[str, tuple[float, asyncio.Future[list[Any]]]] = {}

    async def connect(self, route: Route) -> Connection:
        target, proxy = urlsplit(route.origin), urlsplit(route.proxy) if route.proxy else None
        socks = proxy is not None and proxy.scheme.startswith("socks")
        first = target if proxy is None or socks else proxy
        try:
            if proxy is not None and socks:
                sock = await _through_socks(proxy, route.proxy_credentials, target)
            else:
                sock = await self._open(first, route.bind, "" if proxy is None else "the proxy ")
            connection = await self._speak(sock, first)
            if first is proxy and target.scheme == "https":
                first = target
                await self._tunnel(connection, target, dict(route.proxy_headers))
        except ssl.SSLCertVerificationError as error:
            raise bad_certificate(first.hostname or "", error.verify_message) from None
        except OSError as error:
            raise exceptions.DownloadFailedError(
                f"the TLS handshake with {first.hostname} failed: {_cause(error)}"
            ) from None
        return connection

    async def _open(self, url: SplitResult, bind: Any, whom: str) -> socket.socket:
        host, port = url.hostname or "", _port(url)
        try:
            found = await self._resolve(host)
        except (OSError, UnicodeError) as error:
            raise exceptions.CannotResolveHostError(
                f"cannot resolve {whom}{host}: {_cause(error)}"
            ) from None
        addresses: list[Any] = [(*info[:4], (info[4][0], port, *info[4][2:])) for info in found]
        try:
            local = (
                await self._resolve(bind if isinstance(bind, str) else bind[0]) if bind else None
            )
            return await start_connection(
                addresses, local_addr_infos=local, happy_eyeballs_delay=0.25
            )
        except OSError as error:
            why = (
                "connection refused" if isinstance(error, ConnectionRefusedError) else _cause(error)
            )
            raise exceptions.DownloadConnectionRefusedError(
                f"cannot connect to {whom}{host}:{port}: {why}"
            ) from None

    async def _resolve(self, host: str) -> list[Any]:
        try:
            ipaddress.ip_address(host)
        except ValueError:
            pass
        else:
            return _look_up(host)
        expires, lookup = self._names.get(host, (0.0, None))
        if lookup is None or expires < monotonic() or (lookup.done() and lookup.exception()):
            if len(self._names) >= _MOST_NAMES:
                self._names.clear()
            # Not loop.getaddrinfo: uvloop's starts threads that never end.
            lookup = asyncio.get_running_loop().run_in_executor(None, _look_up, host)
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._names[host] = monotonic() + _DNS_SECONDS, lookup
        return await asyncio.shield(lookup)

    async def _speak(self, sock: socket.socket, url: SplitResult) -> Connection:
        tls: Mapping[str, Any] = {}
        if url.scheme == "https":
            tls = {"ssl": self._tls, "server_hostname": url.hostname}
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                Connection, sock=sock, **tls
            )
        except BaseException:
            sock.close()
            raise
        return connection

    async def _tunnel(
        self, connection: Connection, target: SplitResult, headers: dict[str, str]
    ) -> None:
        authority = target.netloc if target.port else f"{target.netloc}:{_port(target)}"
        lines = "".join(f"{k}: {v}\r\n" for k, v in {"Host": authority, **headers}.items())
        try:
            message = f"CONNECT {authority} HTTP/1.1\r\n{lines}\r\n".encode()
            await connection.send(message, _TunnelAnswer(), head_only=True)
            secured = await asyncio.get_running_loop().start_tls(
                connection.transport, connection, self._tls, server_hostname=target.hostname
            )
            if secured is None:
                raise ConnectionResetError("the proxy closed the tunnel")
        except BaseException:
            connection.close()
            raise
        connection.connection_made(secured)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = internals.ssl_context(self._settings)
        if context.verify_mode != ssl.CERT_NONE:
            context.load_verify_locations(ca_bundle())
        context.set_alpn_protocols(["http/1.1"])
        return context


class _TunnelAnswer:
    def begin(
        self, status: int, reason: object, protocol: object, lines: Iterable[object], length: object
    ) -> None:
        if not 200 <= status < 300:
            raise exceptions.DownloadFailedError(f"the proxy refused a tunnel with HTTP {status}")

    def add(self, chunk: bytes) -> None:
        raise exceptions.DownloadFailedError("the proxy sent a body with its tunnel")


async def _through_socks(
    proxy: SplitResult, credentials: tuple[str, str] | None, target: SplitResult
) -> socket.socket:
    try:
        socks = require_extra("socks")
    except MissingExtraError as error:
        raise Refused(str(error)) from None
    from python_socks.async_.asyncio import Proxy

    user, password = credentials or (unquote(proxy.username or ""), unquote(proxy.password or ""))
    kind, rdns = socks.ProxyType[proxy.scheme[:6].upper()], proxy.scheme.endswith("h")
    dial = Proxy(
        kind, proxy.hostname or "", proxy.port or 1080, user or None, password or None, rdns
    )
    try:
        sock: socket.socket = await dial.connect(target.hostname or "", _port(target))
    except (OSError, socks.ProxyError) as error:
        raise exceptions.DownloadConnectionRefusedError(
            f"the SOCKS proxy {proxy.hostname} failed: {_cause(error)}"
        ) from None
    return sock


def _look_up(host: str) -> list[Any]:
    return socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)


def _port(url: SplitResult) -> int:
    return url.port or _PORTS[url.scheme]


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error or "") or type(error).__name__
