"""The value of a ``download()``."""

import weakref
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

_CHUNK = 64 * 1024


class Download:
    """A response whose body is a temporary file, at ``path``.

    The file is removed by ``close()``, or else when this object is collected or Python exits.
    """

    def __init__(self, path: Path, meta: Mapping[str, Any]) -> None:
        self.path = path
        self._meta = meta
        self._remove = weakref.finalize(self, path.unlink, missing_ok=True)

    @property
    def status_code(self) -> int:
        """The response's status."""
        return int(self._meta["status_code"])

    @property
    def headers(self) -> Mapping[str, str]:
        """The response's headers, by name in any letter case."""
        headers: Mapping[str, str] = self._meta["headers"]
        return headers

    @property
    def content(self) -> bytes:
        """The whole body, read into memory."""
        return b"".join(self.iter_content())

    def iter_content(self, chunk_size: int | None = _CHUNK) -> Iterator[bytes]:
        """The body in pieces."""
        if not self._remove.alive:
            raise ValueError("this download is closed, and its file is gone")
        with self.path.open("rb") as file:
            while chunk := file.read(chunk_size or _CHUNK):
                yield chunk

    async def aiter_bytes(self, chunk_size: int | None = _CHUNK) -> AsyncIterator[bytes]:
        """The body in pieces, for ``async for``."""
        for chunk in self.iter_content(chunk_size):
            yield chunk

    def close(self) -> None:
        """Remove the file, as the end of a ``with`` block does."""
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
