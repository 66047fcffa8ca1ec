"""The transport of ``backend="curl-cffi"``, which looks like a browser to the server."""

import asyncio
import math
from typing import Any

from curl_cffi import AsyncCurl, Curl, CurlECode, CurlError, CurlOpt
from curl_cffi.curl import CURL_WRITEFUNC_ERROR
from curl_cffi.requests.impersonate import resolve_latest_browser_type
from scrapy import exceptions
from scrapy.settings import BaseSettings

from ladon.base.errors import UsageError
from ladon.networking.urls import host_of
from ladon_scrapy.http11.exchange import Exchange
from ladon_scrapy.http11.headers import checked_headers
from ladon_scrapy.http11.tls import bad_certificate, ca_bundle

_ERRORS: dict[int, type[Exception]] = {
    CurlECode.COULDNT_RESOLVE_HOST: exceptions.CannotResolveHostError,
    CurlECode.COULDNT_CONNECT: exceptions.DownloadConnectionRefusedError,
    CurlECode.PARTIAL_FILE: exceptions.ResponseDataLossError,
}


class CurlTransport:
    def __init__(self, settings: BaseSettings, browser: str) -> None:
        self._browser = browser
        self._verify = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        self._bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._multi: Any = AsyncCurl()  # it keeps the connections

    async def carry(self, exchange: Exchange) -> None:
        curl, reader = Curl(), _Reader(exchange)
        try:
            for option, value in self._options(exchange, reader).items():
                curl.setopt(option, value)
            curl.impersonate(self._browser)
            await self._multi.add_handle(curl)
            reader.begin()
        except CurlError as error:
            raise reader.error or _translated(error, exchange) from None
        except asyncio.CancelledError:
            self._multi.remove_handle(curl)
            raise
        finally:
            curl.close()

    def _options(self, exchange: Exchange, reader: "_Reader") -> dict[CurlOpt, Any]:
        request, (total, connect, read) = exchange.request, exchange.timeouts
        lines = [
            line
            for line in request.headers.to_tuple_list()
            if line[0].lower() != "proxy-authorization"
        ]
        checked_headers(dict(lines))
        options: dict[CurlOpt, Any] = {
            CurlOpt.URL: request.url,
            CurlOpt.HTTPHEADER: [f"{name}: {value}".encode() for name, value in lines],
            CurlOpt.HEADERFUNCTION: reader.on_header,
            CurlOpt.WRITEFUNCTION: reader.on_body,
            CurlOpt.HTTP_CONTENT_DECODING: 0,
            CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
            CurlOpt.TIMEOUT_MS: int(1000 * (total or 0)),
            CurlOpt.CONNECTTIMEOUT_MS: int(1000 * (connect or total or 0)),
            CurlOpt.LOW_SPEED_LIMIT: 1 if read else 0,
            CurlOpt.LOW_SPEED_TIME: math.ceil(read or 0),
            CurlOpt.CAINFO: ca_bundle(),
            CurlOpt.SSL_VERIFYPEER: int(self._verify),
            CurlOpt.SSL_VERIFYHOST: 2 * self._verify,
            CurlOpt.PROXY: request.meta.get("proxy") or "",  # and not the environment's
            CurlOpt.NOPROXY: "",
        }
        if request.method == "HEAD":
            options[CurlOpt.NOBODY] = 1
        elif request.method != "GET":
            options[CurlOpt.CUSTOMREQUEST] = request.method
            options |= {CurlOpt.POSTFIELDSIZE: len(request.body), CurlOpt.POSTFIELDS: request.body}
            # curl would send it again if a kept connection failed.
            options[CurlOpt.FRESH_CONNECT] = 1
        if bind := request.meta.get("bindaddress", self._bind):
            options[CurlOpt.INTERFACE] = bind if isinstance(bind, str) else bind[0]
        if credentials := exchange.proxy_credentials():
            options[CurlOpt.PROXYUSERNAME], options[CurlOpt.PROXYPASSWORD] = credentials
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
        self._begun = False

    def on_header(self, line: bytes) -> int:
        self._exchange.sent()  # the first sign of it that curl gives
        if line.startswith(b"HTTP/"):
            self._lines.clear()  # an interim response came before
        self._lines.append(line.strip())
        return len(line)

    def on_body(self, chunk: bytes) -> int:
        try:
            self.begin()
            self._exchange.add(chunk)
        except Exception as error:
            self.error = error
            return CURL_WRITEFUNC_ERROR
        return len(chunk)

    def begin(self) -> None:
        if self._begun:
            return
        self._begun = True
        protocol, status, *reason = self._lines[0].decode("latin-1").split(None, 2)
        fields = (line.partition(b":") for line in self._lines[1:] if b":" in line)
        pairs = [(name, value.strip()) for name, _, value in fields]
        lengths = [int(v) for name, v in pairs if name.lower() == b"content-length" and v.isdigit()]
        self._exchange.begin(
            int(status), "".join(reason), protocol, pairs, max(lengths, default=None)
        )


def _translated(error: CurlError, exchange: Exchange) -> Exception:
    text = str(error).partition(") ")[2].partition(". See ")[0] or str(error)
    if error.code == CurlECode.OPERATION_TIMEDOUT:
        return exchange.timed_out("onnect" in text, "too slow" in text)
    if error.code == CurlECode.PEER_FAILED_VERIFICATION:
        return bad_certificate(host_of(exchange.request.url), text)
    return _ERRORS.get(error.code, exceptions.DownloadFailedError)(text)
