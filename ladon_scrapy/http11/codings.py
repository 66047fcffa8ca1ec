"""Content codings, decoded whole and within the size limit, or not at all."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from typing import Any

import brotli
from scrapy.exceptions import DecompressionError
from scrapy.http import Response
from zlib_ng import zlib_ng as zlib

from ladon_scrapy.compat import internals
from ladon_scrapy.http11.errors import Refused, too_large
from ladon_scrapy.http11.exchange import response_class

STEP = 1024 * 1024
MOST_CODINGS = 5  # as curl. Scrapy's default of 1 would refuse a page that a proxy gzipped again
_LARGEST_PREVIEW = 4 * 1024**2
_DAMAGE: Any = (zlib.error, brotli.error, zstd.ZstdError, EOFError)


def codings_in(lines: list[bytes]) -> list[str]:
    """The codings that these ``Content-Encoding`` values name."""
    names = b",".join(lines).decode("latin-1")
    # Servers put "identity", "none" and charsets here. Those mean that nothing was done.
    return [name for part in names.split(",") if (name := part.strip().lower()) in _DECODERS]


def preview(response: Response) -> Response:
    """A decoded copy, for those who see a response before it is decoded. Failing that, itself."""
    codings = codings_in(internals.header(response.headers, b"content-encoding") or [])
    if not 0 < len(codings) <= MOST_CODINGS or hasattr(response, "body_file"):
        return response
    try:
        body = decoded_body(response.body, codings, _LARGEST_PREVIEW)
    except DecompressionError, Refused:
        return response
    headers = response.headers.copy()
    del headers[b"Content-Encoding"]
    return response_class(headers, response.url, body)(response.url, response.status, headers, body)


def decoded_body(body: bytes, codings: list[str], limit: int) -> bytes:
    return b"".join(decoded([body], codings, limit)) if body else b""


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
            while piece := decoder.decompress(chunk, STEP):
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
        while piece := decoder.process(chunk, output_buffer_limit=STEP):
            yield piece
            chunk = b""
    if not decoder.is_finished():
        raise EOFError("it ends too early")


_DECODERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}
