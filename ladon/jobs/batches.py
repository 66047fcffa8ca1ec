"""Writes to the journal, committed in small batches."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

from ladon.jobs.database import JobError, State, explained

_BATCH_SECONDS = 0.1


class Batches:
    """The writing connection. Whoever writes commits the batch that has come of age.

    A thread commits one that no further write follows, as when the next leaf is slow. It does not
    commit them all, because SQLite would wait for the interpreter lock again after every row.
    """

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.responses: Counter[tuple[str, int]] = Counter()
        self.lock = threading.RLock()
        self._db, self._folder = db, folder
        self._settled: list[tuple[int | None, list[str], float]] = []
        self._due: float | None = None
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
            if writing:
                self._written()

    def settle(self, leaf: int | None, items: list[str], at: float) -> None:
        """A leaf's outcome together with its records. Without a leaf, records alone."""
        with self.lock:
            if self._broken is not None:
                raise self._broken
            self._settled.append((leaf, items, at))  # one step, which Ctrl-C cannot split
            self._written()

    def commit(self, *, to_disk: bool = False) -> None:
        """Commit now. ``to_disk`` also waits until a power cut could not undo it."""
        with self.use() as db:
            done, dropped = int(State.DONE), int(State.DROPPED)
            states = [(done if items else dropped, leaf) for leaf, items, _ in self._settled]
            records = [(leaf, at, item) for leaf, items, at in self._settled for item in items]
            db.executemany("UPDATE nodes SET state = ? WHERE id = ?", states)
            db.executemany("INSERT INTO records (node, at, item) VALUES (?, ?, ?)", records)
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
