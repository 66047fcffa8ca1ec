"""The scripts and style sheets that a run's pages share, each fetched once."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Any, NamedTuple

from ladon.networking.types import Result

_MOST_BYTES = 64 * 1024**2
_MOST_FILES = 10_000
# Many hosts say max-age=0 or nothing, and leave it to a conditional request. That would cost a
# request for each file of each page, and its 304 would replace the file in a recording.
_LEAST_SECONDS = 60
_NOT_SHARED = re.compile(r"no-store|no-cache|private", re.I)
_MAX_AGE = re.compile(r"\bmax-age=(\d{1,9})", re.I)


class _Kept(NamedTuple):
    result: Result[Any]
    expires: float


def seconds_to_keep(result: Result[Any]) -> int:
    """How long other pages may use this answer. 0 if they may not."""
    if not result.ok or result.meta["status_code"] != 200:
        return 0
    headers = result.meta["headers"]
    control = headers.get("Cache-Control", "")
    if _NOT_SHARED.search(control) or "cookie" in headers.get("Vary", "").lower():
        return 0
    max_age = _MAX_AGE.search(control)
    return max(int(max_age[1]) if max_age else 0, _LEAST_SECONDS)


class StaticFiles:
    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()
        self._size = 0
        self._under_way: dict[Hashable, asyncio.Event] = {}

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[Result[Any]]]) -> Result[Any]:
        if key in self._under_way:
            await self._under_way[key].wait()
        kept = self._kept.get(key)
        if kept is not None and kept.expires > monotonic():
            self._kept.move_to_end(key)
            return kept.result
        fetched = self._under_way[key] = asyncio.Event()
        try:
            result = await fetch()
            self._keep(key, result)
            return result
        finally:
            self._under_way.pop(key, None)
            fetched.set()

    def _keep(self, key: Hashable, result: Result[Any]) -> None:
        self._drop(key)
        seconds = seconds_to_keep(result)
        if not seconds:
            return
        self._kept[key] = _Kept(result, monotonic() + seconds)
        self._size += len(result.value or b"")
        while self._size > _MOST_BYTES or len(self._kept) > _MOST_FILES:
            self._drop(next(iter(self._kept)))

    def _drop(self, key: Hashable) -> None:
        if key in self._kept:
            self._size -= len(self._kept.pop(key).result.value or b"")
