"""The store of a job's records.

A record belongs to the snapshots from ``added_in`` up to, and without, ``removed_in``. So a draft
only adds rows, and shares the unchanged ones with the snapshot.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ladon.jobs.database import run_script
from ladon.jobs.nodes import NodeTable, Origin, State

SCHEMA = """
-- name is a hash of what the record is known by: its key, or the leaf whose only record it is, or
-- its content. id is its name, unless it took over an older record's id or that name was taken.
-- unlisted marks a row that its page no longer shows, and that has been kept.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, node INTEGER, added_in INTEGER, removed_in INTEGER,
    unlisted INTEGER DEFAULT 0, name TEXT, id TEXT, at REAL, item TEXT
);
CREATE INDEX records_removed ON records (removed_in) WHERE removed_in NOT NULL;
-- The ids that removed records get back if they return, where their names do not say.
CREATE TABLE former_ids (name TEXT, id TEXT, PRIMARY KEY (name, id)) WITHOUT ROWID;
"""
_LIVE = "removed_in IS NULL AND added_in <= :number"


class StoredRecord(NamedTuple):
    seq: int
    """Grows with each record that is stored, with gaps. A changed record gets a new one."""
    item: object
    id: str
    """Stays the same when an update changes the record, and when it goes and comes back."""
    parent: int
    """The node whose expansion listed its leaf."""


class NewRecord(NamedTuple):
    node: int | None
    name: str
    id: str | None
    """``None`` if another record of the draft has that name."""
    at: float
    item: str


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def create(self) -> None:
        run_script(self._db, SCHEMA)

    def index(self) -> None:
        """A first crawl needs none of these, and building them late is far cheaper."""
        for column in ("node", "id"):
            self._db.execute(f"CREATE INDEX IF NOT EXISTS records_{column} ON records ({column})")

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM records").fetchone() is None

    def has_older_than(self, number: int) -> bool:
        query = "SELECT added_in < ? FROM records ORDER BY seq LIMIT 1"
        row = self._db.execute(query, (number,)).fetchone()
        return bool(row and row[0])

    def has_ownerless(self, number: int) -> bool:
        """Whether middlewares have made records that belong to no node."""
        query = f"SELECT 1 FROM records WHERE node IS NULL AND {_LIVE}"
        return self._db.execute(query, {"number": number}).fetchone() is not None

    def add(self, number: int, records: Sequence[NewRecord]) -> None:
        self._db.executemany(
            "INSERT INTO records (node, name, id, at, item, added_in) "
            f"VALUES (?1, ?2, coalesce(?3, ?2 || '-' || hex(randomblob(6))), ?4, ?5, {number:d})",
            records,
        )

    def listed_items(self, node: int, number: int) -> list[str]:
        """What a node gave, in that snapshot."""
        query = f"SELECT item FROM records WHERE node = :node AND NOT unlisted AND {_LIVE}"
        rows = self._db.execute(f"{query} ORDER BY seq", {"node": node, "number": number})
        return [item for (item,) in rows]

    def draft_items(self, node: int, number: int) -> list[str]:
        query = "SELECT item FROM records WHERE node = ? AND added_in = ?"
        return [item for (item,) in self._db.execute(query, (node, number))]

    def listed_names(self, node: int, number: int) -> list[str]:
        query = f"SELECT name FROM records WHERE node = :node AND NOT unlisted AND {_LIVE}"
        return [name for (name,) in self._db.execute(query, {"node": node, "number": number})]

    def names_in_draft(self, draft: NodeTable, number: int, *, reused: bool) -> Iterator[str]:
        """Of the records that earlier runs of the draft have made, and also ``reused``."""
        condition = "added_in = ?"
        if reused:
            nodes = f"FROM {draft.name} WHERE origin > {Origin.NEW} AND state = {State.DONE}"
            is_listed = "removed_in IS NULL AND NOT unlisted"
            condition += f" OR ({is_listed} AND node IN (SELECT id {nodes}))"
        rows = self._db.execute(f"SELECT name FROM records WHERE {condition}", (number,))
        return (name for (name,) in rows)

    def rename(self, name_of: Callable[[str], str | None]) -> None:
        """Name the records by a new key. Their ids stay."""
        self._db.create_function("name_of", 1, name_of)
        self._db.execute("UPDATE records SET name = coalesce(name_of(item), name)")

    def discard(self, number: int) -> None:
        self._db.execute("DELETE FROM records WHERE added_in = ?", (number,))

    def purge(self, base: int) -> None:
        """Forget what was removed up to that snapshot."""
        self._db.execute("DELETE FROM records WHERE removed_in <= ?", (base,))

    def count(self, number: int) -> int:
        query = f"SELECT count(*) FROM records WHERE {_LIVE}"
        return int(self._db.execute(query, {"number": number}).fetchone()[0])

    def items(self, number: int) -> Iterator[str]:
        query = f"SELECT item FROM records WHERE {_LIVE} ORDER BY seq"
        return (item for (item,) in self._db.execute(query, {"number": number}))

    def sample(self, number: int, one_in: int) -> Iterator[str]:
        """An even sample of a snapshot whose removed records are not purged yet."""
        rows = self._db.execute(
            "SELECT item FROM records WHERE seq IN ("
            "SELECT seq FROM (SELECT seq, row_number() OVER () AS place FROM records "
            "WHERE added_in <= ?1 AND (removed_in IS NULL OR removed_in > ?1)) "
            "WHERE place % ?2 = 0)",
            (number, one_in),
        )
        return (item for (item,) in rows)

    def added_and_removed(self, since: int, number: int) -> Iterator[tuple[str, bool]]:
        """The items that only one of two snapshots has, and whether that is the later one."""
        rows = self._db.execute(
            "SELECT item, removed_in IS NULL FROM records "
            "WHERE (added_in = ?2 AND removed_in IS NULL) OR (removed_in = ?2 AND added_in <= ?1)",
            (since, number),
        )
        return ((item, bool(is_added)) for item, is_added in rows)

    def stored(
        self, nodes: NodeTable, number: int, after: int = 0, limit: int = -1
    ) -> Iterator[tuple[int, str, str, int]]:
        """Seq, item, id and parent of a snapshot's records, in the order of their seq."""
        return self._db.execute(
            "SELECT seq, item, records.id, coalesce(iif(level IS NULL, parent, own.id), 0) "
            f"FROM records LEFT JOIN {nodes.name} AS own ON own.id = node "
            f"WHERE seq > :after AND {_LIVE} ORDER BY seq LIMIT :limit",
            {"number": number, "after": after, "limit": limit},
        )

    def ids(self, number: int, after: int, limit: int) -> list[tuple[int, str]]:
        query = f"SELECT seq, id FROM records WHERE seq > :after AND {_LIVE} ORDER BY seq"
        values = {"number": number, "after": after, "limit": limit}
        return self._db.execute(f"{query} LIMIT :limit", values).fetchall()

    def removed_ids(self, number: int) -> list[str]:
        """Of the records that are not purged yet, and whose id no live record has."""
        rows = self._db.execute(
            "SELECT DISTINCT id FROM records AS old WHERE removed_in NOT NULL "
            f"AND NOT EXISTS (SELECT 1 FROM records WHERE id = old.id AND {_LIVE})",
            {"number": number},
        )
        return [record_id for (record_id,) in rows]

    def changes(self, base: int, number: int) -> Iterator[tuple[str | None, str | None]]:
        """Each record that differs between two snapshots, before and after."""
        values = {"base": base, "number": number}
        was_there = "old.removed_in > :base AND old.added_in <= :base"
        before = f"(SELECT item FROM records AS old WHERE old.id = records.id AND {was_there})"
        query = (
            f"SELECT {before if base else 'NULL'}, item FROM records "
            f"WHERE added_in > :base AND {_LIVE} ORDER BY seq"
        )
        for old, new in self._db.execute(query, values):
            if old != new:
                yield old, new
        yield from self._db.execute(
            f"SELECT item, NULL FROM records AS old WHERE {was_there} "
            f"AND NOT EXISTS (SELECT 1 FROM records WHERE id = old.id AND {_LIVE})",
            values,
        )

    def times(self) -> Iterator[float]:
        return (at for (at,) in self._db.execute("SELECT at FROM records ORDER BY at"))

    def remove_repeated_names(self, number: int) -> int:
        """Of the records that a new key shows to be one, keep the latest."""
        latest = f"SELECT max(seq) FROM records WHERE {_LIVE} GROUP BY name"
        query = f"UPDATE records SET removed_in = :number WHERE {_LIVE} AND seq NOT IN ({latest})"
        return self._db.execute(query, {"number": number}).rowcount
