"""One request and its response, as a transport sees them."""

import base64
import ipaddress
import logging
from functools import lru_cache
from time import monotonic
from typing import Any, BinaryIO

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadTimeoutError, StopDownload
from scrapy.http import Headers, Response
from scrapy.http.response.body_file import BodyFileResponse
from scrapy.responsetypes import responsetypes

from ladon_scrapy.compat import internals
from ladon_scrapy.http11.errors import too_large
from ladon_scrapy.http11.head import Head

logger = logging.getLogger(__name__)
_address = lru_cache(maxsize=1024)(ipaddress.ip_address)
_REDIRECTS = frozenset({301, 302, 303, 307, 308})

REASON = "ladon_reason"
CONNECT_TIMEOUT = "ladon_connect_timeout"
READ_TIMEOUT = "ladon_read_timeout"
SEND_NOTIFIER = "ladon_departure"


class Limits:
    """What the settings allow a download whose meta says nothing."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.maxsize = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self.warnsize = crawler.settings.getint("DOWNLOAD_WARNSIZE")
        self.timeout = crawler.settings.getfloat("DOWNLOAD_TIMEOUT")
        self.fail_on_dataloss = crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")


class Exchange:
    """One request on its way out, and its response as it comes in."""

    file: BinaryIO | None = None
    peer: str | None = None
    certificate: bytes | None = None
    has_begun = False
    needs_body = True

    def __init__(self, limits: Limits, request: Request) -> None:
        meta = request.meta
        self.request = request
        self._limits = limits
        self._maxsize: int = meta.get("download_maxsize", limits.maxsize)
        self._chunks: list[bytes] = []
        self._size = 0
        self.started = monotonic()
        self._notifier = meta.get(SEND_NOTIFIER)
        if self._notifier is not None:
            self._notifier.promised = True
        total = meta.get("download_timeout", limits.timeout)
        connect, read = meta.get(CONNECT_TIMEOUT), meta.get(READ_TIMEOUT)
        self.timeouts: tuple[float | None, float | None, float | None] = (
            # A download may take as long as bytes keep arriving.
            (None, connect or total, read or total)
            if meta.get("body_file")
            else (total, connect, read)
        )

    def proxy_headers(self) -> dict[str, str]:
        headers = dict(Headers(self.request.meta.get("proxy_headers")).to_tuple_list())
        if credentials := self.request.headers.get(b"Proxy-Authorization"):
            headers["Proxy-Authorization"] = credentials.decode()
        return headers

    def proxy_credentials(self) -> tuple[str, str] | None:
        """The user and password, back from the header that Scrapy's proxy middleware made."""
        if not (header := self.request.headers.get(b"Proxy-Authorization")):
            return None
        encoding = self._limits.crawler.settings["HTTPPROXY_AUTH_ENCODING"]
        user, _, password = base64.b64decode(header.split()[-1]).decode(encoding).partition(":")
        return user, password

    def timed_out(self, connecting: bool, reading: bool) -> DownloadTimeoutError:
        total, connect, read = self.timeouts
        if connecting:
            return DownloadTimeoutError(
                f"timed out: no connection within {connect or total or 0:g} s"
            )
        if reading and read:
            return DownloadTimeoutError(f"timed out: no data for {read:g} s")
        return DownloadTimeoutError(f"timed out: no whole response within {total or 0:g} s")

    def sent(self) -> None:
        if self._notifier is not None:
            self._notifier.announce()

    def begin(self, head: Head) -> None:
        meta, status, length = self.request.meta, head.status, head.length
        meta["download_latency"] = monotonic() - self.started
        meta[REASON] = head.reason.decode("latin-1")
        self._head, self._headers = head, Headers()
        internals.put_raw_headers(self._headers, dict(head.fields.values()))
        self.has_begun = True
        if status in _REDIRECTS and self._headers.get(b"Location"):
            self.needs_body = not self._follows(status)
        if path := meta.get("body_file"):
            self.file = open(path, "wb")  # noqa: SIM115
        if internals.is_heard(self._limits.crawler, signals.headers_received):
            self._signal(signals.headers_received, headers=self._headers, body_length=length)
        if length and self.request.method != "HEAD" and status != 304:
            self._check_size(length)

    def _follows(self, status: int) -> bool:
        """Whether Scrapy's redirect middleware will follow this status."""
        meta, crawler = self.request.meta, self._limits.crawler
        codes = meta.get("redirect_http_codes", crawler.settings.getlist("REDIRECT_HTTP_CODES"))
        return (
            crawler.settings.getbool("REDIRECT_ENABLED")
            and not (meta.get("dont_redirect") or meta.get("handle_httpstatus_all"))
            and status in map(int, codes or ())
            and status not in meta.get("handle_httpstatus_list", ())
            and status not in getattr(crawler.spider, "handle_httpstatus_list", ())
        )

    @property
    def accepts_partial_body(self) -> bool:
        fails = self.request.meta.get("download_fail_on_dataloss", self._limits.fail_on_dataloss)
        return self.has_begun and not (fails and self.needs_body)

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._check_size(self._size)
        if self.file is None:
            self._chunks.append(chunk)
        else:
            self.file.write(chunk)
        if internals.is_heard(self._limits.crawler, signals.bytes_received):
            self._signal(signals.bytes_received, data=chunk)

    def response(self, *flags: str) -> Response:
        url, headers, meta = self.request.url, self._headers, self.request.meta
        response: Response
        status, fields = self._head.status, self._head.fields
        if self.file is not None:
            response = BodyFileResponse(url, status, body_file=meta["body_file"])
        else:
            body = b"".join(self._chunks)
            content_type = None if b"content-encoding" in fields else fields.get(b"content-type")
            cls = _class_by_type(content_type[1][-1]) if content_type else Response
            if cls is Response:
                cls = response_class(headers, url, body)
            response = cls(url, status, body=body)
        if 0 < (limit := internals.get_warnsize(meta, self._limits.warnsize)) < self._size:
            warn_of_size(url, self._size, limit)
        response.headers = headers
        response.protocol = f"HTTP/{self._head.version}"
        response.certificate = self.certificate
        response.ip_address = _address(self.peer) if self.peer else None
        if flags:
            response.flags.extend(flags)
        return response

    def _check_size(self, size: int) -> None:
        if 0 < self._maxsize < size:
            raise too_large(self._maxsize, self.file is not None)

    def _signal(self, signal: object, **facts: Any) -> None:
        for _, result in internals.tell(self._limits.crawler, signal, self.request, **facts):
            if isinstance(stop := getattr(result, "value", None), StopDownload):
                raise stop


def warn_of_size(url: str, size: int, limit: int) -> None:
    logger.warning(
        "The body of %s has %d bytes, which is larger than the download warn size (%d)",
        url.partition("?")[0],  # the query may hold default params
        size,
        limit,
    )


_class_by_type = lru_cache(maxsize=256)(responsetypes.from_content_type)


def response_class(headers: Headers, url: str, body: bytes) -> type[Response]:
    """What ``responsetypes.from_args`` gives, with its commonest case remembered."""
    content_type = internals.header(headers, b"content-type")
    if content_type and (cls := _class_by_type(content_type[-1])) is not Response:
        return Response if internals.header(headers, b"content-encoding") else cls
    return responsetypes.from_args(headers=headers, url=url, body=body)
