"""A job folder, held by one run."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ladon import codec
from ladon.base.text import redact
from ladon.engine.lifecycle import Work
from ladon.engine.nodes import Counts
from ladon.engine.stages import Stages
from ladon.jobs import database, queries
from ladon.jobs.batches import Batches
from ladon.jobs.database import JobError, State
from ladon.jobs.journal import Journal


def _identity(work: Work) -> dict[str, str]:
    """What must be the same for a run to continue a job. What may hold secrets is hashed."""
    cls = type(work.plugin)
    return {
        "plugin": f"{work.plugin.name} ({cls.__module__}:{cls.__qualname__})",
        "plugin_args": _digest([work.plugin_args] if work.plugin_args else None, _sorted_json),
        "leaf_limit": str(work.config.leaf_limit),
        "shard": work.shard or "none",
        "mode": "a crawl" if work.plan is None else "a plan",
        "roots": _digest(work.roots if work.plan is None else work.plan.leaves, _ref_text),
    }


def _sorted_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


def _ref_text(ref: object) -> str:
    try:
        return redact(codec.dumps(ref).decode())
    except codec.CodecError as error:
        raise JobError(redact(f"the job cannot keep the ref {ref!s:.200}: {error}")) from None


def _digest(values: Iterable[Any] | None, text_of: Any) -> str:
    if values is None:
        return "none"
    digest = hashlib.sha256()
    for value in values:
        digest.update(text_of(value).encode() + b"\n")
    return f"#{digest.hexdigest()[:12]}"


class Job:
    def __init__(self, work: Work, stages: Stages, *, list_failures: bool = False) -> None:
        assert work.config.job_dir is not None
        self.folder, identity = Path(work.config.job_dir), _identity(work)
        retry_failed, refresh = work.config.retry_failed, work.config.refresh
        with ExitStack() as stack, database.explained(self.folder):
            is_new = not (self.folder / database.FILE_NAME).exists()
            if is_new and retry_failed:
                raise JobError(f"there is no job in {self.folder} whose failures could be retried")
            self.folder.mkdir(parents=True, exist_ok=True)
            stack.callback(self._lock().release)
            if not (self.folder / database.FILE_NAME).exists():
                database.create(self.folder)
            db = database.connect(self.folder, check=True)
            self._batches = Batches(db, self.folder)
            stack.callback(self._batches.close)
            self._check(db, identity, refresh)
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            self._begin(identity, retry_failed, refresh and not is_new)
            self.id: str = self.fact("id")
            # An undeclared plugin may need state that only its source and expanders set up.
            replay = not stages.independent and work.plan is None and queries.has_work(db)
            self.journal = Journal(self._batches, self.generation, replay, list_failures)
            self._resources = stack.pop_all()

    def _lock(self) -> FileLock:
        lock = FileLock(self.folder / database.LOCK_NAME, thread_local=False)
        try:
            lock.acquire(timeout=0.5)  # `ladon status` holds it for a moment
        except Timeout:
            raise JobError(f"the job in {self.folder} is in use by a running process") from None
        return lock

    def _check(self, db: sqlite3.Connection, identity: Mapping[str, str], refresh: bool) -> None:
        for name, stored in (self.fact("identity") or {}).items():
            # A refresh may bring other roots, or a newer plan.
            if stored != identity[name] and not (refresh and name == "roots"):
                raise JobError(
                    f"the job in {self.folder} belongs to another crawl: its {name} is {stored}, "
                    f"not {identity[name]}. Use another folder, or the job's own arguments."
                )
        for (sample,) in db.execute("SELECT value FROM samples"):
            codec.loads(sample)

    def _begin(self, identity: Mapping[str, str], retry_failed: bool, refresh: bool) -> None:
        self.generation: int = self.fact("generation") or 1
        self.is_refreshing: bool = bool(refresh or self.fact("refreshing"))
        with self._batches.use() as db:
            # A refresh that was cut short goes on. It does not start over.
            if refresh and not (self.fact("refreshing") and self.fact("identity") == identity):
                self.generation += 1
                retry_failed = True
                db.execute("UPDATE nodes SET state = 0 WHERE NOT leaf")
            # A leaf whose record did not reach its destination is not done.
            again = "1" if retry_failed else "stage NOT IN ('expand', 'consume')"
            db.execute(
                f"UPDATE nodes SET state = {State.PENDING:d} "
                f"WHERE id IN (SELECT node FROM failures WHERE {again})"
            )
            db.execute(f"DELETE FROM failures WHERE {again}")
            self._run = db.execute(
                "INSERT INTO runs (started) VALUES (?)", (time.time(),)
            ).lastrowid
            self.note(identity=identity, generation=self.generation, refreshing=self.is_refreshing)
        self._batches.commit()

    def fact(self, name: str) -> Any:
        with self._batches.use(writing=False) as db:
            return queries.fact(db, name)

    def note(self, **facts: object) -> None:
        with self._batches.use() as db:
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def commit(self, *, to_disk: bool = False) -> None:
        self._batches.commit(to_disk=to_disk)

    def records(self, after: int, limit: int) -> list[tuple[int, object]]:
        """Committed records with their numbers, in the order in which they were saved."""
        with self._batches.use(writing=False) as db:
            query = "SELECT seq, item FROM records WHERE seq > ? ORDER BY seq LIMIT ?"
            return [(seq, codec.loads(item)) for seq, item in db.execute(query, (after, limit))]

    def totals(self) -> tuple[Counts, tuple[int, int] | None]:
        """The whole job's counts; and after a refresh, how many leaves are new and gone."""
        self.commit()
        with self._batches.use(writing=False) as db:
            return queries.counts(db), queries.changes(db) if self.is_refreshing else None

    def close(self, outcome: str, message: str | None, *, complete: bool) -> None:
        """Record how the run ended, and let go of the folder."""
        with self._resources:
            with self._batches.use() as db:
                db.execute(
                    "UPDATE runs SET ended = ?, outcome = ?, message = ? WHERE id = ?",
                    (time.time(), outcome, message and database.storable(message), self._run),
                )
                if complete:
                    self.note(refreshing=False)
            self._batches.commit()
