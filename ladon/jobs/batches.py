"""Writes to the journal, committed in small batches."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from ladon.jobs.database import JobError, State, explained

_BATCH_SECONDS = 0.1


class Settled(NamedTuple):
    """A leaf's outcome with its records; or records that belong to a branch, or to no node."""

    node: int | None
    is_leaf: bool
    items: list[str]
    at: float
    validator: str | None


class Batches:
    """The writing connection. Whoever writes commits the batch that has come of age.

    A thread commits one that no further write follows, as when the next leaf is slow. It does not
    commit them all, because SQLite would wait for the interpreter lock again after every row.
    """

    generation = revision = 0
    """Those of the pass that is running."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.responses: Counter[tuple[str, int]] = Counter()
        self.lock = threading.RLock()
        self._db, self._folder = db, folder
        self._settled: list[Settled] = []
        self._due: float | None = None
        self._depth = 0  # of nested blocks, of which only the outermost may commit
        self._broken: JobError | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._sweep, name="ladon-journal", daemon=True)
        self._thread.start()

    @contextmanager
    def use(self, *, writing: bool = True) -> Iterator[sqlite3.Connection]:
        """The connection. What a block writes is committed whole, with its batch."""
        with self.lock:
            if self._broken is not None:
                raise self._broken
            self._depth += 1
            try:
                with explained(self._folder):
                    yield self._db
            except BaseException as error:
                if writing:  # half of it must never be committed
                    with suppress(sqlite3.Error):
                        self._db.rollback()
                    self._broken = (
                        error
                        if isinstance(error, JobError)
                        else JobError("a write was interrupted")
                    )
                raise
            finally:
                self._depth -= 1
            if writing and not self._depth:
                self._written()

    def settle(self, settled: Settled) -> None:
        with self.lock:
            if self._broken is not None:
                raise self._broken
            self._settled.append(settled)  # one step, which Ctrl-C cannot split
            self._written()

    def commit(self, *, to_disk: bool = False) -> None:
        """Commit now. ``to_disk`` also waits until a power cut could not undo it."""
        with self.use() as db:
            self._write_settled(db)
            db.executemany(
                "INSERT INTO responses VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET calls = calls + excluded.calls",
                [(*key, calls) for key, calls in self.responses.items()],
            )
            db.commit()
            if to_disk:
                db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._settled, self._due = [], None
            self.responses.clear()

    def _write_settled(self, db: sqlite3.Connection) -> None:
        done, dropped = int(State.DONE), int(State.DROPPED)
        db.executemany(
            "UPDATE nodes SET state = ?1, intact = ?1, validator = ?2, "
            f"seen = {self.generation} WHERE id = ?3",
            [
                (done if s.items else dropped, s.validator, s.node)
                for s in self._settled
                if s.is_leaf
            ],
        )
        fresh = [s for s in self._settled if (s.is_leaf and not self.revision) or self._is_new(s)]
        db.executemany(
            f"INSERT INTO records (node, at, item, born) VALUES (?, ?, ?, {self.revision})",
            [(s.node, s.at, item) for s in fresh for item in s.items],
        )

    def _is_new(self, settled: Settled) -> bool:
        """Whether to store a node's records. Those that they replace are marked dead."""
        db, node, revision = self._db, settled.node, self.revision
        db.execute("CREATE INDEX IF NOT EXISTS records_by_node ON records (node)")
        current = "node IS ? AND +died IS NULL"
        if node is None:  # nothing says where these came from, so a later pass adds each once
            query = f"SELECT 1 FROM records WHERE {current} AND item = ?"
            return (
                self.generation == 1 or not db.execute(query, (None, settled.items[0])).fetchone()
            )
        query = f"SELECT item FROM records WHERE {current} ORDER BY seq"
        old = [item for (item,) in db.execute(query, (node,))]
        if old and (old == settled.items or not revision):
            return False
        if old:
            db.execute(f"DELETE FROM records WHERE {current} AND born = ?", (node, revision))
            db.execute(f"UPDATE records SET died = ? WHERE {current}", (revision, node))
        return True

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._db.close()

    def _written(self) -> None:
        if self._due is None:
            if self._settled or self._db.in_transaction:
                self._due = monotonic() + _BATCH_SECONDS
        elif self._due <= monotonic():
            self.commit()

    def _sweep(self) -> None:
        while not self._closing.wait(_BATCH_SECONDS / 2):
            if (due := self._due) is not None and due + _BATCH_SECONDS / 2 < monotonic():
                try:
                    self.commit()
                except JobError:
                    return  # the next write raises it
