"""The store of a job's nodes: how each stage call of a crawl ended, and what it listed.

Each crawl has a table of its own, so the snapshot's is never written while a draft grows.
"""

import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, Literal, NamedTuple, Self

from ladon.engine.nodes import Counts
from ladon.jobs.database import run_script

SOURCE = 0
"""The id of the node whose children are the roots."""

SCHEMA = """
-- Crawls share an expansion that has not changed. Values are in the encoding of ladon.codec.
CREATE TABLE expansions (
    id INTEGER PRIMARY KEY, follow BLOB, keyed BLOB, record TEXT, children BLOB
);
-- The refs that expansions ask to follow, since most of a site's pages link to the same ones.
CREATE TABLE links (id INTEGER PRIMARY KEY, name BLOB, ref BLOB);
"""
_NODE_COLUMNS = """
    id INTEGER PRIMARY KEY, parent INTEGER, head INTEGER, name BLOB, ref_hash BLOB,
    state INTEGER, origin INTEGER, made_by INTEGER, is_versioned INTEGER, validator TEXT,
    level INTEGER, scope BLOB, expansion INTEGER, has_rows INTEGER, leaves INTEGER,
    label TEXT, failure TEXT
"""
_CHUNK = 500


class State:
    """How a node's call ended. Plain integers, which SQLite binds much faster than an enum."""

    PENDING: Final = 0
    DONE: Final = 1
    FAILED: Final = 2
    DROPPED: Final = 3
    GONE: Final = 4
    """It failed with 404 or 410, so it loses its records."""
    NEEDS_EXPANSION: Final = 5
    """Expanded, but not all stored: its refs have URL passwords, or the source reported a gap."""


SETTLED = (State.DONE, State.DROPPED)


class Origin:
    """Where a node has its records from."""

    PROVISIONAL: Final = -1
    """As ``NEW``, but a spider middleware may hold more. If the run ends early, it is redone."""
    NEW: Final = 0
    """This crawl made them, and they replace the snapshot's."""
    SAME: Final = 1
    """This crawl made just what the snapshot has."""
    OLD: Final = 2
    """The snapshot's stand: the call failed, or got a 304, or was not due."""
    VERSION: Final = 3
    """The snapshot's stand, because the ref's version is unchanged."""
    KEPT: Final = 4
    """This crawl did not reach the node, because something that lists it could not be read."""
    UNLISTED: Final = 5
    """Nothing lists the node any more, and this crawl removes nothing for that."""


class Node(NamedTuple):
    id: int
    """The same in every crawl. The rows of branch N are a leaf of their own, with the id -N."""
    parent: int
    head: int
    """The branch at which the followed listing began. A branch that is not followed is its own."""
    name: bytes | None
    """A hash of what the ref is known by while its other parts change: its key or its URL."""
    ref_hash: bytes | None
    state: int
    origin: int
    made_by: int | None
    """The fingerprint of the adapter. ``None`` if the result must not be reused."""
    is_versioned: bool
    validator: str | None
    level: int | None = None
    """Its expander, from 0, and -1 for the source. ``None`` for a leaf."""
    scope: bytes | None = None
    """What the hashes of its children are made with, which all pages of a listing share."""
    expansion: int | None = None
    has_rows: bool | None = None
    leaves: int | None = None
    """How many of its leaves are planned. A leaf has no node until its call has ended."""
    label: str | None = None
    failure: str | None = None
    """JSON, as ``ladon.jobs.failures`` writes it."""


class StoredExpansion(NamedTuple):
    id: int
    follow: bytes
    """Ids of links, as ``pack`` writes them."""
    keyed: bytes
    """The names of its children that are known in the whole crawl, 16 bytes each."""
    record: str
    children: bytes

    def names(self) -> Iterator[bytes]:
        return (self.keyed[start : start + 16] for start in range(0, len(self.keyed), 16))


class Link(NamedTuple):
    id: int
    name: bytes
    ref: bytes


