"""Converts a journal of format version 2, which had one tree that each update edited in place.

The tree becomes the snapshot, with the records that readers saw. What an unfinished update had
staged is dropped, and that update begins anew. The adapter that made the records is unknown, so no
update reuses them.
"""

import json
import re
import sqlite3
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ladon import codec
from ladon.engine.encoded_refs import EncodedRefs, SharedDecoder
from ladon.jobs import naming
from ladon.jobs.database import run_script
from ladon.jobs.failures import StoredFailure, label_of
from ladon.jobs.ledger import Ledger
from ladon.jobs.naming import ChildNames
from ladon.jobs.nodes import (
    SOURCE,
    Expansions,
    Link,
    Node,
    NodeTable,
    Origin,
    State,
    StoredExpansion,
    pack,
)
from ladon.jobs.publishing import count_fields
from ladon.jobs.records import Records
from ladon.jobs.state import Crawl, JobState, Mode, Status

_BASE, _TREE, _UPDATE = 1, 2, 3
"""The numbers of the crawls: before the last update, now, and the one that was cut short."""
_UNLISTED, _FOLLOWED, _PAGE, _GAP = -1, -2, -3, -4
"""The positions of the nodes that have none among their parent's children."""
_OVER_LIMIT = 4
"""A state. The others had the numbers that they have now."""
_MODES = {"refresh": Mode.REFRESH, "update": Mode.UPDATE, "update all": Mode.UPDATE_ALL}
_MOVED_PLUGIN = "(ladon_scrapy.parsing.site:SitePlugin)", "(ladon_scrapy.sites.plugin:SitePlugin)"
_SHARED = re.compile(r'\{"\$":"shared","v":"([0-9a-f]{32})"\}')
_COLUMNS = "id, position, leaf, ref, state, gone, record, key, follow, keyed, id IN holders"


class _Row(NamedTuple):
    id: int
    position: int
    is_leaf: bool
    ref: str
    state: int
    gone: int
    record: str | None
    key: bytes | None
    follow: str | None
    keyed: str | None
    holds_records: bool
    """Whether it, or a node below it, has any of the dataset's."""


