"""The default transport."""

import math
import ssl
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from scrapy import exceptions
from scrapy.settings import BaseSettings
from yarl import URL

from ladon_scrapy import internals
from ladon_scrapy.explain import MissingExtraError
from ladon_scrapy.extras import require_extra
from ladon_scrapy.net.handler import Exchange
from ladon_scrapy.net.ticket import Refused
from ladon_scrapy.net.tls import bad_certificate, ca_bundle

_EXCHANGE: ContextVar[Exchange] = ContextVar("ladon_exchange")
_Credentials = tuple[str, str] | None
_LONGEST_HEADER = 128 * 1024


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        exchange = _EXCHANGE.get()
        exchange.sent()
        if (transport := connection.transport) is not None:
            exchange.peer = (transport.get_extra_info("peername") or [None])[0]
            if tls := transport.get_extra_info("ssl_object"):
                exchange.certificate = tls.getpeercert(binary_form=True)
        try:
            return await super().start(connection)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            # For these two, aiohttp would send the request again, outside our pacing and count.
            raise exceptions.DownloadFailedError(
                f"the connection was closed or reset before a response ({_cause(error)})"
            ) from None


@lru_cache(maxsize=64)
def _timeout(
    total: float | None, connect: float | None, read: float | None
) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total, connect, read, ceil_threshold=math.inf)


class AiohttpTransport:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self._bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._sessions: dict[object, aiohttp.ClientSession] = {}

    async def carry(self, exchange: Exchange) -> None:
        request = exchange.request
        headers = exchange.header_lines()
        options: dict[str, Any] = {}
        secure, socks = request.url.startswith("https"), None
        if proxy := request.meta.get("proxy"):
            if proxy.lower().startswith("socks"):
                socks = (proxy, exchange.proxy_credentials())
            else:
                options["proxy"] = proxy if "://" in proxy else f"http://{proxy}"
                if secure:
                    options["proxy_headers"] = exchange.proxy_headers()
                else:
                    headers += exchange.proxy_headers().items()
        if secure or (proxy and proxy.startswith("https")):
            options["ssl"] = self._tls
        session = self._session(socks, request.meta.get("bindaddress", self._bind))
        _EXCHANGE.set(exchange)
        try:
            async with session.request(
                request.method,
                URL(request.url, encoded=True),
                data=request.body or None,
                headers=headers,
                timeout=_timeout(*exchange.timeouts),
                allow_redirects=False,
                **options,
            ) as response:
                version = "HTTP/1.0" if response.version == (1, 0) else "HTTP/1.1"
                exchange.begin(
                    response.status,
                    response.reason,
                    version,
                    response.raw_headers,
                    response.content_length,
                )
                content = response.content
                while not content.at_eof():
                    if chunk := await content.readany():
                        exchange.add(chunk)
        except (aiohttp.ClientError, TimeoutError, ssl.SSLError, ConnectionError) as error:
            raise _translated(error, exchange) from None
        except Exception as error:
            if socks and type(error).__module__.startswith(("aiohttp_socks", "python_socks")):
                raise exceptions.DownloadFailedError(f"the SOCKS proxy failed: {error}") from None
            raise

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = internals.ssl_context(self._settings)
        if context.verify_mode != ssl.CERT_NONE:
            context.load_verify_locations(ca_bundle())
        return context

    def _session(self, socks: tuple[str, _Credentials] | None, bind: Any) -> aiohttp.ClientSession:
        address = (bind, 0) if isinstance(bind, str) else bind and tuple(bind)
        if (session := self._sessions.get((socks, address))) is None:
            keepalive = self._settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT")
            options: dict[str, Any] = {
                "limit": 0,  # the pacer's job
                "local_addr": address,
                "resolver": aiohttp.ThreadedResolver(),  # aiodns leaves a thread behind
                "ttl_dns_cache": 300,
                "keepalive_timeout": keepalive or None,
                "force_close": not keepalive,
            }
            session = self._sessions[socks, address] = aiohttp.ClientSession(
                connector=self._socks(*socks, options)
                if socks
                else aiohttp.TCPConnector(**options),
                cookie_jar=aiohttp.DummyCookieJar(),
                response_class=_Response,
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                max_line_size=_LONGEST_HEADER,
                max_field_size=_LONGEST_HEADER,
            )
        return session

    def _socks(self, proxy: str, credentials: _Credentials, options: dict[str, Any]) -> Any:
        try:
            socks = require_extra("socks")
        except MissingExtraError as error:
            raise Refused(str(error)) from None
        url = URL(proxy)
        user, password = credentials or (url.user, url.password)
        del options["resolver"]
        return socks.ProxyConnector(
            proxy_type=socks.ProxyType[url.scheme[:6].upper()],
            host=url.host,
            port=url.port or 1080,
            username=user,
            password=password,
            rdns=url.scheme.endswith("h"),
            **options,
        )


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or type(error).__name__)


def _translated(error: Exception, exchange: Exchange) -> Exception:
    if isinstance(error, TimeoutError):
        return exchange.timed_out(
            isinstance(error, aiohttp.ConnectionTimeoutError),
            isinstance(error, aiohttp.SocketTimeoutError),
        )
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return bad_certificate(error.host, getattr(error.certificate_error, "verify_message", ""))
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return exceptions.CannotResolveHostError(f"cannot resolve {error.host}: {_cause(error)}")
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return exceptions.DownloadFailedError(f"the TLS handshake failed: {_cause(error)}")
    if isinstance(error, aiohttp.ClientConnectorError):
        whom = "the proxy " * isinstance(error, aiohttp.ClientProxyConnectionError)
        why = "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else None
        return exceptions.DownloadConnectionRefusedError(
            f"cannot connect to {whom}{error.host}:{error.port}: {why or _cause(error)}"
        )
    if isinstance(error, aiohttp.ClientPayloadError):
        return exceptions.ResponseDataLossError("the body was cut short")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return exceptions.DownloadFailedError(
            f"the proxy refused a tunnel with HTTP {error.status}"
        )
    if isinstance(error, aiohttp.ClientResponseError):
        why = error.message.strip().partition("\n")[0]
        return exceptions.DownloadFailedError(f"the response is not valid HTTP: {why}")
    if isinstance(error, aiohttp.InvalidURL):
        return Refused("the URL or its proxy is not valid")
    return exceptions.DownloadFailedError(f"the connection failed: {_cause(error)}")
