"""Files that get each record as soon as it exists."""

import io
import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ladon.base import files
from ladon_scrapy.feeds.formats.jsonl import ends_line

logger = logging.getLogger("ladon.feeds")
NOTICE_SECONDS = 0.01
"""A run that replaces a file of lines first holds its lock this long. So a run that appends to
it need only look this often whether it was replaced, which costs more than the write."""


def _write_all(fd: int, data: bytes) -> int:
    """Write all of ``data``, or else leave none of it."""
    written = os.write(fd, data)
    try:
        while written < len(data):
            written += os.write(fd, data[written:])
    except OSError:
        with suppress(OSError):  # a pipe
            os.ftruncate(fd, os.lseek(fd, -written, os.SEEK_CUR))
        raise
    return written


class WholeWrites(io.FileIO):
    """Unbuffered, so that a record counts as saved only once it is written, and all of it."""

    def write(self, data: Any) -> int:
        return _write_all(self.fileno(), data)


class SharedLines(io.RawIOBase):
    """Appends lines to a file that other runs may append to, or replace by a longer one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._created = not path.exists()
        self._start: int | None = None  # of this run's lines, while no others lie among them
        self._end = -1
        self._open()
        if not files.HAS_FLOCK:
            self._file.close()

    def _open(self) -> None:
        self._file = io.FileIO(self._path, "ab+")
        self._fd = self._file.fileno()
        self._inode = os.fstat(self._fd).st_ino
        self._trusted_until = 0.0

    def _is_current(self) -> bool:
        """Whether the open file, which is locked, has not been replaced."""
        self._trusted_until = time.monotonic() + NOTICE_SECONDS
        try:
            return self._path.stat().st_ino == self._inode
        except FileNotFoundError:  # it was moved, and is still the file that is open
            return True

    def write(self, data: Any) -> int:
        if not files.HAS_FLOCK:
            return self._open_and_append(data)
        while True:
            is_locked = files.lock(self._fd)
            try:
                if time.monotonic() < self._trusted_until or self._is_current():
                    return self._append(data)
            finally:
                if is_locked:
                    files.unlock(self._fd)
            self._file.close()
            self._open()

    def _open_and_append(self, data: bytes) -> int:
        """On Windows, a file that stayed open could not be replaced by another run."""
        with files.locked(self._path):
            self._open()
            with self._file:
                return self._append(data)

    def _append(self, data: bytes) -> int:
        size = os.lseek(self._fd, 0, os.SEEK_END)
        if size != self._end:
            self._begin_after_others(size)
        self._end += _write_all(self._fd, data)
        return len(data)

    def _begin_after_others(self, size: int) -> None:
        """The file ends with another writer's line, which may lack its line break."""
        self._start, self._end = size if self._end < 0 else None, size
        self._file.seek(max(0, size - 2))
        if size and not ends_line(self._file.read(2)):
            self._end += _write_all(self._fd, b"\n")

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def take_back(self, keep_in: Path | None = None) -> bool:
        """Remove this run's lines, unless another run has written after the first of them."""
        self.close()
        start, end = self._start, self._end
        self._end = -1
        with files.locked(self._path) as exists:
            if not exists or end < 0:
                return False
            if start is None or self._path.stat().st_size != end:
                logger.warning("%s keeps this run's records: others have added to it", self._path)
                return False
            if keep_in is not None:
                self._copy_lines(start, keep_in)
            if self._created and not start:
                self._path.unlink()
            else:
                os.truncate(self._path, start)
        return True

    def _copy_lines(self, start: int, path: Path) -> None:
        with self._path.open("rb") as lines, files.atomic_write(path) as out:
            lines.seek(start)
            if lines.read(1) != b"\n":  # which ended the line before
                lines.seek(start)
            shutil.copyfileobj(lines, out)
