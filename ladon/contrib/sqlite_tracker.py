"""Decision events in a SQLite table."""

import json
import os
import sqlite3
import threading
from collections.abc import Sequence
from typing import Any, Self

from ladon.observability import DecisionEvent

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY, run_id TEXT NOT NULL, timestamp TEXT NOT NULL, ref TEXT NOT NULL,
    source TEXT, event TEXT NOT NULL, reason TEXT NOT NULL, metadata TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS decisions_by_run ON decisions (run_id);
CREATE INDEX IF NOT EXISTS decisions_by_ref ON decisions (ref);
"""


class SqliteDecisionTracker:
    """A tracker that commits each event to the table ``decisions`` as it comes.

    The columns are the event's fields. ``timestamp`` is ISO 8601 and ``metadata`` is JSON.
    """

    def __init__(self, db_path: str | os.PathLike[str]) -> None:
        self._db = sqlite3.connect(db_path, isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        self._db.executescript(_SCHEMA)

    def record(self, event: DecisionEvent) -> None:
        """Add a row."""
        when, metadata = event.timestamp.isoformat(), json.dumps(event.metadata, default=str)
        self.query(
            "INSERT INTO decisions (run_id, timestamp, ref, source, event, reason, metadata) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (event.run_id, when, event.ref, event.source, event.event, event.reason, metadata),
        )

    def query(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """The rows of an SQL statement."""
        with self._lock:
            return self._db.execute(sql, params).fetchall()

    def close(self) -> None:
        """Close the database, as the end of a ``with`` block does."""
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
