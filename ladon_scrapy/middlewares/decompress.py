"""Decodes the bodies of responses, in memory or on disk.

The stock middleware passes half a gzip stream as a success, and cannot decode a file.
"""

import asyncio
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.http import Response

from ladon.base.files import atomic_write
from ladon_scrapy.compat import internals
from ladon_scrapy.http11.codings import MOST_CODINGS, STEP, codings_in, decoded, decoded_body
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.exchange import response_class, warn_of_size

_WORTH_A_THREAD = 256 * 1024


class DecompressionMiddleware(HttpCompressionMiddleware):
    def __init__(self, *, crawler: Crawler) -> None:
        super().__init__(crawler=crawler)
        settings, self._stats = crawler.settings, crawler.stats
        self._maxsize = settings.getint("DOWNLOAD_MAXSIZE")
        self._warnsize = settings.getint("DOWNLOAD_WARNSIZE")
        self._most_codings = MOST_CODINGS
        if settings.getpriority("COMPRESSION_MAX_ENCODINGS"):
            self._most_codings = settings.getint("COMPRESSION_MAX_ENCODINGS")

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        accepted = b"identity" if "body_file" in request.meta else b"gzip, deflate, br, zstd"
        internals.default_header(request.headers, b"Accept-Encoding", accepted)

    def process_response(self, request: Request, response: Response) -> Any:  # type: ignore[override]
        lines = internals.header(response.headers, b"content-encoding")
        if not lines or request.method == "HEAD":
            return response
        codings = codings_in(lines)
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
            return self._with_body(request, response, decoded_body(response.body, codings, limit))
        return self._decode_in_thread(request, response, codings, limit)

    async def _decode_in_thread(
        self, request: Request, response: Response, codings: list[str], limit: int
    ) -> Response:
        body = await asyncio.to_thread(decoded_body, response.body, codings, limit)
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


def _decode_file(path: Path, codings: list[str], limit: int, response: Response) -> Response:
    if path.stat().st_size:
        with atomic_write(path, sync=False) as target, path.open("rb") as source:
            chunks = iter(lambda: source.read(STEP), b"")
            target.writelines(decoded(chunks, codings, limit, on_disk=True))
    return response
