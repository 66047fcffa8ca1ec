"""Bytes by key, for the files that a crawl collects."""

import os
from pathlib import Path, PureWindowsPath
from typing import Protocol, runtime_checkable

from ladon.base.files import atomic_write


class StorageError(Exception):
    """The base of the storage errors."""


class StorageKeyNotFoundError(StorageError):
    """Nothing is stored under the key."""


class StorageReadError(StorageError):
    """What is stored could not be read."""


class StorageWriteError(StorageError):
    """A write or a delete failed. What was stored before is still there."""


@runtime_checkable
class Storage(Protocol):
    """Bytes by key, for the files that a crawl collects."""

    def write(self, key: str, data: bytes) -> None:
        """Store the data under the key, whole or not at all."""

    def read(self, key: str) -> bytes:
        """What is stored under the key. If nothing is, it raises ``StorageKeyNotFoundError``."""

    def exists(self, key: str) -> bool:
        """Whether anything is stored under the key."""

    def delete(self, key: str) -> None:
        """Remove the key, if it is there."""


class LocalFileStorage:
    """A ``Storage`` whose keys are paths below ``root``.

    A key that leads elsewhere is a ``ValueError``. With ``sync``, a write is on the disk when it
    returns.
    """

    def __init__(self, root: str | os.PathLike[str], *, sync: bool = True) -> None:
        self._root = Path(root).resolve()
        self._sync = sync
        try:
            self._root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageWriteError(f"cannot make the folder {root}: {error}") from error

    def write(self, key: str, data: bytes) -> None:
        try:
            with atomic_write(self._path(key), sync=self._sync) as file:
                file.write(data)
        except OSError as error:
            raise StorageWriteError(f"cannot write {key!r}: {error}") from error

    def read(self, key: str) -> bytes:
        try:
            return self._path(key).read_bytes()
        except FileNotFoundError, NotADirectoryError, IsADirectoryError:
            raise StorageKeyNotFoundError(f"nothing is stored under {key!r}") from None
        except OSError as error:
            raise StorageReadError(f"cannot read {key!r}: {error}") from error

    def exists(self, key: str) -> bool:
        return os.path.isfile(self._path(key))

    def delete(self, key: str) -> None:
        """Remove the key, if it is there."""
        try:
            if self.exists(key):
                self._path(key).unlink(missing_ok=True)
        except OSError as error:
            raise StorageWriteError(f"cannot delete {key!r}: {error}") from error

    def _path(self, key: str) -> Path:
        path, spelt = (self._root / key).resolve(), PureWindowsPath(key)
        if spelt.root or ".." in spelt.parts or self._root not in path.parents:
            raise ValueError(f"the key {key!r} must be a relative path that stays below the root")
        return path
