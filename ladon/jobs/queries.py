"""Questions that both a run and an onlooker ask of a journal."""

import json
import sqlite3
from typing import Any

from ladon.engine.nodes import Counts
from ladon.jobs.database import State


def fact(db: sqlite3.Connection, name: str) -> Any:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def counts(db: sqlite3.Connection) -> Counts:
    """The whole job's counts. A saved leaf that is gone from the site is still saved."""
    counted = (
        f"leaf AND state = {State.DONE:d}",
        f"leaf AND state = {State.FAILED:d}",
        f"leaf AND state = {State.DROPPED:d}",
        f"leaf AND state = {State.PENDING:d} AND NOT gone",
        f"NOT leaf AND state = {State.FAILED:d}",
    )
    sums = ", ".join(f"count(*) FILTER (WHERE {condition})" for condition in counted)
    saved, failed, dropped, pending, branches = db.execute(f"SELECT {sums} FROM nodes").fetchone()
    (unconsumed,) = db.execute("SELECT count(*) FROM failures WHERE stage = 'consume'").fetchone()
    return Counts(saved + failed + dropped + pending, saved, failed, dropped, unconsumed, branches)


def has_work(db: sqlite3.Connection) -> bool:
    unfinished = f"state IN ({State.PENDING:d}, {State.SECRET:d}) AND NOT gone"
    return bool(db.execute(f"SELECT 1 FROM nodes WHERE {unfinished} LIMIT 1").fetchone())


def changes(db: sqlite3.Connection) -> tuple[int, int]:
    new, gone = db.execute(
        "SELECT count(*) FILTER (WHERE born = ?1), count(*) FILTER (WHERE gone = ?1) "
        f"FROM nodes WHERE leaf AND state != {State.OVER_LIMIT:d}",
        (fact(db, "generation"),),
    ).fetchone()
    return new, gone
