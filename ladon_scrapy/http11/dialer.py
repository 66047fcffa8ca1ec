"""New connections: direct, through an HTTP proxy or through SOCKS, with or without TLS."""

import asyncio
import errno
import logging
import socket
import ssl
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from aiohappyeyeballs import start_connection
from scrapy import exceptions
from scrapy.settings import BaseSettings
lazy from python_socks.async_.asyncio import Proxy

from ladon.base.errors import MissingExtraError
from ladon.base.extras import require_extra
from ladon.networking.addresses import PrivateNetworks
from ladon_scrapy.http11.connection import Connection
from ladon_scrapy.http11.errors import OutOfFilesError, Refused
from ladon_scrapy.http11.guard import permitted_addresses
from ladon_scrapy.http11.head import Head
from ladon_scrapy.http11.resolver import Resolver
from ladon_scrapy.http11.tls import bad_certificate, tls_context

logger = logging.getLogger(__name__)
_PORTS = {"http": 80, "https": 443}


class Route(NamedTuple):
    """Requests with one route may share connections."""

    origin: str
    proxy: str | None
    proxy_headers: tuple[tuple[str, str], ...]
    proxy_credentials: tuple[str, str] | None
    bind: Any
    guard: PrivateNetworks | None
    """The networks to stay out of, if there is no proxy."""


class Dialer:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self.resolver = Resolver(settings)
        self._contexts: dict[bool, ssl.SSLContext] = {}

    async def connect(self, route: Route) -> Connection:
        target, proxy = urlsplit(route.origin), urlsplit(route.proxy) if route.proxy else None
        socks = proxy is not None and proxy.scheme.startswith("socks")
        first = target if proxy is None or socks else proxy
        try:
            if proxy is not None and socks:
                sock = await _through_socks(proxy, route.proxy_credentials, target)
            else:
                sock = await self._open(first, route)
            connection = await self._wrap(sock, first, is_proxy=first is proxy)
            if first is proxy and target.scheme == "https":
                first = target
                await self._tunnel(connection, target, dict(route.proxy_headers))
        except ssl.SSLCertVerificationError as error:
            raise bad_certificate(first.hostname or "", error.verify_message) from None
        except OSError as error:
            raise exceptions.DownloadFailedError(
                f"the TLS handshake with {first.hostname} failed: {_cause(error)}"
            ) from None
        if self._settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING"):
            _log_tls(connection)
        return connection

    async def _open(self, url: SplitResult, route: Route) -> socket.socket:
        host, port, bind = url.hostname or "", _port(url), route.bind
        whom = "the proxy " if route.proxy else ""
        try:
            addresses = await self.resolver.resolve(host, port)
        except (OSError, UnicodeError) as error:
            _check_files(error)
            raise exceptions.CannotResolveHostError(
                f"cannot resolve {whom}{host}: {_cause(error)}"
            ) from None
        if route.guard is not None:
            found = [info[4][0] for info in addresses]
            permitted = permitted_addresses(route.guard, route.origin, found)
            addresses = [info for info in addresses if info[4][0] in permitted]
        try:
            own = (bind, 0) if isinstance(bind, str) else bind
            local = await self.resolver.resolve(own[0] or "0.0.0.0", int(own[1])) if bind else None
            return await start_connection(
                addresses, local_addr_infos=local, happy_eyeballs_delay=0.25
            )
        except OSError as error:
            _check_files(error)
            why = (
                "connection refused" if isinstance(error, ConnectionRefusedError) else _cause(error)
            )
            raise exceptions.DownloadConnectionRefusedError(
                f"cannot connect to {whom}{host}:{port}: {why}"
            ) from None

    async def _wrap(self, sock: socket.socket, url: SplitResult, is_proxy: bool) -> Connection:
        loop, handed_over = asyncio.get_running_loop(), False
        try:
            context, name = self._tls(url, is_proxy) if url.scheme == "https" else (None, None)
            handed_over = not isinstance(loop, asyncio.BaseEventLoop)
            _, connection = await loop.create_connection(
                Connection, sock=sock, ssl=context, server_hostname=name
            )
        except BaseException:
            # uvloop closes the descriptor itself. A second close could hit another file.
            sock.detach() if handed_over else sock.close()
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
            context, name = self._tls(target, is_proxy=False)
            secured = await asyncio.get_running_loop().start_tls(
                connection.transport, connection, context, server_hostname=name
            )
            if secured is None:
                raise ConnectionResetError("the proxy closed the tunnel")
        except BaseException:
            connection.close()
            raise
        connection.connection_made(secured)

    def _tls(self, url: SplitResult, is_proxy: bool) -> tuple[ssl.SSLContext, str]:
        """The context, and the server's name as certificates have it: with no trailing dot."""
        if is_proxy not in self._contexts:
            self._contexts[is_proxy] = tls_context(self._settings, for_proxy=is_proxy)
        return self._contexts[is_proxy], (url.hostname or "").rstrip(".")


class _TunnelAnswer:
    needs_body = True

    def begin(self, head: Head) -> None:
        if not 200 <= (status := head.status) < 300:
            raise exceptions.DownloadFailedError(f"the proxy refused a tunnel with HTTP {status}")

    def add(self, chunk: bytes) -> None:
        raise exceptions.DownloadFailedError("the proxy sent a body with its tunnel")

    def timed_out(self, connecting: bool, reading: bool) -> Exception:
        return TimeoutError()


async def _through_socks(
    proxy: SplitResult, credentials: tuple[str, str] | None, target: SplitResult
) -> socket.socket:
    try:
        socks = require_extra("socks")
    except MissingExtraError as error:
        raise Refused(str(error)) from None
    user, password = credentials or (unquote(proxy.username or ""), unquote(proxy.password or ""))
    kind, rdns = socks.ProxyType[proxy.scheme[:6].upper()], proxy.scheme.endswith("h")
    dial = Proxy(
        kind, proxy.hostname or "", proxy.port or 1080, user or None, password or None, rdns
    )
    try:
        sock: socket.socket = await dial.connect(target.hostname or "", _port(target))
    except (OSError, socks.ProxyError) as error:
        _check_files(error)
        raise exceptions.DownloadConnectionRefusedError(
            f"the SOCKS proxy {proxy.hostname} failed: {_cause(error)}"
        ) from None
    return sock


def _check_files(error: Exception) -> None:
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        raise OutOfFilesError("cannot connect: too many files are open (ulimit -n)") from None


def _log_tls(connection: Connection) -> None:
    if tls := connection.transport.get_extra_info("ssl_object"):
        host, subject = tls.server_hostname, (tls.getpeercert() or {}).get("subject")
        logger.debug("%s to %s with %s, certificate %s", tls.version(), host, tls.cipher(), subject)


def _port(url: SplitResult) -> int:
    return url.port or _PORTS[url.scheme]


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error or "") or type(error).__name__
