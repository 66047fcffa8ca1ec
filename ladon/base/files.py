"""Files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def draft_beside(path: Path) -> Path:
    """A new name in the same folder, from which a rename to ``path`` is atomic."""
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def check_writable(path: Path) -> None:
    """Raise the ``OSError`` that writing ``path`` would meet, and leave it as it is."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.is_file() or not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None


def publish(draft: Path, path: Path, *, sync: bool = True) -> None:
    """Put a finished draft in the place of ``path``, keeping that file's permissions."""
    if sync:
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Write ``path``. If the block raises, what was there before stays."""
    if path.exists() and not path.is_file():  # a device or a pipe
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        with draft.open("xb") as file:
            yield file
        publish(draft, path, sync=sync)
    finally:
        draft.unlink(missing_ok=True)