class Version2:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._ledger = Ledger(db)
        self._nodes = NodeTable.of(db, _TREE)
        self._identity = self._ledger.fact("identity") or {}
        is_first_crawl = (self._ledger.fact("generation") or 1) <= 1
        self._mode = Mode.FIRST if is_first_crawl else Mode.REFRESH
        self._is_public = is_first_crawl and self._ledger.fact("listed") is None
        self._cut_short = None if is_first_crawl else _MODES.get(self._ledger.fact("pass"))
        self._revision = self._ledger.fact("revision") or 0
        self._links = 0

    def convert(self) -> None:
        self._copy_records()
        self._nodes.create()
        self._copy_tree()
        self._name_records()
        state = self._state()
        self._move_facts()
        self._ledger.save_state(state)
        for table in ("old_records", "nodes", "failures", "shared", "samples", "holders"):
            self._db.execute(f"DROP TABLE {table}")

    def _copy_records(self) -> None:
        """With their seq, which is what feeds know their positions by, and with their ids."""
        now = self._revision
        base = (self._ledger.fact("base") or 0) if now else -1
        is_live = f"born <= {now} AND (died IS NULL OR died > {now})"
        run_script(
            self._db,
            f"""
            CREATE TEMP TABLE holders (id INTEGER PRIMARY KEY);
            WITH RECURSIVE above(id) AS (
                SELECT node FROM old_records WHERE node NOT NULL AND {is_live}
                UNION SELECT parent FROM nodes JOIN above USING (id) WHERE parent NOT NULL
            ) INSERT INTO holders SELECT id FROM above;

            INSERT INTO records (seq, node, added_in, removed_in, id, at, item) SELECT
                seq,
                coalesce((SELECT -parent FROM nodes WHERE id = node AND position = {_PAGE}), node),
                iif(born <= {base}, {_BASE}, {_TREE}),
                iif({is_live}, NULL, {_TREE}),
                coalesce(first, seq), at, item
            FROM old_records WHERE {is_live} OR (born <= {base} AND died > {base});

            DELETE FROM sqlite_sequence;
            INSERT INTO sqlite_sequence SELECT 'records', coalesce(max(seq), 0) FROM old_records;
            """,
        )

    def _copy_tree(self) -> None:
        (row,) = self._rows("id", SOURCE)
        origin = Origin.NEW if self._is_public else Origin.OLD
        source = Node(SOURCE, SOURCE, SOURCE, b"", b"", 0, origin, None, False, None, -1, b"")
        to_do = deque([(row, source)])
        while to_do:
            row, branch = to_do.popleft()
            if row.record is None and row.state == State.PENDING:
                continue
            children = [child for child in self._rows("parent", row.id) if _is_wanted(child)]
            listing = self._listing(row, children)
            branch = self._branch(row, branch, children, listing)
            leaves = []
            for child, node in self._children(branch, children, listing):
                if not child.is_leaf and child.position != _GAP:
                    to_do.append((child, node))
                elif node.state != State.PENDING or child.holds_records or node.id < 0:
                    leaves.append(node)
            self._nodes.put([branch, *leaves])

    def _rows(self, column: str, value: int) -> list[_Row]:
        query = f"SELECT {_COLUMNS} FROM nodes WHERE {column} = ? ORDER BY position"
        return list(map(_Row._make, self._db.execute(query, (value,))))

    def _listing(self, row: _Row, children: list[_Row]) -> EncodedRefs:
        if row.keyed:
            return self._refs(row.keyed.split("\n"))
        return self._refs([child.ref for child in children if child.position >= 0])

    def _refs(self, texts: list[str]) -> EncodedRefs:
        shared: dict[str, str] = {}
        to_do = list(texts)
        while to_do:
            for digest in _SHARED.findall(to_do.pop()):
                if digest not in shared:
                    shared[digest] = self._shared(digest)
                    to_do.append(shared[digest])
        refs = list(map(SharedDecoder(shared, typed=False).loads, texts))
        return EncodedRefs.of_texts([text.encode() for text in texts], shared, refs)

    def _shared(self, digest: str) -> str:
        query = "SELECT value FROM shared WHERE hash = ?"
        return str(self._db.execute(query, (digest,)).fetchone()[0])

    def _whole(self, text: str) -> str:
        """With each shared value in its place."""
        return _SHARED.sub(lambda match: self._whole(self._shared(match[1])), text)

    def _names(self, branch: Node, refs: EncodedRefs, are_leaves: bool) -> ChildNames:
        assert branch.level is not None and branch.scope is not None
        unique = self._identity.get("unique") == "True"
        level = branch.level + 1
        return ChildNames(refs, branch.scope, level, are_leaves=are_leaves, unique=unique)

    def _branch(self, row: _Row, node: Node, children: list[_Row], listing: EncodedRefs) -> Node:
        node = node._replace(state=self._state_of(row))
        assert node.level is not None
        if row.record is None:
            return node
        links = []
        for text in map(self._whole, row.follow.split("\n") if row.follow else ()):
            self._links += 1
            name = naming.followed_name(node.level, codec.loads_untyped(text))
            links.append(Link(self._links, name, text.encode()))
        keyed = self._names(node, listing, are_leaves=True).of_keyed() if row.keyed else b""
        follow = pack(link.id for link in links)
        stored = StoredExpansion(
            row.id + 1, follow, keyed, self._whole(row.record), listing.dumps()
        )
        Expansions(self._db).put([stored], links)
        planned = [
            child
            for child in children
            if child.is_leaf and child.position >= 0 and child.state != _OVER_LIMIT
        ]
        is_listed = node.origin < Origin.KEPT and node.state != State.FAILED
        return node._replace(
            expansion=stored.id,
            has_rows=any(child.position == _PAGE and not child.gone for child in children),
            leaves=len(planned) if is_listed else None,
        )

    def _children(
        self, parent: Node, children: list[_Row], listing: EncodedRefs
    ) -> Iterator[tuple[_Row, Node]]:
        assert parent.level is not None and parent.name is not None
        refs = self._refs([child.ref for child in children])
        refs.repeated = listing.repeated
        leaf_names = self._names(parent, refs, are_leaves=True)
        branch_names = self._names(parent, refs, are_leaves=False)
        for position, child in enumerate(children):
            if child.state == _OVER_LIMIT:
                continue
            names = leaf_names if child.is_leaf else branch_names
            name = child.key or names.name(position)
            origin = self._origin_of(child, parent)
            place = child.id, parent.id, parent.head, name, names.ref_hash(position)
            node = Node(*place, self._state_of(child), origin, None, False, None)
            if child.position == _PAGE:
                name = naming.hashed(parent.name, b"rows")
                node = node._replace(id=-parent.id, name=name, ref_hash=parent.ref_hash)
            elif child.position == _GAP:
                node = node._replace(name=None, ref_hash=None, level=0)
            elif child.position == _FOLLOWED:
                text = self._whole(child.ref).encode()
                ref_hash = naming.hashed(naming.whole_crawl(parent.level), text)
                node = node._replace(ref_hash=ref_hash, level=parent.level, scope=parent.scope)
            elif not child.is_leaf:
                scope = naming.hashed(parent.scope or b"", name)
                node = node._replace(head=child.id, level=parent.level + 1, scope=scope)
            if node.level is not None or node.state == State.FAILED:
                node = node._replace(label=label_of(refs[position]))
            if node.state == State.FAILED:
                node = node._replace(failure=self._failure(child.id))
            yield child, node

    def _state_of(self, row: _Row) -> int:
        """An update had made its nodes pending, and then done with records that it only staged."""
        if self._cut_short is None or row.position == _GAP:
            return row.state
        if row.is_leaf:
            return State.DONE if row.holds_records else State.PENDING
        return State.DONE if row.record is not None else State.PENDING

    def _origin_of(self, row: _Row, parent: Node) -> int:
        if row.gone or row.position == _UNLISTED:
            return Origin.UNLISTED
        if parent.state == State.FAILED and not self._is_public:
            return Origin.KEPT
        return parent.origin

    def _failure(self, node: int) -> str:
        query = "SELECT stage, kind, message, trace, expected, status, attempts FROM failures"
        stage, kind, message, trace, expected, *last_call = self._db.execute(
            f"{query} WHERE node = ?", (node,)
        ).fetchone()
        return StoredFailure(stage, kind, message, trace, bool(expected), *last_call).dumps()

    def _name_records(self) -> None:
        def name_of(node: int | None, name: bytes | None, count: int, item: str) -> str:
            if name is not None and count == 1:
                return naming.only_record_name(name)
            return naming.record_name(name if name and (node or 0) >= 0 else b"", item)

        self._db.create_function("name_of", 4, name_of)
        self._db.execute(
            "UPDATE records SET name = name_of(node, named.name, named.count, item) FROM ("
            "SELECT seq, own.name, count(*) OVER (PARTITION BY node, removed_in) AS count "
            f"FROM records LEFT JOIN {self._nodes.name} AS own ON own.id = node"
            ") AS named WHERE named.seq = records.seq"
        )

    def _state(self) -> JobState:
        runs = self._ledger.runs()
        began = runs[-1].started if runs else 0.0
        roots = self._identity.get("roots", "none")
        tree = Crawl(_TREE, self._mode, began, None, roots, is_public=self._is_public)
        tree.samples = dict(self._db.execute("SELECT kind, value FROM samples"))
        revision = self._ledger.fact("rewrites") or 0
        state = JobState(last_number=_UPDATE, revision=revision, base_revision=revision)
        (state.last_node,) = self._db.execute("SELECT max(id) FROM nodes").fetchone()
        tree.suspects = self._ledger.fact("suspects") or {}
        if self._is_public:
            state.draft = tree
            return state
        tree.status = Status.PUBLISHED
        tree.is_whole = True
        tree.has_work = not self._ledger.fact("listed") or self._has_pending_nodes()
        if self._mode is not Mode.FIRST and self._cut_short is None:
            tree.new_leaves, tree.gone_leaves = self._new_and_gone()
        state.snapshot = tree
        state.base = _BASE if self._revision else 0
        state.changes_were_seen = True
        state.fields = count_fields(Records(self._db).items(_TREE))
        if self._cut_short is not None:
            state.draft = Crawl(_UPDATE, self._cut_short, began, None, roots)
            NodeTable.of(self._db, _UPDATE).create()
        return state

    def _has_pending_nodes(self) -> bool:
        condition = f"state = {State.PENDING} AND NOT gone AND position IS NOT {_UNLISTED}"
        return self._db.execute(f"SELECT 1 FROM nodes WHERE {condition}").fetchone() is not None

    def _new_and_gone(self) -> tuple[int, int]:
        new, gone = self._db.execute(
            "SELECT count(*) FILTER (WHERE born = ?1), count(*) FILTER (WHERE gone = ?1) "
            f"FROM nodes WHERE leaf AND state != {_OVER_LIMIT}",
            (self._ledger.fact("generation"),),
        ).fetchone()
        return new, gone

    def _move_facts(self) -> None:
        for name, value in self._db.execute("SELECT name, value FROM facts").fetchall():
            if name.startswith(("feed", "position of ", "batches of ")):
                self._ledger.note_feed(name, json.loads(value))
        self._ledger.note_feed("feed-migrated", True)
        self._db.execute("DELETE FROM facts WHERE name != 'id'")
        self._identity.pop("roots", None)
        if "plugin" in self._identity:
            self._identity["plugin"] = self._identity["plugin"].replace(*_MOVED_PLUGIN)
        self._ledger.set_fact("identity", self._identity)


def _is_wanted(row: _Row) -> bool:
    return row.holds_records or not (row.gone or row.position == _UNLISTED)
