"""A job folder, held by one run."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ladon import codec
from ladon.base.text import redact
from ladon.engine.checks import Totals
from ladon.engine.config import RunConfig
from ladon.engine.fields import FieldCounts
from ladon.engine.lifecycle import Work
from ladon.engine.stages import Stages
from ladon.jobs import database, queries, revisions
from ladon.jobs.batches import Batches
from ladon.jobs.database import JobError
from ladon.jobs.journal import Journal
from ladon.jobs.migration import migrate
from ladon.jobs.passes import begin_pass
from ladon.jobs.queries import StoredRecord
from ladon.plugins.models import GivenUrl


def _identity(work: Work, stages: Stages) -> dict[str, str]:
    """What must be the same for a run to continue a job. What may hold secrets is hashed."""
    cls = type(work.plugin)
    return {
        "plugin": f"{work.plugin.name} ({cls.__module__}:{cls.__qualname__})",
        "plugin_args": _digest([work.plugin_args] if work.plugin_args else None, _sorted_json),
        "leaf_limit": str(work.config.leaf_limit),
        "unique": str(stages.unique),
        "shard": work.shard or "none",
        "mode": "a crawl" if work.plan is None else "a plan",
        "roots": _digest(work.roots if work.plan is None else work.plan.leaves, _ref_text),
    }


def _sorted_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


def _ref_text(ref: object) -> str:
    try:
        return redact(codec.dumps(str(ref) if isinstance(ref, GivenUrl) else ref).decode())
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
        self.folder, identity = Path(work.config.job_dir), _identity(work, stages)
        config = work.config
        with ExitStack() as stack, database.explained(self.folder):
            is_new = not (self.folder / database.FILE_NAME).exists()
            if is_new and config.retry_failed:
                raise JobError(f"there is no job in {self.folder} whose failures could be retried")
            self.folder.mkdir(parents=True, exist_ok=True)
            stack.callback(self._lock().release)
            if not (self.folder / database.FILE_NAME).exists():
                database.create(self.folder)
            db = database.connect(self.folder, check=True)
            self._batches = Batches(db, self.folder)
            stack.callback(self._batches.close)
            self._check(db, identity, config)
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            migrate(db)
            self._begin(identity, config)
            self.id: str = self.fact("id")
            self.journal = Journal(self._batches, stages, self._pass, list_failures)
            self._resources = stack.pop_all()

    def _lock(self) -> FileLock:
        lock = FileLock(self.folder / database.LOCK_NAME, thread_local=False)
        try:
            lock.acquire(timeout=0.5)  # `ladon status` holds it for a moment
        except Timeout:
            raise JobError(f"the job in {self.folder} is in use by a running process") from None
        return lock

    def _check(
        self, db: sqlite3.Connection, identity: Mapping[str, str], config: RunConfig
    ) -> None:
        for name, stored in (self.fact("identity") or {}).items():
            # A refresh or an update may bring other roots, or a newer plan.
            if stored != identity[name] and not (
                (config.refresh or config.update) and name == "roots"
            ):
                raise JobError(
                    f"the job in {self.folder} belongs to another crawl: its {name} is {stored}, "
                    f"not {identity[name]}. Use another folder, or the job's own arguments."
                )
        try:
            for (sample,) in db.execute(
                "SELECT value FROM samples" + " LIMIT 0" * (config.update == "all")
            ):
                codec.loads(sample)
        except codec.CodecError as error:
            raise JobError(
                f"the job in {self.folder} cannot be read: {error}. Give a new field a default, or "
                "have every record made anew with --update all, or use another folder. "
                "`ladon export` still reads this one."
            ) from None

    def _begin(self, identity: Mapping[str, str], config: RunConfig) -> None:
        with self._batches.use() as db:
            before = self.fact("identity") or {}
            self._pass = begin_pass(db, config, before.items() <= identity.items())
            if config.update == "all":
                db.execute("DELETE FROM samples")
            self._run = db.execute(
                "INSERT INTO runs (started) VALUES (?)", (time.time(),)
            ).lastrowid
            self.note(identity=identity)
        self._batches.generation, self._batches.revision = (
            self._pass.generation,
            self._pass.revision,
        )
        self._batches.commit()

    def fact(self, name: str) -> Any:
        with self._batches.use(writing=False) as db:
            return queries.fact(db, name)

    def note(self, **facts: object) -> None:
        with self._batches.use() as db:
            queries.note(db, facts)

    def feed_notes(self) -> dict[str, Any]:
        """What the feeds have noted about their positions."""
        with self._batches.use(writing=False) as db:
            rows = db.execute("SELECT name, value FROM facts WHERE value != 'null'").fetchall()
        starts = ("feed", "position of ", "batches of ")
        return {name: json.loads(value) for name, value in rows if name.startswith(starts)}

    def note_feed(self, name: str, value: object) -> None:
        self.note(**{name: value})

    def remembered(self, name: str) -> Any:
        return self.fact(f"remembered {name}")

    def remember(self, name: str, value: object) -> None:
        self.note(**{f"remembered {name}": value})

    def removed_since(self, revision: int) -> list[str] | None:
        """The ids of the records removed since that revision, or ``None`` if that is unknown."""
        return [] if revision == self.revision else None

    def record_ids(self) -> Iterator[str]:
        after = 0
        while page := self.records(after, 2000):
            yield from (record.id for record in page)
            after = page[-1].seq

    def commit(self, *, to_disk: bool = False) -> None:
        self._batches.commit(to_disk=to_disk)

    @property
    def revision(self) -> int:
        """Rises whenever records are removed or replaced."""
        return int(self.fact("rewrites") or 0)

    @property
    def is_staged(self) -> bool:
        """Whether this run's records stay hidden until it ends."""
        return bool(self._pass.revision)

    def records(self, after: int, limit: int) -> list[StoredRecord]:
        """Current, committed records, in the order in which they were saved."""
        with self._batches.use(writing=False) as db:
            return list(queries.stored_records(db, _item, after, limit))

    def finish(self, judge: Callable[[Totals], bool] | None) -> Totals:
        """Total the job up. With ``judge`` the pass is complete, and takes effect if it agrees."""
        self.commit()
        current = self._pass
        with self._batches.use() as db:
            queries.note(db, {"refused": False})  # opens the transaction
            db.execute("SAVEPOINT judged")
            if judge is not None and current.mode is not None:
                revisions.sweep(db, current)
            if judge is not None and current.is_update:
                revisions.open_changes(db)
            if current.revision and (judge is not None or not current.is_update):
                revisions.publish(db, current.revision)
            last = self.fact("judged fields")
            totals = Totals(queries.counts(db), revisions.count_fields(db))
            totals.suspects = totals.fields.suspects(last and FieldCounts(**last))
            totals.leaves = queries.changes(db) if current.mode else None
            if judge is not None and current.is_update:
                totals.update = revisions.update_counts(db, current)
            if judge is not None and judge(totals):
                self.note(**{"judged fields": vars(totals.fields)})
            elif judge is not None:
                db.execute("ROLLBACK TO judged")
                self.note(refused=True)
            self.note(suspects=totals.suspects)
            counts = {
                "failed": totals.counts.failed + totals.counts.failed_branches,
                "records": totals.fields.records,
            }
            row = json.dumps(counts | (totals.update or {})), self._run
            db.execute("UPDATE runs SET counts = ? WHERE id = ?", row)
        self.commit()
        return totals

    def close(self, outcome: str, message: str | None, *, complete: bool, listed: bool) -> None:
        """Record how the run ended, and let go of the folder."""
        with self._resources:
            with self._batches.use() as db:
                db.execute(
                    "UPDATE runs SET ended = ?, outcome = ?, message = ? WHERE id = ?",
                    (time.time(), outcome, message and database.storable(message), self._run),
                )
                # Only now, so that a kill before the feeds are stored resumes this pass.
                if complete:
                    self.note(**{"pass": None, "listed": listed})
            self._batches.commit()


def _item(text: str) -> object:
    """A record that ``--update all`` could not make anew may be of a class that has changed."""
    try:
        return codec.loads(text)
    except codec.CodecError:
        return codec.loads_untyped(text)
