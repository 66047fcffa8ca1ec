"""Ends a pass: finds what is gone, and publishes an update's records as one new revision."""

import sqlite3
from collections import defaultdict

from ladon import codec
from ladon.base.dates import is_before, moment
from ladon.engine.fields import FieldCounts
from ladon.jobs.database import Place, State
from ladon.jobs.passes import Pass
from ladon.jobs.queries import changed_records, fact, note
from ladon.jobs.values import ref_decoder
from ladon.plugins.models import Ref

_EXPANDED = f"state IN ({State.DONE:d}, {State.AGAIN:d})"
_SOURCE_IS_WHOLE = f"NOT EXISTS (SELECT 1 FROM nodes WHERE parent = 0 AND position = {Place.GAP:d})"
# checked: whether this pass listed the node. sure: whether it listed the node's children.
_LIVE = f"""
CREATE TEMP TABLE live (id INTEGER PRIMARY KEY, checked INTEGER);
WITH RECURSIVE tree(id, leaf, checked, sure, since) AS (
    SELECT 0, 0, 1, {_EXPANDED} AND {_SOURCE_IS_WHOLE}, validator FROM nodes WHERE id = 0
    UNION ALL
    SELECT nodes.id, nodes.leaf, sure AND position != -1, {_EXPANDED},
        iif(nodes.leaf, NULL, validator)
    FROM tree JOIN nodes ON parent = tree.id
    WHERE NOT tree.leaf AND (
        position >= 0 OR NOT sure OR (position < -1 AND seen = :generation)
        OR (position = -1 AND since NOT NULL AND may_predate(ref, since))
    )
) INSERT INTO live SELECT id, checked FROM tree
"""
_LOST = "NOT IN (SELECT id FROM live)"


def sweep(db: sqlite3.Connection, current: Pass) -> None:
    """Mark the nodes that the pass did not reach as gone.

    Those under a failed branch are not, nor those that a listing may have left out for their date.
    """
    load = ref_decoder(db, typed=False).loads
    db.create_function("may_predate", 2, lambda ref, since: _may_predate(load(ref), since))
    for statement in _LIVE.split(";"):
        db.execute(statement, {"generation": current.generation})
    db.execute(f"UPDATE nodes SET gone = ? WHERE NOT gone AND id {_LOST}", (current.generation,))
    if current.is_update:
        query = f"UPDATE records SET died = ? WHERE died IS NULL AND node {_LOST}"
        db.execute(query, (current.revision,))
        db.execute(
            "DELETE FROM records WHERE born > 0 AND born = ?1 AND died = ?1", (current.revision,)
        )
        db.execute(
            "UPDATE nodes SET state = 0, intact = 0 WHERE gone AND leaf "
            f"AND state != {State.OVER_LIMIT:d} AND (state OR intact) AND id {_LOST}"
        )
        has_records = "EXISTS (SELECT 1 FROM records WHERE node = nodes.id AND died IS NULL)"
        db.execute(
            f"UPDATE nodes SET state = iif({has_records}, {State.DONE:d}, intact) "
            "WHERE leaf AND state = 0 AND id IN (SELECT id FROM live WHERE NOT checked)"
        )
    db.execute("DROP TABLE live")


def _may_predate(ref: object, since: str) -> bool:
    version = ref.version if isinstance(ref, Ref) else None
    return not isinstance(version, str) or is_before(version, moment(since)) is not False


def publish(db: sqlite3.Connection, revision: int) -> None:
    """Show readers the staged records."""
    query = "SELECT seq, node, item, coalesce(first, seq) FROM records WHERE died = ?"
    dead: dict[str, list[tuple[int, int, int]]] = defaultdict(list)  # last first
    for seq, node, item, first in db.execute(f"{query} ORDER BY seq DESC", (revision,)):
        dead[item].append((seq, node, first))
    fresh = []
    query = "SELECT seq, node, item FROM records WHERE born > 0 AND born = ?"
    for seq, node, item in db.execute(query, (revision,)).fetchall():
        if dead.get(item):  # it has only moved, as rows do from page to page
            old = dead[item].pop()[0]
            db.execute("UPDATE records SET died = NULL, node = ? WHERE seq = ?", (node, old))
            db.execute("DELETE FROM records WHERE seq = ?", (seq,))
        else:
            fresh.append((seq, node))
    replaced: dict[int, list[int]] = defaultdict(list)
    for _, node, first in sorted((row for rows in dead.values() for row in rows), reverse=True):
        replaced[node].append(first)
    if replaced:
        note(db, {"rewrites": (fact(db, "rewrites") or 0) + 1})
    changed = [(replaced[node].pop(), seq) for seq, node in fresh if replaced.get(node)]
    db.executemany("UPDATE records SET first = ? WHERE seq = ?", changed)
    note(db, {"revision": revision})


def open_changes(db: sqlite3.Connection) -> None:
    """A new update is about to be published, so what the last one replaced can go."""
    if (base := fact(db, "next base")) is not None:
        # The last row stays, or SQLite would use its seq again, which feeds have passed.
        last = "(SELECT max(seq) FROM records WHERE born <= ?1)"
        db.execute(f"DELETE FROM records WHERE died <= ?1 AND seq < {last}", (base,))
        note(db, {"base": base, "next base": None})


def count_fields(db: sqlite3.Connection) -> FieldCounts:
    """Of the published records. Only those that came or went since the last count are read."""
    revision = fact(db, "revision") or 0
    last = fact(db, "fields") or {"seq": 0, "revision": 0, "records": 0, "filled": {}}
    fields = FieldCounts(last["records"], last["filled"])
    new = "seq > :seq AND born <= :now AND (died IS NULL OR died > :now)"
    dead = "seq <= :seq AND died > :revision AND died <= :now"
    for step, condition in [(1, new), (-1, dead)][: 1 + (revision > last["revision"])]:
        for (item,) in db.execute(
            f"SELECT item FROM records WHERE {condition}", {**last, "now": revision}
        ):
            fields.add(codec.loads_untyped(item), step)
    query = "SELECT seq FROM records WHERE born <= ? ORDER BY seq DESC LIMIT 1"
    (seq,) = db.execute(query, (revision,)).fetchone() or (0,)
    note(db, {"fields": {"seq": seq, "revision": revision, **vars(fields)}})
    return fields


def update_counts(db: sqlite3.Connection, current: Pass) -> dict[str, int]:
    counts = dict.fromkeys(("added", "changed", "removed"), 0)
    for before, after in changed_records(db, "seq"):
        counts["removed" if after is None else "added" if before is None else "changed"] += 1
    query = (
        "SELECT count(*) FROM nodes WHERE versioned AND leaf AND intact AND seen < ? AND NOT gone"
    )
    (saved,) = db.execute(query, (current.generation,)).fetchone()
    return counts | {"requests_saved": saved if current.mode == "update" else 0}
