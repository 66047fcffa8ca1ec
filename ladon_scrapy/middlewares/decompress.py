"""Content codings, decoded whole and within the size limit, or not at all.

The stock middleware passes half a gzip stream as a success, and cannot decode a file.
"""

import asyncio
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import brotli
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DecompressionError, NotConfigured
from scrapy.http import Response
from zlib_ng import zlib_ng as zlib

from ladon.base.files import atomic_write
from ladon_scrapy.compat import internals
from ladon_scrapy.http11.errors import Refused, too_large
from ladon_scrapy.http11.exchange import response_class

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP = 1024 * 1024
_WORTH_A_THREAD = 256 * 1024
_MOST_CODINGS = 3
_DAMAGE: Any = (zlib.error, brotli.error, zstd.ZstdError, EOFError)


class DecompressionMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._maxsize = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._stats = crawler.stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("COMPRESSION_ENABLED"):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        accepted = b"identity" if "body_file" in request.meta else b"gzip, deflate, br, zstd"
        internals.default_header(request.headers, b"Accept-Encoding", accepted)

    def process_response(self, request: Request, response: Response) -> Any:
        lines = internals.header(response.headers, b"content-encoding")
        if not lines or request.method == "HEAD":
            return response
        names = b",".join(lines).decode("latin-1")
        # Servers put "identity", "none" and charsets here. Those mean that nothing was done.
        codings = [name for part in names.split(",") if (name := part.strip().lower()) in _DECODERS]
        if len(codings) > _MOST_CODINGS:
            raise Refused(f"the body is compressed over {_MOST_CODINGS} times ({request.url})")
        if not codings:
            return response
        limit = request.meta.get("download_maxsize", self._maxsize)
        del response.headers[b"Content-Encoding"]
        self._stats.inc_value("httpcompression/response_count")
        if path := getattr(response, "body_file", None):
            return asyncio.to_thread(_decode_file, Path(path), codings, limit, response)
        if len(response.body) < _WORTH_A_THREAD:
            return self._with_body(response, _decode(response.body, codings, limit))
        return self._decode_aside(response, codings, limit)

    async def _decode_aside(self, response: Response, codings: list[str], limit: int) -> Response:
        return self._with_body(
            response, await asyncio.to_thread(_decode, response.body, codings, limit)
        )

    def _with_body(self, response: Response, body: bytes) -> Response:
        self._stats.inc_value("httpcompression/response_bytes", len(body))
        return response.replace(cls=response_class(response.headers, response.url, body), body=body)


def _decode(body: bytes, codings: list[str], limit: int) -> bytes:
    return b"".join(decoded([body], codings, limit)) if body else b""


def _decode_file(path: Path, codings: list[str], limit: int, response: Response) -> Response:
    if path.stat().st_size:
        with atomic_write(path, sync=False) as target, path.open("rb") as source:
            chunks = iter(lambda: source.read(_STEP), b"")
            target.writelines(decoded(chunks, codings, limit, on_disk=True))
    return response


def decoded(
    chunks: Iterable[bytes], codings: list[str], limit: int, *, on_disk: bool = False
) -> Iterator[bytes]:
    for coding in reversed(codings):
        chunks = _DECODERS[coding](chunks)
    size = 0
    try:
        for chunk in chunks:
            size += len(chunk)
            if 0 < limit < size:
                raise too_large(limit, on_disk)
            yield chunk
    except _DAMAGE as error:
        raise DecompressionError(f"the {', '.join(codings)} body is damaged: {error}") from None


def _members(
    chunks: Iterable[bytes], start: Callable[[bytes], Any], magic: bytes
) -> Iterator[bytes]:
    """Decode streams that follow one another. What follows the last one is ignored."""
    decoder = None
    for chunk in chunks:
        while chunk:
            if decoder is not None and decoder.eof and chunk[:1] != magic:
                return
            if decoder is None or decoder.eof:
                decoder = start(chunk)
            while piece := decoder.decompress(chunk, _STEP):
                yield piece
                if decoder.eof:
                    break
                chunk = getattr(decoder, "unconsumed_tail", b"")
            chunk = decoder.unused_data if decoder.eof else b""
    if decoder is None or not decoder.eof:
        raise EOFError("it ends too early")


def _gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return _members(chunks, lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS), b"\x1f")


def _deflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    # RFC 9110, section 8.4.1.2: some servers leave out the zlib wrapper.
    def start(head: bytes) -> Any:
        return zlib.decompressobj(zlib.MAX_WBITS if head[0] & 0x0F == 8 else -zlib.MAX_WBITS)

    return _members(chunks, start, b"")


def _zstd(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return _members(chunks, lambda _: zstd.ZstdDecompressor(), b"\x28")


def _brotli(chunks: Iterable[bytes]) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    for chunk in chunks:
        while piece := decoder.process(chunk, output_buffer_limit=_STEP):
            yield piece
            chunk = b""
    if not decoder.is_finished():
        raise EOFError("it ends too early")


_DECODERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}