def pack(ids: Iterable[int]) -> bytes:
    return array("q", ids).tobytes()


def unpack(data: bytes) -> Sequence[int]:
    return array("q", data)


_SETTLED_LEAF = Node._fields.index("level")
"""The columns before this one are all that a leaf has, unless it failed."""
_UNREAD = f"state IN ({State.PENDING}, {State.FAILED})"
_REACHED = f"origin < {Origin.KEPT}"


class NodeTable:
    """The nodes of one crawl."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self.name = name
        self._db = db
        self._indexed: set[str] = set()

    @classmethod
    def of(cls, db: sqlite3.Connection, number: int) -> Self:
        return cls(db, f"nodes_{number:d}")

    def create(self) -> None:
        self._db.execute(f"CREATE TABLE {self.name} ({_NODE_COLUMNS})")

    def drop(self) -> None:
        self._db.execute(f"DROP TABLE {self.name}")

    def frozen(self) -> NodeTable:
        """A temporary copy to look nodes up in, so that no index slows the writes to this one."""
        self._db.execute(f"CREATE TEMP TABLE earlier ({_NODE_COLUMNS})")
        self._db.execute(f"INSERT INTO earlier SELECT * FROM {self.name}")
        return NodeTable(self._db, "earlier")

    def _index(self, column: str) -> None:
        """Only a crawl that is looked up needs one, and building it late is far cheaper."""
        if column not in self._indexed:
            self._db.execute(
                f"CREATE INDEX IF NOT EXISTS {self.name}_by_{column} ON {self.name} ({column})"
            )
            self._indexed.add(column)

    def last_id(self) -> int:
        return int(self._db.execute(f"SELECT max(id) FROM {self.name}").fetchone()[0] or 0)

    def count_leaves_listed(self) -> int:
        query = f"SELECT count(*) FROM {self.name} WHERE level IS NULL AND id > 0"
        return int(self._db.execute(query).fetchone()[0])

    def is_empty(self) -> bool:
        return self._db.execute(f"SELECT 1 FROM {self.name}").fetchone() is None

    def get(self, node: int) -> Node | None:
        row = self._db.execute(f"SELECT * FROM {self.name} WHERE id = ?", (node,)).fetchone()
        return row and Node._make(row)

    def find(
        self,
        column: Literal["ref_hash", "name"],
        values: Sequence[bytes],
        unless_in: NodeTable | None,
        *,
        parent: int | None = None,
        head: int | None = None,
    ) -> list[Node]:
        """The nodes that have one of these distinct values. A branch's rows are not among them.

        With a ``parent``, only its children count, and the nodes with that ``head``.
        """
        self._index(column)
        condition = f"AND id NOT IN (SELECT id FROM {unless_in.name})" if unless_in else ""
        if parent is not None:
            heads = "" if head is None else f"{head:d}"
            condition += f" AND (+parent = {parent:d} OR head IN ({heads}))"
        found: list[Node] = []
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            marks = ",".join("?" * len(chunk))
            query = f"SELECT * FROM {self.name} WHERE {column} IN ({marks}) AND +id > 0 {condition}"
            found += map(Node._make, self._db.execute(query, chunk))
        return found

    def put(self, nodes: Sequence[Node]) -> None:
        """Add or replace. Most nodes are saved leaves, and binding their few columns is faster."""
        short = [node[:_SETTLED_LEAF] for node in nodes if _is_short(node)]
        columns = ",".join(Node._fields[:_SETTLED_LEAF])
        marks = ",".join("?" * _SETTLED_LEAF)
        self._db.executemany(f"REPLACE INTO {self.name} ({columns}) VALUES ({marks})", short)
        marks = ",".join("?" * len(Node._fields))
        whole = [node for node in nodes if not _is_short(node)]
        self._db.executemany(f"REPLACE INTO {self.name} VALUES ({marks})", whole)

    def count_leaves(self, counts: Sequence[tuple[int, int]]) -> None:
        """Each pair is a number of planned leaves, and their branch."""
        self._db.executemany(f"UPDATE {self.name} SET leaves = ? WHERE id = ?", counts)

    def copy_reached(self, snapshot: NodeTable) -> None:
        """Make this table what the snapshot's was before anything was carried over to it."""
        columns = ",".join(Node._fields).replace("origin", str(Origin.OLD))
        self._db.execute(
            f"INSERT INTO {self.name} SELECT {columns} FROM {snapshot.name} WHERE {_REACHED}"
        )

    def reopen(self, *, every_failure: bool) -> None:
        """Make failed nodes pending: at least those whose records did not reach their feeds."""
        condition = f"state IN ({State.FAILED}, {State.GONE})"
        if not every_failure:
            condition += " AND json_extract(failure, '$.stage') NOT IN ('expand', 'consume')"
        self._db.execute(
            f"UPDATE {self.name} SET state = {State.PENDING}, failure = NULL "
            f"WHERE {condition} AND name NOT NULL"
        )

    def reopen_provisional(self) -> bool:
        """Returns whether there are any."""
        query = (
            f"UPDATE {self.name} SET state = {State.PENDING} WHERE origin = {Origin.PROVISIONAL}"
        )
        return self._db.execute(query).rowcount > 0

    def confirm_provisional(self) -> None:
        self._db.execute(
            f"UPDATE {self.name} SET origin = {Origin.NEW} WHERE origin = {Origin.PROVISIONAL}"
        )

    def forget_gaps(self) -> None:
        """The parts of the site that the source could not read are nodes without a name."""
        self._db.execute(f"DELETE FROM {self.name} WHERE name IS NULL")

    def has_work(self) -> bool:
        states = f"{State.PENDING}, {State.NEEDS_EXPANSION}"
        return self._has(f"state IN ({states}) AND {_REACHED}")

    def has_failures(self) -> bool:
        return self._has(f"({_UNREAD} OR state = {State.GONE})")

    def has_old_leaves(self) -> bool:
        return self._has(f"level IS NULL AND origin = {Origin.OLD}")

    def has_old_nodes(self) -> bool:
        return self._has(f"origin >= {Origin.OLD}")

    def _has(self, condition: str) -> bool:
        query = f"SELECT 1 FROM {self.name} WHERE {condition}"
        return self._db.execute(query).fetchone() is not None

    def counts(self) -> Counts:
        failed = f"state IN ({State.FAILED}, {State.GONE})"
        conditions = {
            "saved": f"level IS NULL AND state = {State.DONE}",
            "failed": f"level IS NULL AND {failed}",
            "dropped": f"level IS NULL AND state = {State.DROPPED}",
            "unconsumed": f"{failed} AND json_extract(failure, '$.stage') = 'consume'",
            "failed_branches": f"level NOT NULL AND {failed}",
            "skipped_branches": f"level NOT NULL AND state = {State.DROPPED}",
            "ended": f"level IS NULL AND id > 0 AND state != {State.PENDING} AND {_REACHED}",
            "postponed": f"level IS NULL AND state = {State.PENDING}",
        }
        sums = ", ".join(f"count(*) FILTER (WHERE {each})" for each in conditions.values())
        query = f"SELECT total(leaves), {sums} FROM {self.name}"
        listed, *numbers = self._db.execute(query).fetchone()
        found = dict(zip(conditions, numbers, strict=True))
        pending = max(int(listed) - found.pop("ended"), found.pop("postponed"))
        planned = found["saved"] + found["failed"] + found["dropped"] + pending
        return Counts(planned=planned, **found)

    def count_versioned(self) -> int:
        query = f"SELECT count(*) FROM {self.name} WHERE origin = {Origin.VERSION} AND id > 0"
        return int(self._db.execute(query).fetchone()[0])

    def count_new_leaves(self, snapshot: NodeTable) -> int:
        query = (
            f"SELECT count(*) FROM {self.name} "
            f"WHERE level IS NULL AND id NOT IN (SELECT id FROM {snapshot.name})"
        )
        return int(self._db.execute(query).fetchone()[0])

    def count_leaves_not_listed_in(self, other: NodeTable) -> int:
        query = (
            f"SELECT count(*) FROM {self.name} AS own LEFT JOIN {other.name} AS other USING (id) "
            f"WHERE own.level IS NULL AND own.origin != {Origin.UNLISTED} "
            f"AND (other.id IS NULL OR other.origin = {Origin.UNLISTED})"
        )
        return int(self._db.execute(query).fetchone()[0])

    def failures(self) -> Iterator[Node]:
        query = f"SELECT * FROM {self.name} WHERE failure NOT NULL ORDER BY abs(id)"
        return map(Node._make, self._db.execute(query))

    def levels(self) -> int:
        query = f"SELECT coalesce(max(level), -1) + 1 FROM {self.name}"
        return int(self._db.execute(query).fetchone()[0])

    def expander_records(self, level: int) -> Iterator[tuple[int, int | None, str]]:
        """Each branch's id, the id of the branch above its listing, and its record."""
        return self._db.execute(
            f"SELECT page.id, nullif(head.parent, {SOURCE}), record FROM {self.name} AS page "
            "JOIN expansions ON expansions.id = page.expansion "
            f"LEFT JOIN {self.name} AS head ON head.id = page.head "
            "WHERE page.level = ? ORDER BY page.id",
            (level,),
        )

    def unread_listings(self, snapshot: NodeTable) -> set[int]:
        """The heads, now and in the snapshot, of the listings of which a page could not be read."""
        rows = self._db.execute(
            f"SELECT own.head, old.head FROM {self.name} AS own "
            f"LEFT JOIN {snapshot.name} AS old ON old.id = abs(own.id) "
            f"WHERE own.{_UNREAD} AND (own.level NOT NULL OR own.id < 0)"
        )
        return {head for row in rows for head in row if head is not None}

    def pages_of(self, heads: Iterable[int]) -> list[Node]:
        self._db.execute("CREATE TEMP TABLE heads (id INTEGER PRIMARY KEY)")
        self._db.executemany("INSERT INTO heads VALUES (?)", zip(heads))
        query = f"SELECT * FROM {self.name} WHERE head IN heads AND scope NOT NULL"
        pages = list(map(Node._make, self._db.execute(query)))
        self._db.execute("DROP TABLE heads")
        return pages

    def missing_from(self, draft: NodeTable) -> Iterator[Node]:
        """The nodes that the draft has not met, and that have something to keep."""
        query = f"SELECT * FROM {self.name} AS old WHERE {_worth_keeping(draft)}"
        return map(Node._make, self._db.execute(query))

    def keep_unlisted(self, snapshot: NodeTable, origin: int, *, pages_accumulate: bool) -> None:
        """Take over the leaves that this crawl has not met, with the branches that lead to them.

        What only a gone branch listed is left out. A page whose rows accumulate is not its rows,
        so they stay when it is gone.
        """
        gone_pages = "0" if pages_accumulate else "1"
        if self._has(f"state = {State.GONE} AND level NOT NULL"):
            NodeTable._index(snapshot, "parent")
        run_script(
            self._db,
            f"""
            CREATE TEMP TABLE unlisted (id INTEGER PRIMARY KEY);
            WITH RECURSIVE gone(id) AS (
                SELECT id FROM {self.name} WHERE state = {State.GONE} AND level NOT NULL
                    AND (head = id OR {gone_pages})
                UNION SELECT old.id FROM gone JOIN {snapshot.name} AS old ON old.parent = gone.id
                    WHERE old.id NOT IN (SELECT id FROM {self.name})
            ), kept(id, parent) AS (
                SELECT id, parent FROM {snapshot.name} AS old
                    WHERE {_worth_keeping(self)} AND id NOT IN gone
                    AND ((level IS NULL AND id > 0) OR {_HAS_RECORDS})
                UNION SELECT old.id, old.parent FROM kept
                    JOIN {snapshot.name} AS old ON old.id = kept.parent
                    WHERE old.id NOT IN (SELECT id FROM {self.name})
            ) INSERT INTO unlisted SELECT id FROM kept;
            INSERT INTO {self.name} SELECT {_kept_columns(origin, "parent")}
                FROM {snapshot.name} WHERE id IN unlisted;
            DROP TABLE unlisted;
            """,
        )

    def keep(self, snapshot: NodeTable, nodes: Iterable[tuple[int, int]]) -> None:
        """Take nodes over from the snapshot. Each pair is a new parent, and the node."""
        self._db.executemany(
            f"INSERT INTO {self.name} SELECT {_kept_columns(Origin.KEPT, '?')} "
            f"FROM {snapshot.name} WHERE id = ?",
            nodes,
        )

    def distrust_kept(self) -> None:
        self._db.execute(f"UPDATE {self.name} SET made_by = NULL WHERE NOT {_REACHED}")


