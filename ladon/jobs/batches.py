"""Writes to the journal, committed in small batches."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from ladon.jobs.database import JobError, explained
from ladon.jobs.ledger import Ledger
from ladon.jobs.nodes import Expansions, Link, Node, NodeTable, StoredExpansion
from ladon.jobs.records import NewRecord, Records

_BATCH_SECONDS = 0.1


@dataclass
class Batch:
    """What waits for the next commit. A node comes with its records, so Ctrl-C cannot part them."""

    results: list[tuple[Node | None, Sequence[NewRecord]]] = field(default_factory=list)
    expansions: list[StoredExpansion] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    leaf_counts: list[tuple[int, int]] = field(default_factory=list)
    responses: Counter[tuple[str, int]] = field(default_factory=Counter)

    def write(self, db: sqlite3.Connection, draft: int) -> None:
        if self == Batch():  # the tables may be yet to come
            return
        Ledger(db).count_responses(self.responses)
        Expansions(db).put(self.expansions, self.links)
        nodes = NodeTable.of(db, draft)
        nodes.put([node for node, _ in self.results if node is not None])
        nodes.count_leaves(self.leaf_counts)
        Records(db).add(draft, [record for _, records in self.results for record in records])


class Batches:
    """The writing connection. Whoever writes commits the batch that has come of age.

    A thread commits one that no further write follows, as when the next leaf is slow. It does not
    commit them all, because SQLite would wait for the interpreter lock again after every row.
    """

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.lock = threading.RLock()
        self.batch = Batch()
        """To be changed under ``lock``, and followed by ``written``."""
        self.draft = 0
        """The number of the crawl that the batch belongs to."""
        self._db = db
        self._folder = folder
        self._due: float | None = None
        self._broken: JobError | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._commit_late, name="ladon-journal", daemon=True)
        self._thread.start()

    def reading(self) -> AbstractContextManager[None]:
        """Use the connection. It does not show the batch."""
        return self

    def __enter__(self) -> None:
        self.lock.acquire()
        try:
            if self._broken is not None:
                raise self._broken
            if not self._db.in_transaction:  # or each query would lock and unlock the file
                self._db.execute("BEGIN")
        except BaseException:
            self.lock.release()
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.lock.release()
        if error is not None:
            with explained(self._folder):
                raise error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the batch and what the block writes, or neither."""
        with self.lock:
            try:
                with self.reading():
                    self.batch.write(self._db, self.draft)
                    yield
                    self._db.execute("COMMIT")
                    self.batch = Batch()
                    self._due = None
            except BaseException as error:
                with suppress(sqlite3.Error):
                    self._db.rollback()
                is_explained = isinstance(error, JobError)
                self._broken = JobError(str(error) if is_explained else "a write was interrupted")
                raise

    def commit(self, *, to_disk: bool = False) -> None:
        """Commit now. ``to_disk`` also waits until a power cut could not undo it."""
        with self.lock, explained(self._folder):
            with self.transaction():
                pass
            if to_disk:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def written(self) -> None:
        if self._broken is not None:
            raise self._broken
        if self._due is None:
            self._due = monotonic() + _BATCH_SECONDS
        elif self._due <= monotonic():
            self.commit()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._db.close()

    def _commit_late(self) -> None:
        while not self._closing.wait(_BATCH_SECONDS / 2):
            due = self._due
            if due is not None and due + _BATCH_SECONDS / 2 < monotonic():
                try:
                    self.commit()
                except JobError:
                    return  # the next write raises it
