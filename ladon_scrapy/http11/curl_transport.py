"""The transport of ``backend="curl-cffi"``, which looks like a browser to the server."""

import asyncio
import math
import os
from time import monotonic
from typing import Any, cast

from curl_cffi import AsyncCurl, Curl, CurlECode, CurlError, CurlMOpt, CurlOpt
from curl_cffi.curl import CURL_WRITEFUNC_ERROR
from curl_cffi.requests.impersonate import resolve_latest_browser_type
from scrapy import exceptions
from scrapy.settings import BaseSettings

from ladon.base.errors import UsageError
from ladon.networking.urls import host_of
from ladon_scrapy.compat.curl import call_before_each_request
from ladon_scrapy.http11.errors import Refused, StaleConnectionError
from ladon_scrapy.http11.exchange import Exchange
from ladon_scrapy.http11.guard import GUARD, permitted_addresses
from ladon_scrapy.http11.head import Head, invalid
from ladon_scrapy.http11.headers import checked_headers
from ladon_scrapy.http11.pool import MOST_IDLE, connection_limit
from ladon_scrapy.http11.state import wire_state
from ladon_scrapy.http11.tls import bad_certificate, ca_bundle, client_certificate

_ERRORS: dict[int, type[Exception]] = {
    CurlECode.COULDNT_RESOLVE_HOST: exceptions.CannotResolveHostError,
    CurlECode.COULDNT_RESOLVE_PROXY: exceptions.CannotResolveHostError,
    CurlECode.COULDNT_CONNECT: exceptions.DownloadConnectionRefusedError,
    CurlECode.PARTIAL_FILE: exceptions.ResponseDataLossError,
}


