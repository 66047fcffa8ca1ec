"""A job folder, held by one run."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ladon import codec
from ladon.engine.checks import Totals
from ladon.engine.fields import FieldCounts
from ladon.engine.lifecycle import Work
from ladon.engine.record_keys import RecordKeys
from ladon.engine.stages import Stages
from ladon.jobs import database, migration, opening, publishing
from ladon.jobs.batches import Batches
from ladon.jobs.database import JobError
from ladon.jobs.identity import code_of, identity_of, roots_of
from ladon.jobs.journal import Journal, JournalOptions
from ladon.jobs.ledger import Ledger
from ladon.jobs.nodes import NodeTable
from ladon.jobs.records import Records, StoredRecord
from ladon.jobs.state import Crawl, Mode, Status

_PAGE = 2000


class Job:
    """Opening it chooses a draft. ``publish``, ``refuse`` or ``fail`` may end that draft."""

    def __init__(
        self,
        work: Work,
        stages: Stages,
        keys: RecordKeys | None,
        *,
        lists_failures: bool = False,
        keeps_text: bool = False,
    ) -> None:
        assert work.config.job_dir is not None
        self.folder = Path(work.config.job_dir)
        self.resumed_update: datetime | None = None
        """When the interrupted update began that this run goes on with."""
        self._work = work
        self._has_published = False
        request = opening.Request(
            mode=opening.mode_of(work.config),
            code=code_of(work, stages),
            roots=roots_of(work),
            is_incremental=stages.incremental,
            retries_failed=work.config.retry_failed,
            expected_fields=work.expected_fields,
        )
        with ExitStack() as stack, database.explained(self.folder):
            self._db = self._connect(stack)
            self._batches = Batches(self._db, self.folder)
            stack.callback(self._batches.close)
            self._ledger = Ledger(self._db)
            self._records = Records(self._db)
            with self._batches.transaction():  # so that a refusal leaves the job as it was
                migration.migrate(self._db)
                self._state = self._ledger.state()
                self._begin(identity_of(work, stages), request, keys)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            self.id: str = self._ledger.fact("id")
            self._batches.draft = self._draft.number
            options = JournalOptions(
                code=request.code,
                last_update=self._last_update(request.code),
                keeps_text=keeps_text,
                lists_failures=lists_failures,
                makes_calls=not work.config.accept,
            )
            self.journal = Journal(
                self._db, self._batches, self._state, self._save_state, stages, keys, options
            )
            stack.callback(self.journal.close)
            self._resources = stack.pop_all()

    @property
    def _draft(self) -> Crawl:
        assert self._state.draft is not None
        return self._state.draft

    def _connect(self, stack: ExitStack) -> sqlite3.Connection:
        path, config = self.folder / database.FILE_NAME, self._work.config
        if not path.exists() and config.retry_failed:
            raise JobError(f"there is no job in {self.folder} whose failures could be retried")
        if not path.exists() and config.accept:
            raise JobError(f"there is no job in {self.folder} whose result could be accepted")
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / database.LOCK_NAME, thread_local=False)
        try:
            lock.acquire(timeout=0.5)  # `ladon status` holds it for a moment
        except Timeout:
            raise JobError(f"the job in {self.folder} is in use by a running process") from None
        stack.callback(lock.release)
        if not path.exists():
            database.create(self.folder, migration.create_tables)
        return database.connect(self.folder, check=True)

    def _begin(
        self, identity: dict[str, str], request: opening.Request, keys: RecordKeys | None
    ) -> None:
        state = self._state
        for name, stored in (self._ledger.fact("identity") or {}).items():
            self._check_is_same(name, stored, identity[name])
        if self._work.config.accept:
            if state.draft is None or state.draft.status is not Status.REFUSED:
                raise JobError(
                    f"the job in {self.folder} has no refused run to accept. Only the last run "
                    "can be accepted, and only if a check refused it."
                )
        else:
            is_resumed = opening.open_draft(self._db, state, request)
            draft = self._draft
            if is_resumed and draft.mode is not Mode.FIRST and not draft.is_copy:
                self.resumed_update = datetime.fromtimestamp(draft.began, UTC)
            opening.name_by_key(self._db, state, keys)
        is_discovered = self._work.roots is None and self._work.plan is None
        if is_discovered and self._draft.roots == "none":  # its plugin showed no arguments then
            self._draft.roots = request.roots
        self._check_is_same("roots", self._draft.roots, request.roots)
        self._check_classes()
        self._run = self._ledger.begin_run()
        self._ledger.set_fact("identity", identity)
        self._ledger.save_state(state)

    def _check_is_same(self, name: str, stored: str, given: str) -> None:
        if stored != given:
            raise JobError(
                f"the job in {self.folder} belongs to another crawl: its {name} is {stored}, "
                f"not {given}. Use another folder, or the job's own arguments."
            )

    def _check_classes(self) -> None:
        """An update makes anew what other code made. Any other run has to read it."""
        samples = list(self._draft.samples.values())
        if self._state.snapshot is not None and not self._draft.is_update:
            samples += self._state.snapshot.samples.values()
        for error in filter(None, map(opening.why_unreadable, samples)):
            raise JobError(
                f"the job in {self.folder} cannot be read: {error}. Give a new field a default, or "
                "have every record made anew with --update all, or use another folder. "
                "`ladon export` still reads this one."
            )

    def _last_update(self, code: int) -> datetime | None:
        """A run that must make every record anew needs every one listed."""
        state = self._state
        if state.last_update is None or state.last_update_code != code:
            return None
        if self._draft.mode is Mode.UPDATE_ALL:
            return None
        return datetime.fromtimestamp(state.last_update, UTC)

    def _save_state(self) -> None:
        with self._batches.transaction():
            self._ledger.save_state(self._state)

    # The end of the draft

    def publish(self, passes: Callable[[Totals], bool], *, is_cut_off: bool) -> Totals:
        """The crawl has come to its end. Publish it if it passes the checks, or else refuse it."""
        if not self._work.config.accept:
            plan = self._work.plan
            self._draft.is_whole = not (self.journal.has_lost_children or (plan and plan.errors))
            self._draft.has_work = is_cut_off
        with self._batches.transaction():
            self._db.execute("SAVEPOINT checked")
            state = deepcopy(self._state)
            totals = publishing.publish(self._db, state, self._work.expected_fields)
            if passes(totals):
                self._has_published = True
            else:
                self._db.execute("ROLLBACK TO checked")
                self._draft.suspects = totals.suspects
                state = self._state
                state.refuse()
            self._ledger.save_state(state)
            self._count_run(totals)
        self._state = state
        return totals

    def refuse(self) -> None:
        """A check has stopped the crawl before its end."""
        self._state.refuse()
        self._save_state()

    def fail(self) -> None:
        """An error has ended the crawl."""
        if self._draft.status is Status.UNFINISHED:
            self._state.fail()
            self._save_state()

    @property
    def will_resume(self) -> bool:
        """Whether the same command would go on from here, and not crawl anew."""
        return self._state.draft is None or self._state.draft.status is Status.UNFINISHED

    def totals(self) -> Totals:
        """Of a draft that is not published: its leaves, and the records of the dataset."""
        state = self._state
        with self._batches.transaction():
            fields = state.fields if state.snapshot else FieldCounts()
            if state.dataset is state.draft:
                fields = publishing.count_fields(self._records.items(self._draft.number))
                self._draft.suspects = fields.suspects(None, self._work.expected_fields)
                self._ledger.save_state(state)
            totals = Totals(NodeTable.of(self._db, self._draft.number).counts(), fields)
            totals.suspects = state.suspects
            self._count_run(totals)
        return totals

    def _count_run(self, totals: Totals) -> None:
        failed = totals.counts.failed + totals.counts.failed_branches
        counts = {"failed": failed, "records": totals.fields.records}
        self._ledger.count_run(self._run, counts | (totals.update or {}))

    def close(self, outcome: str, message: str | None) -> None:
        """Record how the run ended, and let go of the folder."""
        with self._resources, self._batches.transaction():
            self._ledger.end_run(self._run, outcome, message)
            if self._has_published:
                self._state.changes_were_seen = True
                self._ledger.save_state(self._state)

    # For feeds

    @property
    def revision(self) -> int:
        """Rises whenever a record of the dataset is removed or replaced."""
        return self._state.revision

    @property
    def is_staged(self) -> bool:
        """Whether this run's records stay hidden until it has ended."""
        return self._state.dataset is not self._state.draft or self._state.draft is None

    def records(self, after: int, limit: int) -> list[StoredRecord]:
        """The dataset's committed records whose ``seq`` is higher, in that order."""
        dataset = self._state.dataset
        if dataset is None:
            return []
        with self._batches.reading():
            nodes = NodeTable.of(self._db, dataset.number)
            return [
                StoredRecord(seq, _item(text), record_id, parent)
                for seq, text, record_id, parent in self._records.stored(
                    nodes, dataset.number, after, limit
                )
            ]

    def record_ids(self) -> Iterator[str]:
        after = 0
        while True:
            with self._batches.reading():
                page = self._records.ids(self._state.dataset_number, after, _PAGE)
            if not page:
                return
            yield from (record_id for _, record_id in page)
            after = page[-1][0]

    def removed_since(self, revision: int) -> list[str] | None:
        """Ids that the dataset has lost since that revision, or ``None`` if they are forgotten."""
        if revision == self._state.revision:
            return []
        if not self._state.base_revision <= revision < self._state.revision:
            return None
        with self._batches.reading():
            return self._records.removed_ids(self._state.dataset_number)

    def feed_notes(self) -> dict[str, Any]:
        """What the feeds have noted about their positions."""
        with self._batches.reading():
            return self._ledger.feed_notes()

    def note_feed(self, name: str, value: object) -> None:
        """``None`` deletes the note."""
        with self._batches.transaction():
            self._ledger.note_feed(name, value)

    def commit(self, *, to_disk: bool = False) -> None:
        self._batches.commit(to_disk=to_disk)

    # For other parts of the run

    def remembered(self, name: str) -> Any:
        with self._batches.reading():
            return self._ledger.fact(f"remembered {name}")

    def remember(self, name: str, value: object) -> None:
        """Keep a JSON value for all later runs."""
        with self._batches.transaction():
            self._ledger.set_fact(f"remembered {name}", value)


def _item(text: str) -> object:
    """A record that an update could not make anew may be of a class that has changed."""
    try:
        return codec.loads(text)
    except codec.CodecError:
        return codec.loads_untyped(text)
