"""A job seen from outside, also while it runs."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ladon import codec
from ladon.engine.nodes import Counts
from ladon.jobs import database, migration, publishing
from ladon.jobs.database import JobError
from ladon.jobs.failures import StoredFailure
from ladon.jobs.ledger import Ledger, Run
from ladon.jobs.nodes import SOURCE, Node, NodeTable
from ladon.jobs.records import Records, StoredRecord
from ladon.jobs.state import Crawl, Status

ACTIVITY = "activity"
"""The name under which a run remembers what it is doing."""
_STALE_SECONDS = 10  # a run that has been silent for so long is suspended, or past its crawl


@dataclass(frozen=True)
class LedgerEntry:
    """A leaf or branch that failed, or was left for later. ``path`` leads to it from its root."""

    ref: str
    path: list[str]
    stage: str
    error_type: str
    error: str
    traceback: str
    status: int | None
    attempts: int


class JobReader:
    """One consistent view of a journal. It needs none of the adapter's classes.

    Records are those of the dataset. Counts and failures are those of the latest crawl, which may
    be a draft.
    """

    def __init__(self, folder: str | os.PathLike[str], *, refused: bool = False) -> None:
        """With ``refused``, the job is shown as it would be if its refused run were accepted."""
        self.folder = Path(folder)
        self._is_running = self._is_locked()
        with database.explained(self.folder):
            self._db = database.connect(self.folder)
            try:
                if refused or database.version_of(self._db) < database.VERSION:
                    self._db = database.private_copy(self._db)
                self._db.execute("BEGIN")
                migration.migrate(self._db)
                self._ledger = Ledger(self._db)
                self._records = Records(self._db)
                self._state = self._ledger.state()
                if refused:
                    self._accept()
                self.id: str = self._ledger.fact("id")
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._db.close()

    def _accept(self) -> None:
        draft = self._state.draft
        if draft is None or draft.status is not Status.REFUSED:
            raise JobError(f"no check refused the last run of the job in {self.folder}")
        self._state.changes_were_seen = True  # so that only the refused run's changes show
        draft.is_copy = False
        publishing.publish(self._db, self._state, expected_fields=None)

    def _is_locked(self) -> bool:
        path = self.folder / database.LOCK_NAME
        if not (path.exists() and os.access(path, os.W_OK)):  # it may be somebody else's job
            return False
        try:
            with FileLock(path, timeout=0):
                return False
        except Timeout:
            return True

    def _nodes(self, crawl: Crawl | None) -> NodeTable | None:
        return NodeTable.of(self._db, crawl.number) if crawl else None

    def counts(self) -> Counts:
        nodes = self._nodes(self._state.latest)
        with database.explained(self.folder):
            return nodes.counts() if nodes else Counts()

    def status(self) -> dict[str, Any]:
        with database.explained(self.folder):
            identity = self._ledger.fact("identity") or {}
            records = self._records.count(self._state.dataset_number)
            runs = self._ledger.runs()
        last = runs[-1] if runs else None
        snapshot, counts = self._state.snapshot, self.counts()
        return {
            "plugin": identity.get("plugin"),
            "outcome": "running" if self._is_running else (last and last.outcome) or "killed",
            "message": last and last.message,
            **counts.by_name(),
            "new": snapshot and snapshot.new_leaves,
            "gone": snapshot and snapshot.gone_leaves,
            **(last.counts if last else {}),
            "failed": counts.failed,
            "records": records,  # the last run's own count may be of a draft that was refused
            "suspect_fields": self._state.suspects,
            "runs": len(runs),
            "started": runs[0].started if runs else None,
            "ended": last and last.ended,
            **self._activity(last),
        }

    def _activity(self, run: Run | None) -> dict[str, Any]:
        """What the run is doing now. Each value is ``None`` unless it is crawling."""
        with database.explained(self.folder):
            noted = self._ledger.fact(f"remembered {ACTIVITY}")
        now = time.time()
        is_current = run and noted and noted["at"] >= max(run.started, now - _STALE_SECONDS)
        if not (self._is_running and is_current):
            return {"rate": None, "statuses": None, "paused_hosts": None}
        pauses = noted["paused_until"].items()
        return {
            "rate": round(noted["rate"], 1),
            "statuses": dict(self.statuses() - Counter(noted["earlier_statuses"])),
            "paused_hosts": {host: math.ceil(until - now) for host, until in pauses if until > now},
        }

    def statuses(self) -> Counter[str]:
        """The calls of all runs by their final status, which is "none" if no response came."""
        calls: Counter[str] = Counter()
        for _, status, count in sorted(self.responses(), key=lambda row: row[1]):
            calls[str(status or "none")] += count
        return calls

    def failures(self) -> Iterator[LedgerEntry]:
        nodes = self._nodes(self._state.latest)
        if nodes is None:
            return
        get = lru_cache(maxsize=4096)(nodes.get)

        def path_to(node: Node) -> list[str]:
            """Of a chain of followed pages, only the first and the last are shown."""
            path: list[str] = []
            above = get(node.parent)
            while above is not None and above.id != SOURCE:
                path.insert(0, above.label or "")
                above = get(above.head if above.head != above.id else above.parent)
            return path

        with database.explained(self.folder):
            for node in nodes.failures():
                why = StoredFailure.loads(node.failure)
                error = why.kind, why.message, why.trace
                label = node.label or ""
                yield LedgerEntry(label, path_to(node), why.stage, *error, why.status, why.attempts)

    def records(self) -> Iterator[object]:
        """Every record of the dataset, with dicts in the place of the adapter's objects."""
        with database.explained(self.folder):
            yield from map(codec.loads_untyped, self._records.items(self._state.dataset_number))

    def stored_records(self) -> Iterator[StoredRecord]:
        """The same, with the ids by which a database table knows them."""
        nodes = self._nodes(self._state.dataset)
        if nodes is None:
            return
        with database.explained(self.folder):
            rows = self._records.stored(nodes, self._state.dataset_number)
            for seq, text, record_id, parent in rows:
                yield StoredRecord(seq, codec.loads_untyped(text), record_id, parent)

    def levels(self) -> int:
        """How many expanders have been reached."""
        nodes = self._nodes(self._state.dataset)
        with database.explained(self.folder):
            return nodes.levels() if nodes else 0

    def level(self, number: int) -> Iterator[tuple[int | str, int | None, object]]:
        """Id, parent's id and value of the Nth expander's records; past the last, the sink's."""
        nodes = self._nodes(self._state.dataset)
        if nodes is None or number > self.levels():
            for record in self.stored_records():
                yield record.id, record.parent or None, record.item
            return
        with database.explained(self.folder):
            for node, parent, text in nodes.expander_records(number - 1):
                yield node, parent, codec.loads_untyped(text)

    def changes(self) -> Iterator[dict[str, object]]:
        """What the last update did to the records. Before any update, all of them were added."""
        load = codec.loads_untyped
        with database.explained(self.folder):
            for before, after in self._records.changes(
                self._state.base, self._state.dataset_number
            ):
                if before is None:
                    yield {"change": "added", "record": load(after or "")}
                elif after is None:
                    yield {"change": "removed", "record": load(before)}
                else:
                    yield {"change": "changed", "record": load(after), "before": load(before)}

    def history(self) -> list[dict[str, Any]]:
        """Each run, oldest first."""
        with database.explained(self.folder):
            return [run._asdict() for run in self._ledger.runs()]

    def responses(self) -> list[tuple[str, int, int]]:
        """Host, final status (0 for none) and the number of calls."""
        with database.explained(self.folder):
            return self._ledger.responses()

    def throughput(self) -> list[list[float]]:
        """For each run: when it started, and then when each of its records was saved."""
        with database.explained(self.folder):
            runs = [[run.started] for run in self._ledger.runs()]
            index = 0
            for at in self._records.times():
                while index + 1 < len(runs) and runs[index + 1][0] <= at:
                    index += 1
                runs[index].append(at)
        return runs