class CurlTransport:
    def __init__(self, settings: BaseSettings, browser: str) -> None:
        self._browser, self._settings = browser, settings
        self._verify = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        self._bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._dns_seconds = 60 if settings.getbool("DNSCACHE_ENABLED") else 0
        self._multi = cast(Any, AsyncCurl())  # it keeps the connections
        # A transfer's name lookup takes two more descriptors.
        limit = max(connection_limit() // 3, 1)
        self._room = asyncio.Semaphore(limit)
        self._multi.setopt(CurlMOpt.MAXCONNECTS, min(limit, MOST_IDLE))

    async def carry(self, exchange: Exchange) -> None:
        async with self._room:
            exchange.started = monotonic()
            await self._transfer(exchange)

    async def _transfer(self, exchange: Exchange) -> None:
        curl, reader = Curl(), _Reader(exchange)
        callback = call_before_each_request(curl, reader.on_request)
        try:
            for option, value in self._options(exchange, reader).items():
                curl.setopt(option, value)
            curl.impersonate(self._browser)
            await self._multi.add_handle(curl)
            reader.end()
        except CurlError as error:
            if error.code == CurlECode.PARTIAL_FILE:
                reader.begin()
            raise reader.error or _translated(error, exchange) from None
        except asyncio.CancelledError:
            self._multi.remove_handle(curl)
            raise
        finally:
            curl.close()
            del callback

    def _options(self, exchange: Exchange, reader: _Reader) -> dict[CurlOpt, Any]:
        request, (total, connect, read) = exchange.request, exchange.timeouts
        lines = [
            (name, value)
            for name, values in request.headers.items()
            if name.lower() != b"proxy-authorization"
            for value in values
        ]
        checked_headers(dict(lines))
        options: dict[CurlOpt, Any] = {
            CurlOpt.URL: request.url,
            CurlOpt.HTTPHEADER: [name + b": " + value for name, value in lines],
            CurlOpt.PATH_AS_IS: 1,
            CurlOpt.DNS_CACHE_TIMEOUT: self._dns_seconds,
            CurlOpt.FRESH_CONNECT: int(wire_state(request).needs_new_connection),
            CurlOpt.HEADERFUNCTION: reader.on_header,
            CurlOpt.WRITEFUNCTION: reader.on_body,
            CurlOpt.HTTP_CONTENT_DECODING: 0,
            CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
            CurlOpt.TIMEOUT_MS: int(1000 * (total or 0)),
            CurlOpt.CONNECTTIMEOUT_MS: int(1000 * (connect or total or 0)),
            CurlOpt.LOW_SPEED_LIMIT: 1 if read else 0,
            CurlOpt.LOW_SPEED_TIME: math.ceil(read or 0),
            CurlOpt.SSL_VERIFYPEER: int(self._verify),
            CurlOpt.SSL_VERIFYHOST: 2 * self._verify,
            CurlOpt.PROXY: request.meta.get("proxy") or "",  # and not the environment's
            CurlOpt.NOPROXY: "",
        }
        if request.url.startswith("https") or request.meta.get("proxy"):
            options |= self._tls_options()
        if request.method == "HEAD":
            options[CurlOpt.NOBODY] = 1
        elif request.method != "GET":
            options[CurlOpt.CUSTOMREQUEST] = request.method
            options |= {CurlOpt.POSTFIELDSIZE: len(request.body), CurlOpt.POSTFIELDS: request.body}
            options[CurlOpt.FRESH_CONNECT] = 1  # it cannot be sent again if a kept one has closed
        if bind := request.meta.get("bindaddress", self._bind):
            options[CurlOpt.INTERFACE] = bind if isinstance(bind, str) else bind[0]
        if credentials := exchange.proxy_credentials():
            options[CurlOpt.PROXYUSERNAME], options[CurlOpt.PROXYPASSWORD] = credentials
        return options

    def _tls_options(self) -> dict[CurlOpt, Any]:
        options = {}
        if self._verify:
            path = ca_bundle()
            options[CurlOpt.CAPATH if os.path.isdir(path) else CurlOpt.CAINFO] = path
        if files := client_certificate(self._settings):
            options |= {CurlOpt.SSLCERT: files[0], CurlOpt.SSLKEY: files[1] or files[0]}
        return options

    async def close(self) -> None:
        await self._multi.close()


def browser_named(name: str) -> str:
    """The version that a name such as "chrome" stands for."""
    curl = Curl()
    try:
        browser: str = resolve_latest_browser_type(name)  # type: ignore[no-untyped-call]
        if curl.impersonate(browser):
            raise UsageError(f"impersonate: curl-cffi knows no browser {name!r}")
    finally:
        curl.close()
    return browser


class _Reader:
    """curl's callbacks. An exception cannot cross them, so it is kept and curl is told to stop."""

    def __init__(self, exchange: Exchange) -> None:
        self.error: Exception | None = None
        self._exchange = exchange
        self._lines: list[bytes] = []
        self._begun = self._sent = False
        self._left = 0

    def on_request(self, address: str) -> bool:
        """When a kept connection has closed, curl would send the request again at once, unpaced."""
        if self._sent:
            self.error = StaleConnectionError("the connection was closed before a response")
            return False
        request = self._exchange.request
        if GUARD in request.meta and not request.meta.get("proxy"):
            try:  # curl's own lookup may have found other addresses than those checked ahead
                permitted_addresses(request.meta[GUARD], request.url, [address])
            except Refused as refusal:
                self.error = refusal
                return False
        self._sent, self._exchange.peer = True, address
        self._exchange.sent()
        return True

    def on_header(self, line: bytes) -> int:
        if not self._lines or self._lines[-1].strip():
            self._lines.append(line)
        elif line[:5].upper() == b"HTTP/":  # an interim response came before. Or it is a trailer.
            self._lines = [line]
        return len(line)

    def on_body(self, chunk: bytes) -> int:
        try:
            self.begin()
            self._left -= len(chunk)
            self._exchange.add(chunk)
        except Exception as error:
            self.error = error
            return CURL_WRITEFUNC_ERROR
        return len(chunk)

    def begin(self) -> None:
        if self._begun:
            return
        self._begun = True
        if not self._lines or self._lines[-1].strip():
            raise invalid("its head was cut short")
        head = Head(data := b"".join(self._lines))
        if head.chunked and b"\ntransfer-encoding:" not in data.lower():
            raise invalid("its Transfer-Encoding is malformed")  # curl would not decode the chunks
        if self._exchange.request.method != "HEAD" and head.status not in (204, 304):
            self._left = head.length or head.length_at_close or 0
        self._exchange.begin(head)

    def end(self) -> None:
        """curl does not check a body against a ``Content-Length`` that it finds malformed."""
        self.begin()
        if self._left > 0:
            raise exceptions.ResponseDataLossError("the body was cut short")


def _translated(error: CurlError, exchange: Exchange) -> Exception:
    text = str(error).partition(") ")[2].partition(". See ")[0] or str(error)
    if error.code == CurlECode.OPERATION_TIMEDOUT:
        return exchange.timed_out("onnect" in text, "too slow" in text)
    if error.code == CurlECode.PEER_FAILED_VERIFICATION:
        return bad_certificate(host_of(exchange.request.url), text)
    return _ERRORS.get(error.code, exceptions.DownloadFailedError)(text)
