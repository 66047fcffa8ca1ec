"""Rows set aside on disk, for formats that must know every column before the first row."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import orjson

BATCH_ROWS = 10_000
BATCH_BYTES = 4 * 1024**2


class Spool:
    def __init__(self, on_full: Callable[[list[Any]], None] | None = None) -> None:
        """``on_full`` sees each batch that goes to disk, which saves reading it back to look."""
        self._on_full = on_full
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._stored = 0
        self.last_batch: list[Any] = []
        self._size = 0
        self.count = 0

    def add(self, row: object, *, with_previous: bool = False) -> None:
        """The row must not be changed afterwards. ``with_previous`` keeps both in one batch."""
        is_full = self._size >= BATCH_BYTES or len(self.last_batch) >= BATCH_ROWS
        if is_full and not with_previous:
            if self._on_full is not None:
                self._on_full(self.last_batch)
            pickle.dump(self.last_batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._stored, self.last_batch, self._size = self._stored + 1, [], 0
        try:  # the fastest way to measure nested values
            self._size += len(orjson.dumps(row, repr))
        except orjson.JSONEncodeError:
            self._size += len(repr(row))
        self.last_batch.append(row)
        self.count += 1

    def batches(self) -> Iterator[list[Any]]:
        """Every row, in lists that are bounded in rows and in bytes."""
        self._file.seek(0)
        for _ in range(self._stored):
            yield pickle.load(self._file)
        if self.last_batch:
            yield self.last_batch

    def close(self) -> None:
        self.last_batch = []
        with suppress(OSError):  # its buffer found no room
            self._file.close()
