"""Content codings, decoded whole and within the size limit, or not at all.

The stock middleware passes half a gzip stream as a success, and cannot decode a file.
"""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import brotli
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.exceptions import DecompressionError
from scrapy.http import Response
from zlib_ng import zlib_ng as zlib

from ladon.base.files import atomic_write
from ladon_scrapy.compat import internals
from ladon_scrapy.http11.errors import Refused, too_large
from ladon_scrapy.http11.exchange import response_class, warn_of_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP = 1024 * 1024
_WORTH_A_THREAD = 256 * 1024
_MOST_CODINGS = 5  # as curl. Scrapy's default of 1 would refuse a page that a proxy gzipped again
_DAMAGE: Any = (zlib.error, brotli.error, zstd.ZstdError, EOFError)


class DecompressionMiddleware(HttpCompressionMiddleware):
    def __init__(self, *, crawler: Crawler) -> None:
        super().__init__(crawler=crawler)
        settings, self._stats = crawler.settings, crawler.stats
        self._maxsize = settings.getint("DOWNLOAD_MAXSIZE")
        self._warnsize = settings.getint("DOWNLOAD_WARNSIZE")
        self._most_codings = _MOST_CODINGS
        if settings.getpriority("COMPRESSION_MAX_ENCODINGS"):
            self._most_codings = settings.getint("COMPRESSION_MAX_ENCODINGS")

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        accepted = b"identity" if "body_file" in request.meta else b"gzip, deflate, br, zstd"
        internals.default_header(request.headers, b"Accept-Encoding", accepted)

    def process_response(self, request: Request, response: Response) -> Any:  # type: ignore[override]
        lines = internals.header(response.headers, b"content-encoding")
        if not lines or request.method == "HEAD":
            return response
        names = b",".join(lines).decode("latin-1")
        # Servers put "identity", "none" and charsets here. Those mean that nothing was done.
        codings = [name for part in names.split(",") if (name := part.strip().lower()) in _DECODERS]
        if len(codings) > self._most_codings:
            raise Refused(
                f"the body is compressed over {self._most_codings} times, which "
                f"COMPRESSION_MAX_ENCODINGS does not allow ({request.url})"
            )
        if not codings:
            return response
        limit = request.meta.get("download_maxsize", self._maxsize)
        del response.headers[b"Content-Encoding"]
        self._stats.inc_value("httpcompression/response_count")
        if path := getattr(response, "body_file", None):
            return asyncio.to_thread(_decode_file, Path(path), codings, limit, response)
        if len(response.body) < _WORTH_A_THREAD:
            return self._with_body(request, response, _decode(response.body, codings, limit))
        return self._decode_in_thread(request, response, codings, limit)

    async def _decode_in_thread(
        self, request: Request, response: Response, codings: list[str], limit: int
    ) -> Response:
        body = await asyncio.to_thread(_decode, response.body, codings, limit)
        return self._with_body(request, response, body)

    def _with_body(self, request: Request, response: Response, body: bytes) -> Response:
        warnsize = internals.get_warnsize(request.meta, self._warnsize)
        if len(response.body) <= warnsize < len(body):  # or the handler has warned
            warn_of_size(request.url, len(body), warnsize)
        self._stats.inc_value("httpcompression/response_bytes", len(body))
        # Not replace(), which would keep a text encoding that was guessed from compressed bytes.
        parts = {name: getattr(response, name) for name in Response.attributes}
        parts["body"], parts["headers"] = body, None
        plain = response_class(response.headers, response.url, body)(**parts)
        plain.headers = response.headers  # a copy would check each name against all the others
        return plain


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
                chunk = b""
            chunk = decoder.unused_data if decoder.eof else b""
    if decoder is not None and (
        decoder.eof or (isinstance(decoder, _Inflater) and decoder.lacks_only_trailer())
    ):
        return
    raise EOFError("it ends too early")


class _Inflater:
    """Inflates gzip, zlib or bare deflate data. Servers send each under the others' names."""

    eof = False
    unused_data = b""

    def __init__(self, start: bytes, may_be_bare: bool) -> None:
        self._is_gzip, self._size = start[0] == 0x1F, 0
        self._is_bare = may_be_bare and not self._is_gzip and start[0] & 0x0F != 8
        self._add_to_checksum = zlib.crc32 if self._is_gzip else zlib.adler32
        self._checksum = self._add_to_checksum(b"")
        self._zlib: Any = zlib.decompressobj(
            -zlib.MAX_WBITS if self._is_bare else 32 + zlib.MAX_WBITS
        )

    def decompress(self, data: bytes, most: int) -> bytes:
        piece: bytes = self._zlib.decompress(self._zlib.unconsumed_tail + data, most)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self._size += len(piece)
        if not self.eof:  # or zlib has checked its own
            self._checksum = self._add_to_checksum(piece, self._checksum)
        return piece

    def lacks_only_trailer(self) -> bool:
        """Whether the rest of the right trailer would end the stream, with no more data."""
        if self._is_bare:
            return False
        trailer = self._checksum.to_bytes(4, "big")
        if self._is_gzip:
            trailer = trailer[::-1] + (self._size % 2**32).to_bytes(4, "little")
        for received in range(len(trailer)):
            trial = self._zlib.copy()
            with contextlib.suppress(*_DAMAGE):
                if not trial.decompress(trailer[received:]) and trial.eof:
                    return True
        return False


def _gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return _members(chunks, lambda start: _Inflater(start, may_be_bare=False), b"\x1f")


def _deflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    # RFC 9110, section 8.4.1.2: some servers leave out the zlib wrapper.
    return _members(chunks, lambda start: _Inflater(start, may_be_bare=True), b"\x1f")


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
