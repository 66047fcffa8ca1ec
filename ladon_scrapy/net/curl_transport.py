"""The transport of ``backend="curl-cffi"``, which looks like a browser to the server."""

import math
from typing import Any

from curl_cffi import AsyncSession, CurlECode, CurlError, CurlOpt
from curl_cffi.curl import CURL_WRITEFUNC_ERROR
from scrapy import exceptions
from scrapy.settings import BaseSettings

from ladon.networking.urls import host_of
from ladon_scrapy.net.handler import Exchange
from ladon_scrapy.net.tls import bad_certificate, ca_bundle

_ERRORS: dict[int, type[Exception]] = {
    CurlECode.COULDNT_RESOLVE_HOST: exceptions.CannotResolveHostError,
    CurlECode.COULDNT_CONNECT: exceptions.DownloadConnectionRefusedError,
    CurlECode.PARTIAL_FILE: exceptions.ResponseDataLossError,
}


class CurlTransport:
    def __init__(self, settings: BaseSettings, impersonate: str) -> None:
        self._settings = settings
        self._session: Any = AsyncSession(
            impersonate=impersonate,
            verify=settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES") and ca_bundle(),  # type: ignore[arg-type]
            max_clients=settings.getint("CONCURRENT_REQUESTS") or 1000,
            trust_env=False,
            discard_cookies=True,
        )

    async def carry(self, exchange: Exchange) -> None:
        request = exchange.request
        reader = _Reader(exchange)
        try:
            await self._session.request(
                request.method,
                request.url,
                data=request.body or None,
                headers=exchange.header_lines(),
                allow_redirects=False,
                quote=False,
                timeout=None,
                content_callback=reader.on_body,
                curl_options=self._options(exchange, reader),
            )
            reader.begin()
        except CurlError as error:
            raise reader.error or _translated(error, exchange) from None

    def _options(self, exchange: Exchange, reader: "_Reader") -> dict[CurlOpt, Any]:
        total, connect, read = exchange.timeouts
        options: dict[CurlOpt, Any] = {
            CurlOpt.HTTP_CONTENT_DECODING: 0,
            CurlOpt.HEADERFUNCTION: reader.on_header,
            CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
            CurlOpt.TIMEOUT_MS: int(1000 * (total or 0)),
            CurlOpt.CONNECTTIMEOUT_MS: int(1000 * (connect or total or 0)),
            CurlOpt.LOW_SPEED_LIMIT: 1 if read else 0,
            CurlOpt.LOW_SPEED_TIME: math.ceil(read or 0),
            CurlOpt.PROXY: exchange.request.meta.get("proxy") or "",
            CurlOpt.NOPROXY: "",
        }
        if credentials := exchange.proxy_credentials():
            options[CurlOpt.PROXYUSERNAME], options[CurlOpt.PROXYPASSWORD] = credentials
        return options

    async def close(self) -> None:
        await self._session.close()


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
