"""The journal's file: its schema, its version, and its errors."""

import enum
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ladon.base.errors import ExplainedError
from ladon.base.files import publish
from ladon.base.text import redact
from ladon.codec import CodecError

FILE_NAME = "journal.sqlite"
LOCK_NAME = "lock"
VERSION = 2
_APPLICATION_ID = 0x4C61646A
_CHECKED_BYTES = 64 * 1024**2  # a larger file would delay each resume; its damage shows when read


class JobError(ExplainedError):
    """The job cannot be used. Its folder is as it was at the last commit."""


class State(enum.IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    DROPPED = 3
    OVER_LIMIT = 4
    """A leaf beyond ``leaf_limit``."""
    AGAIN = 5
    """Expanded, but not all stored: its refs have URL passwords, or the source reported a gap."""


class Place(enum.IntEnum):
    """The ``position`` of a node that has none among its parent's ``child_refs``."""

    UNLISTED = -1
    FOLLOWED = -2
    PAGE = -3
    """The leaf that stands for its parent's own ``records``."""
    GAP = -4
    """A part of the site that the source could not read."""


# Refs, records and items are in the encoding of ladon.codec.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, started REAL, ended REAL, outcome TEXT, message TEXT, counts TEXT
);
-- Node 0 stands for the source. A generation is one listing of the site: each refresh or update
-- begins a new one.
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, parent INTEGER, position INTEGER, leaf INTEGER, ref TEXT,
    born INTEGER,                -- the generation in which it came
    state INTEGER DEFAULT 0,
    gone INTEGER DEFAULT 0,      -- the generation in which it went
    record TEXT, children INTEGER,
    level INTEGER,               -- of a branch: its expander, from 0
    family INTEGER,              -- of a followed ref: the branch that the following began at
    key BLOB,                    -- a hash, if it is known by its key and not by its parent
    seen INTEGER DEFAULT 0,      -- the last generation in which it was followed or consumed
    follow TEXT, keyed TEXT,     -- refs that become nodes only if their keys are new, a line each
    intact INTEGER DEFAULT 0,    -- of a leaf: the state that consuming this very ref led to
    versioned INTEGER DEFAULT 0,
    validator TEXT               -- of a branch: the date before which it left refs unlisted
);
CREATE INDEX nodes_in_order ON nodes (parent, position);
CREATE UNIQUE INDEX nodes_by_key ON nodes (key) WHERE key IS NOT NULL;
INSERT INTO nodes (id, leaf, born) VALUES (0, 0, 0);
-- Readers see the records of the published revision: born in it or before, and not yet dead.
-- first is the seq of the earliest record that this one is a changed form of.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY, node INTEGER, at REAL, item TEXT,
    born INTEGER DEFAULT 0, died INTEGER, first INTEGER
);
-- Large values that refs carry, such as their parent's record, by hash.
CREATE TABLE shared (hash TEXT PRIMARY KEY, value TEXT);
CREATE TABLE failures (
    node INTEGER PRIMARY KEY, at REAL, stage TEXT, kind TEXT, message TEXT, trace TEXT,
    expected INTEGER, status INTEGER, attempts INTEGER
);
-- Status 0 is a call that got no response.
CREATE TABLE responses (host TEXT, status INTEGER, calls INTEGER, PRIMARY KEY (host, status));
-- One value of each class, by which a change to its fields is noticed before any request.
CREATE TABLE samples (kind TEXT PRIMARY KEY, value TEXT);
"""


def create(folder: Path) -> None:
    """Make an empty journal. It appears whole, so one without tables is a damaged one."""
    draft = folder / f"{FILE_NAME}.new"
    for leftover in folder.glob(f"{FILE_NAME}[.-]*"):
        leftover.unlink()
    draft.touch(0o600)  # records and refs may hold secrets
    with closing(sqlite3.connect(draft)) as db:
        db.executescript(
            f"PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION}; {_SCHEMA}"
            f"INSERT INTO facts VALUES ('id', '\"{secrets.token_hex(4)}\"'), ('shares', 'true');"
        )
    publish(draft, folder / FILE_NAME)


def connect(folder: Path, *, check: bool = False) -> sqlite3.Connection:
    path = folder / FILE_NAME
    if not path.is_file():
        raise JobError(f"{folder} is not a job folder: it has no {FILE_NAME}")
    db = sqlite3.connect(path, check_same_thread=False, timeout=30)
    try:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is empty, or not a journal of Ladon's")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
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


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn what SQLite, the disk and the codec raise into a ``JobError``."""
    try:
        yield
    except CodecError as error:
        raise JobError(f"the job in {folder} cannot be read: {error}") from None
    except (sqlite3.OperationalError, OSError) as error:
        full = "disk I/O" in str(error)
        raise JobError(
            f"the job in {folder} cannot be used: {error}{' (is the disk full?)' * full}"
        ) from None
    except sqlite3.DatabaseError as error:
        raise JobError(f"the journal in {folder} is damaged: {error}") from None


def storable(text: str) -> str:
    """A message without passwords, and without the lone surrogates that SQLite refuses."""
    return redact(text).encode(errors="backslashreplace").decode()
