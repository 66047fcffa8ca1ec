"""Which of a branch's leaves are still to do, read from the journal a page at a time."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from ladon.engine.listener import RelayedError
from ladon.engine.nodes import Branch, Counts, Failure, Leaf
from ladon.jobs.batches import Batches
from ladon.jobs.database import Place, State
from ladon.jobs.passes import Pass
from ladon.jobs.values import Values
from ladon.networking.validators import Validator

_PAGE = 2000
_FIRST = "parent = ? AND position >= 0 AND position < ?"
_SUMS = ", ".join(
    f"count(*) FILTER (WHERE state = {state:d})"
    for state in (State.DONE, State.DROPPED, State.FAILED, State.OVER_LIMIT)
)


class Unread(Sequence[object]):
    """Stands for stored leaves, which are decoded only when they are about to run."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        raise TypeError("stored leaves are read through to_do")


class StoredLeaves:
    def __init__(
        self, batches: Batches, values: Values, first_new: int, current: Pass, list_failures: bool
    ) -> None:
        self._batches, self._load, self._is_resumed = batches, values.ref, first_new > 1
        self._pass, self._list_failures = current, list_failures

    def to_do(self, branch: Branch, first: int, count: int, counts: Counts) -> Iterator[Leaf]:
        refs, settled = None if isinstance(branch.leaves, Unread) else branch.leaves, 0
        if count < len(branch.leaves) or self._is_resumed:
            with self._batches.use() as db:
                if count < len(branch.leaves):
                    self._cut(db, branch.id, count)
                settled = self._settled(db, branch, first, count, counts)
        return self._pending(branch, refs, first, count if settled < count else 0)

    def _cut(self, db: sqlite3.Connection, node: int, count: int) -> None:
        beyond = f"WHERE parent = {node} AND position >= {count}"
        db.execute(f"UPDATE nodes SET state = {State.OVER_LIMIT:d} {beyond} AND state = 0")
        if self._pass.is_update:  # a fresh crawl would not have them
            db.execute(f"UPDATE nodes SET position = {Place.UNLISTED:d} {beyond}")

    def _settled(
        self, db: sqlite3.Connection, branch: Branch, first: int, count: int, counts: Counts
    ) -> int:
        """Add what earlier runs made of these leaves to ``counts``."""
        these = (branch.id, count)
        query = f"SELECT {_SUMS} FROM nodes WHERE {_FIRST}"
        saved, dropped, failed, over = db.execute(query, these).fetchone()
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
                Failure(self._load(ref), "consume", RelayedError(*error), first + position)
                for position, ref, *error in rows.fetchall()
            )
        return int(saved + dropped + failed)

    def _pending(
        self, branch: Branch, refs: Sequence[object] | None, first: int, count: int
    ) -> Iterator[Leaf]:
        usable = f"intact = {State.DONE:d}" if self._pass.mode == "update" else "0"
        query = (
            f"SELECT id, position, {'ref' if refs is None else 'NULL'}, "
            f"iif({usable}, validator, NULL) "
            "FROM nodes WHERE parent = ? AND position >= ? AND position < ? AND state = 0 "
            f"ORDER BY position LIMIT {_PAGE}"
        )
        start = 0
        while start < count:
            with self._batches.use(writing=False) as db:
                page = [
                    Leaf(
                        self._load(ref) if refs is None else refs[at],
                        branch,
                        first + at,
                        node,
                        Validator(*orjson.loads(validator)) if validator else None,
                    )
                    for node, at, ref, validator in db.execute(
                        query, (branch.id, start, count)
                    ).fetchall()
                ]
            start = page[-1].index - first + 1 if len(page) == _PAGE else count
            yield from page