_HAS_RECORDS = "EXISTS (SELECT 1 FROM records WHERE node = old.id AND removed_in IS NULL)"


def _is_short(node: Node) -> bool:
    return node.level is None and node.failure is None


def _worth_keeping(draft: NodeTable) -> str:
    return (
        f"old.id NOT IN (SELECT id FROM {draft.name}) AND name NOT NULL AND state != {State.GONE} "
        f"AND (NOT {_UNREAD} OR expansion NOT NULL OR {_HAS_RECORDS})"
    )


def _kept_columns(origin: int, parent: str) -> str:
    """A kept node has no failure of its own, and plans no leaves."""
    changed = {
        "parent": parent,
        "state": f"iif(state = {State.DROPPED}, state, {State.DONE})",
        "origin": str(origin),
        "leaves": "NULL",
        "failure": "NULL",
    }
    return ", ".join(changed.get(column, column) for column in Node._fields)


class Expansions:
    """What the branches of both crawls have listed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def create(self) -> None:
        run_script(self._db, SCHEMA)

    def last_ids(self) -> tuple[int, int]:
        """Of the expansions and of the links."""
        query = "SELECT (SELECT max(id) FROM expansions), (SELECT max(id) FROM links)"
        expansion, link = self._db.execute(query).fetchone()
        return expansion or 0, link or 0

    def put(self, expansions: Sequence[StoredExpansion], links: Sequence[Link]) -> None:
        self._db.executemany("INSERT INTO expansions VALUES (?, ?, ?, ?, ?)", expansions)
        self._db.executemany("INSERT INTO links VALUES (?, ?, ?)", links)

    def get(self, expansion: int) -> StoredExpansion:
        query = "SELECT * FROM expansions WHERE id = ?"
        return StoredExpansion._make(self._db.execute(query, (expansion,)).fetchone())

    def link(self, link: int) -> Link:
        return Link._make(self._db.execute("SELECT * FROM links WHERE id = ?", (link,)).fetchone())

    def link_names(self) -> Iterator[tuple[int, bytes]]:
        return self._db.execute("SELECT id, name FROM links")

    def keep_only_those_of(self, nodes: NodeTable | None) -> None:
        used = f"SELECT expansion FROM {nodes.name} WHERE expansion NOT NULL" if nodes else ""
        if not self._db.execute(f"DELETE FROM expansions WHERE id NOT IN ({used})").rowcount:
            return
        linked: set[int] = set()
        for (follow,) in self._db.execute("SELECT follow FROM expansions"):
            linked.update(unpack(follow))
        unused = [row for row in self._db.execute("SELECT id FROM links") if row[0] not in linked]
        self._db.executemany("DELETE FROM links WHERE id = ?", unused)
