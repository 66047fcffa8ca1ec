"""The store of what a job knows about itself: its state, its runs and what its feeds noted."""

import json
import sqlite3
import time
from collections import Counter
from typing import Any, NamedTuple

from ladon.jobs.database import run_script, storable
from ladon.jobs.state import JobState

SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, started REAL, ended REAL, outcome TEXT, message TEXT, counts TEXT
);
-- Status 0 is a call that got no response.
CREATE TABLE IF NOT EXISTS responses (
    host TEXT, status INTEGER, calls INTEGER, PRIMARY KEY (host, status)
);
CREATE TABLE feed_notes (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
"""


class Run(NamedTuple):
    started: float
    ended: float | None
    outcome: str | None
    """``None`` if it is running, or was killed."""
    message: str | None
    counts: dict[str, int]


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def create(self) -> None:
        run_script(self._db, SCHEMA)

    def fact(self, name: str) -> Any:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and json.loads(row[0])

    def set_fact(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def state(self) -> JobState:
        row = self._db.execute("SELECT value FROM facts WHERE name = 'state'").fetchone()
        return JobState.loads(row[0]) if row else JobState()

    def save_state(self, state: JobState) -> None:
        self._db.execute("REPLACE INTO facts VALUES ('state', ?)", (state.dumps(),))

    def feed_notes(self) -> dict[str, Any]:
        rows = self._db.execute("SELECT name, value FROM feed_notes")
        return {name: json.loads(value) for name, value in rows}

    def note_feed(self, name: str, value: object) -> None:
        if value is None:
            self._db.execute("DELETE FROM feed_notes WHERE name = ?", (name,))
        else:
            self._db.execute("REPLACE INTO feed_notes VALUES (?, ?)", (name, json.dumps(value)))

    def begin_run(self) -> int:
        cursor = self._db.execute("INSERT INTO runs (started) VALUES (?)", (time.time(),))
        assert cursor.lastrowid is not None
        return cursor.lastrowid

    def count_run(self, run: int, counts: dict[str, int]) -> None:
        self._db.execute("UPDATE runs SET counts = ? WHERE id = ?", (json.dumps(counts), run))

    def end_run(self, run: int, outcome: str, message: str | None) -> None:
        self._db.execute(
            "UPDATE runs SET ended = ?, outcome = ?, message = ? WHERE id = ?",
            (time.time(), outcome, message and storable(message), run),
        )

    def runs(self) -> list[Run]:
        """Oldest first."""
        query = "SELECT started, ended, outcome, message, counts FROM runs ORDER BY id"
        return [
            Run(started, ended, outcome, message, json.loads(counts or "{}"))
            for started, ended, outcome, message, counts in self._db.execute(query)
        ]

    def count_responses(self, calls: Counter[tuple[str, int]]) -> None:
        self._db.executemany(
            "INSERT INTO responses VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET calls = calls + excluded.calls",
            [(host, status, count) for (host, status), count in calls.items()],
        )

    def responses(self) -> list[tuple[str, int, int]]:
        """Host, final status (0 for none) and the number of calls."""
        query = "SELECT host, status, calls FROM responses ORDER BY host, status"
        return self._db.execute(query).fetchall()
