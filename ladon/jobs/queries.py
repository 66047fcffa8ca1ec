"""Questions that both a run and an onlooker ask of a journal."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ladon.engine.nodes import Counts
from ladon.jobs.database import State
from ladon.jobs.records import StoredRecord as StoredRecord


def fact(db: sqlite3.Connection, name: str) -> Any:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def note(db: sqlite3.Connection, facts: Mapping[str, object]) -> None:
    rows = [(name, json.dumps(value)) for name, value in facts.items()]
    db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)


def published(db: sqlite3.Connection) -> str:
    """The condition that a record is one of the job's current ones."""
    revision = int(fact(db, "revision") or 0)
    return f"(+records.born <= {revision} AND (+died IS NULL OR +died > {revision}))"


def stored_records(
    db: sqlite3.Connection, load: Callable[[str], object], after: int = 0, limit: int = -1
) -> Iterator[StoredRecord]:
    """The current records, in the order in which they were saved."""
    rows = db.execute(
        "SELECT seq, item, coalesce(first, seq), coalesce(parent, 0) FROM records "
        f"LEFT JOIN nodes ON id = node WHERE seq > ? AND {published(db)} ORDER BY seq LIMIT ?",
        (after, limit),
    )
    return (StoredRecord(seq, load(text), str(first), parent) for seq, text, first, parent in rows)


def changed_records(db: sqlite3.Connection, column: str) -> Iterator[tuple[Any, Any]]:
    """A column of each record that the last update touched, before and after, or ``None``."""
    span = {"base": fact(db, "base") or 0, "now": fact(db, "revision") or 0}
    select = f"SELECT coalesce(first, seq), {column} FROM records WHERE"
    before = dict(db.execute(f"{select} died > :base AND died <= :now AND +born <= :base", span))
    query = (
        f"{select} born > 0 AND born > :base AND born <= :now AND (+died IS NULL OR +died > :now)"
    )
    for first, after in db.execute(query, span):
        yield before.pop(first, None), after
    yield from ((old, None) for old in before.values())


def counts(db: sqlite3.Connection) -> Counts:
    """The whole job's counts. A saved leaf that is gone stays saved until an update."""
    counted = (
        f"leaf AND state = {State.DONE:d}",
        f"leaf AND state = {State.FAILED:d}",
        f"leaf AND state = {State.DROPPED:d}",
        f"leaf AND state = {State.PENDING:d} AND NOT gone AND position != -1",
        f"NOT leaf AND state = {State.FAILED:d}",
        f"NOT leaf AND state = {State.DROPPED:d}",
    )
    sums = ", ".join(f"count(*) FILTER (WHERE {condition})" for condition in counted)
    saved, failed, dropped, pending, *branches = db.execute(f"SELECT {sums} FROM nodes").fetchone()
    (unconsumed,) = db.execute("SELECT count(*) FROM failures WHERE stage = 'consume'").fetchone()
    return Counts(saved + failed + dropped + pending, saved, failed, dropped, unconsumed, *branches)


def has_work(db: sqlite3.Connection) -> bool:
    unfinished = (
        f"state IN ({State.PENDING:d}, {State.AGAIN:d}) AND NOT gone AND position IS NOT -1"
    )
    query = f"SELECT 1 FROM nodes WHERE {unfinished} LIMIT 1"
    return not fact(db, "listed") or bool(db.execute(query).fetchone())


def changes(db: sqlite3.Connection) -> tuple[int, int]:
    new, gone = db.execute(
        "SELECT count(*) FILTER (WHERE born = ?1), count(*) FILTER (WHERE gone = ?1) "
        f"FROM nodes WHERE leaf AND state != {State.OVER_LIMIT:d}",
        (fact(db, "generation"),),
    ).fetchone()
    return new, gone
