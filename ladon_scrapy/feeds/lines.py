"""Files that get each record as soon as it exists."""

import io
import logging
import os
from pathlib import Path
from typing import Any

from ladon.base.files import lock, locked, unlock
from ladon_scrapy.feeds.joins import ends_line

logger = logging.getLogger("ladon.feeds")


class WholeWrites(io.FileIO):
    """Unbuffered, so that a record counts as saved only once it is written, and all of it."""

    def write(self, data: Any) -> int:
        written = 0
        try:
            while written < len(data):
                written += os.write(self.fileno(), data[written:] if written else data)
        except OSError:
            if written and self.seekable():
                self.truncate(self.seek(-written, os.SEEK_CUR))
            raise
        return written


class SharedLines(io.RawIOBase):
    """Appends lines to a file that other runs may append to, or replace by a longer one."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, os.fsencode(path)
        self._created = not path.exists()
        self._start: int | None = None  # of this run's lines, while no others lie among them
        self._end = -1
        self._open()

    def _open(self) -> None:
        self._file = WholeWrites(self._path, "ab+")
        self._fd = self._file.fileno()
        self._inode = os.fstat(self._fd).st_ino

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        while True:
            is_locked = lock(self._fd)
            try:
                try:
                    status = os.stat(self._name)
                except FileNotFoundError:  # it was moved, and is still the file that is open
                    status = os.fstat(self._fd)
                if status.st_ino == self._inode:
                    return self._append(data, status.st_size)
            finally:
                if is_locked:
                    unlock(self._fd)
            self._file.close()
            self._open()

    def _append(self, data: bytes, size: int) -> int:
        if size != self._end:
            self._start = size if self._end < 0 else None
            self._file.seek(max(0, size - 2))
            if size and not ends_line(self._file.read(2)):
                size += self._file.write(b"\n")
        self._end = size + self._file.write(data)
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def take_back(self) -> None:
        """Remove this run's lines, unless another run has written after the first of them."""
        with locked(self._path) as exists:
            if not exists or self._end < 0:
                return
            if self._start is None or self._path.stat().st_size != self._end:
                logger.warning("%s keeps this run's records: others have added to it", self._path)
            elif self._created and not self._start:
                self._path.unlink()
            else:
                os.truncate(self._path, self._start)
