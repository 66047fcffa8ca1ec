"""The file in a recording's folder."""

import sqlite3
from pathlib import Path

from ladon.base.errors import UsageError

FILE_NAME = "recording.sqlite"
VERSION = 1
_APPLICATION_ID = 0x4C616472
# A download has no body here. It has pieces, in the order of their rowids.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS responses (
    key BLOB PRIMARY KEY, status INTEGER, headers TEXT, body BLOB
);
CREATE TABLE IF NOT EXISTS pieces (key BLOB, piece BLOB);
CREATE INDEX IF NOT EXISTS pieces_by_key ON pieces (key);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


def open_recording(folder: Path, *, writing: bool) -> sqlite3.Connection:
    path = folder / FILE_NAME
    if not writing and not path.is_file():
        raise UsageError(f"there is no recording in {folder}")
    db = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if writing:
            path.touch(0o600)  # pages behind a login are secrets too
        db = sqlite3.connect(path, timeout=30)
        if writing and not path.stat().st_size:
            db.executescript(_SCHEMA)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is not a recording of Ladon's")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
            raise sqlite3.DatabaseError(f"it has version {version}; this Ladon reads {VERSION}")
        if writing:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
    except (sqlite3.Error, OSError) as error:
        if db is not None:
            db.close()
        raise UsageError(f"cannot use the recording in {folder}: {error}") from None
    return db
