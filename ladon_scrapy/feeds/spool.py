"""Rows set aside on disk, for formats that must know every column before the first row."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

BATCH_ROWS = 10_000
BATCH_BYTES = 4 * 1024**2


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=64 * 1024)  # noqa: SIM115
        self.count = 0

    def add(self, row: object) -> None:
        self._file.write(pickle.dumps(row, pickle.HIGHEST_PROTOCOL))
        self.count += 1

    def batches(self) -> Iterator[list[Any]]:
        """Every row, in lists that are bounded in rows and in bytes."""
        file = self._file
        file.seek(0)
        left = self.count
        while left:
            rows: list[Any] = []
            end, most = file.tell() + BATCH_BYTES, min(left, BATCH_ROWS)
            while len(rows) < most and file.tell() < end:
                rows.append(pickle.load(file))
            left -= len(rows)
            yield rows

    def close(self) -> None:
        with suppress(OSError):  # its buffer found no room
            self._file.close()
