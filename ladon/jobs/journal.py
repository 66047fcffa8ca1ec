"""The crawl's checkpoints, kept in a job's journal."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ladon import codec
from ladon.base.text import redact
from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.listener import RelayedError, error_type, format_traceback, is_expected
from ladon.engine.nodes import Branch, Counts, Failure, Leaf
from ladon.jobs.batches import Batches
from ladon.jobs.database import JobError, State, storable
from ladon.jobs.matching import match, merge
from ladon.networking.tracker import ResponseTracker
from ladon.networking.urls import host_of
from ladon.plugins.models import Expansion

_PAGE = 2000
_FIRST = "parent = ? AND position >= 0 AND position < ?"


class _Unread(Sequence[object]):
    """Stands for stored leaves, which are decoded only as their turn comes."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        raise TypeError("stored leaves are read through Journal.to_do")


class Journal(CheckpointStore):
    keeps_text = False
    """Whether to store what a pipeline may have added, such as a database's id, as its text."""

    def __init__(
        self, batches: Batches, generation: int, replay: bool, list_failures: bool
    ) -> None:
        """With ``replay``, finished expansions are made again, for the state that they set up."""
        self._replay = replay
        self._batches = batches
        self._generation = generation
        self._list_failures = list_failures
        self._sampled: set[type] = set()
        with batches.use(writing=False) as db:
            self._first_new = self._next_id = db.execute(
                "SELECT max(id) + 1 FROM nodes"
            ).fetchone()[0]

    def recall(self, node: int) -> Expansion | Exception | None:
        if node >= self._first_new or self._replay:
            return None
        with self._batches.use(writing=False) as db:
            query = "SELECT state, record, children FROM nodes WHERE id = ?"
            state, record, count = db.execute(query, (node,)).fetchone()
            if state == State.FAILED:
                query = "SELECT kind, message, trace, expected FROM failures WHERE node = ?"
                return RelayedError(*db.execute(query, (node,)).fetchone())
            if state == State.DROPPED:
                return Expansion(None, [])
            if state != State.DONE:
                return None
            query = f"SELECT leaf, ref FROM nodes WHERE {_FIRST} ORDER BY position"
            if any(leaf for leaf, _ in db.execute(query, (node, 1))):
                return Expansion(codec.loads(record), _Unread(count))
            refs = [codec.loads(ref) for _, ref in db.execute(query, (node, count))]
            return Expansion(codec.loads(record), refs)

    def expanded(
        self, node: int, expansion: Expansion, leaves: bool, seen: ResponseTracker
    ) -> Expansion:
        texts = [self._text(expansion.record, "record")]
        texts += (self._text(ref, "ref") for ref in expansion.child_refs)
        record, *refs = stored = list(map(redact, texts))
        state = State.DONE if stored == texts else State.SECRET
        with self._batches.use() as db:
            known = None
            if node < self._first_new:
                query = "SELECT position, ref FROM nodes WHERE parent = ? AND position >= 0"
                if db.execute("SELECT state FROM nodes WHERE id = ?", (node,)).fetchone()[0]:
                    before = [ref for _, ref in sorted(db.execute(query, (node,)))]
                    order = merge(before, refs)
                    fresh = expansion.child_refs
                    children = [fresh[i] if isinstance(i, int) else codec.loads(i) for i in order]
                    refs = [refs[i] if isinstance(i, int) else i for i in order]
                    expansion = Expansion(expansion.record, children)
                known = self._reconcile(db, node, refs)
                db.execute("DELETE FROM failures WHERE node = ?", (node,))
            new = [i for i, old in enumerate(known) if old is None] if known else range(len(refs))
            db.executemany(
                "INSERT INTO nodes (id, parent, position, leaf, ref, born) "
                f"VALUES (?, {node}, ?, {int(leaves)}, ?, {self._generation})",
                ((row, i, refs[i]) for row, i in enumerate(new, self._next_id)),
            )
            self._next_id += len(new)
            db.execute(
                "UPDATE nodes SET state = ?, record = ?, children = ? WHERE id = ?",
                (state, record, len(refs), node),
            )
            self._count(seen)
        if self._replay:  # the expander may have noted in a file what it has listed
            self._batches.commit()
        return expansion

    def _reconcile(self, db: sqlite3.Connection, node: int, refs: list[str]) -> list[int | None]:
        """Give the children that are listed again their new places, and mark the others gone."""
        known = db.execute(
            "SELECT id, ref FROM nodes WHERE parent = ? ORDER BY id", (node,)
        ).fetchall()
        if not known:
            return []
        matches = match(known, refs)
        db.execute("UPDATE nodes SET position = -1 WHERE parent = ?", (node,))
        db.executemany(
            "UPDATE nodes SET position = ?, ref = ?, gone = 0 WHERE id = ?",
            ((i, refs[i], old) for i, old in enumerate(matches) if old is not None),
        )
        db.execute(
            "WITH RECURSIVE lost(id) AS ("
            " SELECT id FROM nodes WHERE parent = ? AND position = -1 AND NOT gone"
            " UNION ALL SELECT nodes.id FROM nodes JOIN lost ON nodes.parent = lost.id"
            ") UPDATE nodes SET gone = ? WHERE id IN lost AND NOT gone",
            (node, self._generation),
        )
        return matches

    def child_ids(self, node: int, count: int) -> Sequence[int]:
        with self._batches.use(writing=False) as db:
            query = f"SELECT id FROM nodes WHERE {_FIRST} ORDER BY position"
            return [row[0] for row in db.execute(query, (node, count))]

    def to_do(self, branch: Branch, first: int, count: int, counts: Counts) -> Iterator[Leaf]:
        listed = len(branch.leaves)
        refs = None if isinstance(branch.leaves, _Unread) else branch.leaves
        with self._batches.use() as db:
            if count < listed:
                db.execute(
                    "UPDATE nodes SET state = ? WHERE parent = ? AND position >= ? AND state = ?",
                    (State.OVER_LIMIT, branch.id, count, State.PENDING),
                )
            settled = branch.id < self._first_new and self._settled(
                db, branch, first, count, counts
            )
        return self._pending(branch, refs, first, count if settled < count else 0)

    def _settled(
        self, db: sqlite3.Connection, branch: Branch, first: int, count: int, counts: Counts
    ) -> int:
        """Add what earlier runs made of these leaves to ``counts``."""
        states = (State.DONE, State.DROPPED, State.FAILED, State.OVER_LIMIT)
        sums = ", ".join(f"count(*) FILTER (WHERE state = {state:d})" for state in states)
        these = (branch.id, count)
        saved, dropped, failed, over = db.execute(
            f"SELECT {sums} FROM nodes WHERE {_FIRST}", these
        ).fetchone()
        if over:  # leaves before them are gone
            query = f"UPDATE nodes SET state = 0 WHERE {_FIRST} AND state = {State.OVER_LIMIT:d}"
            db.execute(query, these)
        counts.saved += saved
        counts.dropped += dropped
        counts.failed += failed
        counts.unconsumed += failed  # failures of other stages are pending again
        if failed and self._list_failures:
            rows = db.execute(
                "SELECT position, ref, kind, message, trace, expected "
                f"FROM nodes JOIN failures ON node = id WHERE {_FIRST}",
                these,
            )
            branch.subtree.root.failures += (
                Failure(codec.loads(ref), "consume", RelayedError(*error), first + position)
                for position, ref, *error in rows
            )
        return int(saved + dropped + failed)

    def _pending(
        self, branch: Branch, refs: Sequence[object] | None, first: int, count: int
    ) -> Iterator[Leaf]:
        query = (
            f"SELECT id, position, {'ref' if refs is None else 'NULL'} FROM nodes WHERE parent = ? "
            f"AND position >= ? AND position < ? AND state = 0 ORDER BY position LIMIT {_PAGE}"
        )
        start = 0
        while start < count:
            with self._batches.use(writing=False) as db:
                page = [
                    Leaf(codec.loads(ref) if refs is None else refs[at], branch, first + at, node)
                    for node, at, ref in db.execute(query, (branch.id, start, count))
                ]
            start = page[-1].index - first + 1 if len(page) == _PAGE else count
            yield from page

    def saved(self, leaf: int | None, items: Sequence[object], seen: ResponseTracker) -> None:
        texts = [self._encoded(item, self.keeps_text) for item in items]
        with self._batches.lock:
            self._count(seen)
            self._batches.settle(leaf, texts, time.time())

    def attach(self, node: int | None, items: Sequence[object]) -> None:
        if items and (node is None or node >= self._first_new or not self._replay):
            self.saved(None, items, ResponseTracker())

    def failed(self, node: int, failure: Failure, seen: ResponseTracker) -> None:
        error = failure.exception
        _, status, attempts = seen.calls[-1] if seen.calls else ("", None, 0)
        texts = map(storable, (error_type(error), str(error), format_traceback(error)))
        with self._batches.use() as db:
            db.execute("UPDATE nodes SET state = ? WHERE id = ?", (State.FAILED, node))
            db.execute(
                "INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (node, time.time(), failure.stage, *texts, is_expected(error), status, attempts),
            )
            self._count(seen)

    def _count(self, seen: ResponseTracker) -> None:
        for url, status, _ in seen.calls:
            self._batches.responses[host_of(url), status or 0] += 1

    def _text(self, value: object, role: str) -> str:
        try:
            return self._encoded(value)
        except codec.CodecError as error:
            raise JobError(
                redact(f"the job cannot keep the {role} {value!s:.200}: {error}")
            ) from None

    def _encoded(self, value: object, lenient: bool = False) -> str:
        text = codec.dumps(value, lenient=lenient).decode()
        if (cls := type(value)) not in self._sampled:
            self._sampled.add(cls)
            with self._batches.use() as db:
                kind = f"{cls.__module__}:{cls.__qualname__}"
                db.execute("INSERT OR IGNORE INTO samples VALUES (?, ?)", (kind, redact(text)))
        return text
