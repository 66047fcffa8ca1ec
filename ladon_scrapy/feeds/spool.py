"""Rows set aside on disk, for formats that must know every column before the first row."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import orjson

BATCH_ROWS = 10_000
BATCH_BYTES = 4 * 1024**2


class Spool[Batch]:
    def __init__(self, make_batch: Callable[[list[Any]], Batch]) -> None:
        """``make_batch`` gives a list of rows the form in which it is stored and read back."""
        self._make_batch = make_batch
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batches_on_disk = 0
        self._last_batch: Batch | None = None
        self._rows: list[Any] = []
        self._size = 0

    def add(self, row: object, *, with_previous: bool = False) -> None:
        """The row must not be changed afterwards. ``with_previous`` keeps both in one batch."""
        is_full = self._size >= BATCH_BYTES or len(self._rows) >= BATCH_ROWS
        if is_full and not with_previous:
            self._write_batch()
        try:  # the fastest way to measure nested values
            self._size += len(orjson.dumps(row, str))
        except orjson.JSONEncodeError:
            self._size += len(repr(row))
        self._rows.append(row)

    def _write_batch(self) -> None:
        pickle.dump(self._make_batch(self._rows), self._file, pickle.HIGHEST_PROTOCOL)
        self._batches_on_disk += 1
        self._rows = []
        self._size = 0

    def finish(self) -> None:
        """Make the last batch, which stays in memory. No row may be added afterwards."""
        if self._rows:
            self._last_batch = self._make_batch(self._rows)
            self._rows = []

    def batches(self) -> Iterator[Batch]:
        """Every row, in batches that are bounded in rows and in bytes. It finishes the spool."""
        self.finish()
        self._file.seek(0)
        for _ in range(self._batches_on_disk):
            yield pickle.load(self._file)
        if self._last_batch is not None:
            yield self._last_batch

    def close(self) -> None:
        self._rows = []
        self._last_batch = None
        with suppress(OSError):  # its buffer found no room
            self._file.close()
