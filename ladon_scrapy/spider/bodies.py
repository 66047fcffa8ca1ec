"""What is kept of a response for its children, which may wait in their thousands."""

import os
import tempfile
from functools import lru_cache
from typing import IO
from weakref import WeakKeyDictionary

from scrapy.http import Response, TextResponse


def with_body(response: Response, body: bytes) -> Response:
    """``Response.replace`` would decode the old body first."""
    cls = type(response) if isinstance(response, TextResponse) else Response
    copy = cls(response.url, response.status, body=body, request=response.request)
    copy.headers, copy.flags = response.headers, response.flags
    return copy


class BodyStore:
    """Keeps bodies in a temporary file, since a middleware may judge a request by its page."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: WeakKeyDictionary[Response, tuple[int, int]] = WeakKeyDictionary()
        self._read = lru_cache(maxsize=16)(self._read_back)

    def put_away(self, response: Response) -> Response:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="ladon-")  # noqa: SIM115
        kept = with_body(response, b"")
        self._places[kept] = self._file.seek(0, os.SEEK_END), self._file.write(response.body)
        return kept

    def restored(self, response: Response) -> Response:
        return self._read(response) if response in self._places else response

    def _read_back(self, kept: Response) -> Response:
        assert self._file is not None
        offset, size = self._places[kept]
        self._file.seek(offset)
        return with_body(kept, self._file.read(size))

    def close(self) -> None:
        self._places.clear()
        self._read.cache_clear()
        if self._file is not None:
            self._file.close()
