"""Files that appear whole or not at all, and the locks by which their writers take turns."""

import errno
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

lazy from filelock import FileLock

HAS_FLOCK = sys.platform != "win32"
"""Windows cannot rename or delete a file that is open, so there a file's lock is one beside it."""

if sys.platform == "win32":
    _FLAGS = os.O_RDWR | os.O_BINARY

    def lock(fd: int, *, wait: bool = True) -> bool:
        return False

    def unlock(fd: int) -> None:
        pass

else:
    import fcntl

    _FLAGS = os.O_RDWR | os.O_NOFOLLOW

    def lock(fd: int, *, wait: bool = True) -> bool:
        """Lock an open file. False if it is taken, or if its file system has no locks."""
        try:
            fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)


def _is_at(fd: int, path: Path) -> bool:
    """Whether ``path`` still names the open file."""
    try:
        return os.path.samestat(os.fstat(fd), path.stat())
    except FileNotFoundError:
        return False


def _lock_beside(path: Path) -> Any:
    return FileLock(path.with_name(f"{_draft_prefix(path)}lock"), thread_local=False)


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Keep other writers from the file at ``path``. Gives whether there is one."""
    if not HAS_FLOCK:
        with _lock_beside(path):
            yield path.exists()
        return
    while path.exists():
        with path.open("rb+") as file:
            if lock(file.fileno()) and not _is_at(file.fileno(), path):
                continue  # it was replaced while this process waited
            yield True
            return
    yield False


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


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def publish(draft: Path, path: Path, *, sync: bool = True, private: bool = False) -> None:
    """Put a finished draft in the place of ``path``. Unless private, it gets that file's mode."""
    if sync:
        _sync(draft)
    if not private and path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


def publish_new(draft: Path, path: Path) -> None:
    """Give a finished draft the name ``path``, or raise ``FileExistsError`` if that is taken."""
    _sync(draft)
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # a file system without hard links
        draft.rename(path)


class Draft:
    """A new file that its process keeps locked, so that one without a lock is a dead run's."""

    def __init__(self, path: Path, *, private: bool = False) -> None:
        """Raises ``FileExistsError`` if a live process has a draft at ``path``."""
        self.path = path
        with ExitStack() as stack:
            if HAS_FLOCK:
                _remove_if_dead(path)
            else:
                _take_over(path, stack)
            fd = os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
            self._identity = os.fstat(fd)
            if HAS_FLOCK and lock(fd):
                stack.callback(os.close, fd)
                if not _is_at(fd, path):  # another process took it for dead before it was locked
                    raise _taken(path)
            else:
                os.close(fd)
            self._lock = stack.pop_all()

    @classmethod
    def beside(cls, target: Path, *, private: bool = False) -> Self:
        """A hidden draft in the same folder, from which a rename to ``target`` is atomic."""
        target.parent.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count()
        while True:
            with suppress(FileExistsError):
                name = f"{_draft_prefix(target)}{next(numbers)}.draft"
                return cls(target.with_name(name), private=private)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Delete the draft, unless it has been published. Call this once."""
        with self._lock, suppress(FileNotFoundError):
            if os.path.samestat(self._identity, self.path.stat()):
                self.path.unlink()


def _taken(path: Path) -> FileExistsError:
    return FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def _take_over(draft: Path, stack: ExitStack) -> None:
    """Hold the lock beside a draft, and delete what a killed process left under its name."""
    try:
        stack.enter_context(_lock_beside(draft).acquire(blocking=False))
    except TimeoutError:
        raise _taken(draft) from None
    draft.unlink(missing_ok=True)


def _draft_prefix(target: Path) -> str:
    return f".{os.fsencode(target.name)[:200].decode(errors='ignore')}."


def _remove_if_dead(draft: Path) -> None:
    if not HAS_FLOCK:
        with suppress(OSError), ExitStack() as stack:
            _take_over(draft, stack)
        return
    with suppress(OSError):
        fd = os.open(draft, _FLAGS)
        try:
            if lock(fd, wait=False) and _is_at(fd, draft):
                draft.unlink()
        finally:
            os.close(fd)


def remove_dead_drafts(target: Path) -> None:
    """Delete the drafts of ``target`` that killed processes have left."""
    is_draft = re.compile(rf"{re.escape(_draft_prefix(target))}\d+\.draft").fullmatch
    with suppress(OSError):
        for name in filter(is_draft, os.listdir(target.parent)):
            _remove_if_dead(target.with_name(name))


@contextmanager
def atomic_write(path: Path, *, sync: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """Write ``path``. If the block raises, what was there before stays.

    A ``private`` file can be read by its owner only, from its first byte on.
    """
    if path.exists() and not path.is_file():  # a device or a pipe
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    with Draft.beside(path, private=private) as draft:
        with draft.path.open("wb") as file:
            yield file
        publish(draft.path, path, sync=sync, private=private)
