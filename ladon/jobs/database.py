"""The journal's file: its version, how it is opened, and its errors."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ladon.base.errors import ExplainedError
from ladon.base.files import publish
from ladon.base.text import redact
from ladon.codec import CodecError

FILE_NAME = "journal.sqlite"
LOCK_NAME = "lock"
VERSION = 3
_APPLICATION_ID = 0x4C61646A
_CHECKED_BYTES = 64 * 1024**2  # a larger file would delay each resume; its damage shows when read


class JobError(ExplainedError):
    """The job cannot be used. Its folder is as it was at the last commit."""


def create(folder: Path, add_tables: Callable[[sqlite3.Connection], None]) -> None:
    """Make an empty journal. It appears whole, so one without tables is a damaged one."""
    unfinished = folder / f"{FILE_NAME}.new"
    for leftover in folder.glob(f"{FILE_NAME}[.-]*"):
        leftover.unlink()
    unfinished.touch(0o600)  # records and refs may hold secrets
    with closing(sqlite3.connect(unfinished, isolation_level=None)) as db:
        db.executescript(
            f"PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
        )
        add_tables(db)
    publish(unfinished, folder / FILE_NAME)


def connect(folder: Path, *, check: bool = False) -> sqlite3.Connection:
    """A connection that begins no transaction by itself."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise JobError(f"{folder} is not a job folder: it has no {FILE_NAME}")
    db = sqlite3.connect(
        _uri(path), uri=True, check_same_thread=False, timeout=30, isolation_level=None
    )
    try:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is empty, or not a journal of Ladon's")
        version = version_of(db)
        if version > VERSION:
            raise JobError(
                f"the job in {folder} has format version {version} and this Ladon reads "
                f"{VERSION}: it was written by a newer Ladon"
            )
        if check and path.stat().st_size < _CHECKED_BYTES:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
    except BaseException:
        db.close()
        raise
    return db


def _uri(path: Path) -> str:
    """Even a reader makes a write-ahead log, unless there is one or the file is immutable."""
    uri = path.absolute().as_uri()
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        return uri
    if path.with_name(f"{FILE_NAME}-wal").exists():
        return f"{uri}?mode=ro"
    return f"{uri}?immutable=1"


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def private_copy(db: sqlite3.Connection) -> sqlite3.Connection:
    """A temporary copy, in which a reader may try changes out. It closes the original."""
    copy = sqlite3.connect("", check_same_thread=False, isolation_level=None)
    with closing(db):
        db.backup(copy)
    return copy


def run_script(db: sqlite3.Connection, script: str) -> None:
    """Unlike ``executescript``, this leaves the transaction open."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn what SQLite, the disk and the codec raise into a ``JobError``."""
    try:
        yield
    except CodecError as error:
        raise JobError(f"the job in {folder} cannot be read: {error}") from None
    except (sqlite3.OperationalError, OSError) as error:
        hint = " (is the disk full?)" if "disk I/O" in str(error) else ""
        raise JobError(f"the job in {folder} cannot be used: {error}{hint}") from None
    except sqlite3.DatabaseError as error:
        raise JobError(f"the journal in {folder} is damaged: {error}") from None


def storable(text: str) -> str:
    """A message without passwords, and without the lone surrogates that SQLite refuses."""
    return redact(text).encode(errors="backslashreplace").decode()
