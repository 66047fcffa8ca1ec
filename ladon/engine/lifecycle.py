"""One run, from its plugin to its outcome. The spider and the runners are built on this."""

import enum
from asyncio import CancelledError
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ladon.base.errors import ExplainedError
from ladon.engine.calls import ALWAYS_FATAL
from ladon.engine.checkpoints import CheckpointStore, OpenJob
from ladon.engine.checks import CheckFailedError, Totals, failed_checks, too_many_failures
from ladon.engine.config import RunConfig
from ladon.engine.drivers import Driver
from ladon.engine.executor import StageExecutor
from ladon.engine.frontier import Limits
from ladon.engine.listener import CrawlListener, RelayedError, describe
from ladon.engine.nodes import Branch, Counts, Failure, Root
from ladon.engine.record_keys import RecordKeys
from ladon.engine.report import Report, start_report
from ladon.engine.stages import Caller, Stages
from ladon.engine.traversal import Traversal
from ladon.networking.addresses import FirstContact
from ladon.plan import CrawlPlan
from ladon.plugins.errors import ExpansionNotReadyError
from ladon.plugins.models import Expansion

_FIRST_CONTACT = "first contact"


class Outcome(enum.StrEnum):
    FINISHED = "finished"
    PARTIAL = "partial"
    NOT_READY = "not_ready"
    CHECK_FAILED = "check_failed"
    FATAL = "fatal"
    BAD_USAGE = "bad_usage"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Work:
    """What a run is asked to do."""

    plugin: Any
    config: RunConfig
    roots: Sequence[object] | None = None
    plan: CrawlPlan[Any] | None = None
    dry: bool = False
    plugin_args: Mapping[str, object] | None = None
    shard: str | None = None
    components: Sequence[object] = ()
    """Code besides the plugin that shapes its records, such as pipelines."""
    request_defaults: object = None
    """What is added to every request, and so may change the answers."""

    @property
    def expected_fields(self) -> Sequence[str] | None:
        """Those that should have values, if the plugin says that its others may have none."""
        return getattr(self.plugin, "expected_fields", None)

    def stages(self, client: object, caller: Caller) -> Stages:
        plan = self.plan and Expansion(self.plan.record, self.plan.leaves)
        options: dict[str, Any] = {"roots": self.roots, "plan": plan, "dry": self.dry}
        return Stages.of(self.plugin, client, caller, self.config, **options)


class RunLifecycle(CrawlListener):
    """A run goes through ``open``, ``begin``, a driver, ``check`` and ``close_job``."""

    work: Work
    job: OpenJob | None = None
    traversal: Traversal | None = None
    record_keys: RecordKeys | None = None
    report: Report | None = None
    expects_records = False
    """Whether a run with no record fails, unless ``min_records`` says otherwise."""

    def __init__(self, logger: Any) -> None:
        super().__init__("", logger)
        self.totals = Totals()
        self.first_contact = FirstContact()
        self._errors: list[BaseException] = []
        self._failed_branches = 0
        self._plan_records: list[object] = []
        self._plan_leaves: list[object] = []
        self._plan_errors: list[str] = []

    def open(
        self,
        work: Work,
        stages: Stages,
        open_job: Callable[[Work, Stages, RecordKeys | None], OpenJob],
    ) -> None:
        self.work = work
        self._plugin_name = stages.name
        self.report = start_report(work.plugin)
        if stages.record_key:
            self.record_keys = RecordKeys(stages.record_key)
        if work.plan is not None and work.plan.public_start is not None:
            self.first_contact.adopt(work.plan.public_start, is_public=True)
        if work.config.job_dir is None or work.dry:
            return
        self.job = open_job(work, stages, self.record_keys)
        self._keep_first_contact(self.job)
        if self.job.resumed_update is not None:
            began = f"{self.job.resumed_update.astimezone():%Y-%m-%d %H:%M:%S %z}"
            self.warn_once(f"resuming the interrupted update that began at {began}")

    def _keep_first_contact(self, job: OpenJob) -> None:
        """A resumed run may begin with any link, so its own first request must not decide."""
        first = self.first_contact
        if (earlier := job.remembered(_FIRST_CONTACT)) is not None:
            first.adopt(*earlier)

        def remember() -> None:
            job.remember(_FIRST_CONTACT, [first.host, first.is_public])

        if first.host is not None and [first.host, first.is_public] != earlier:
            remember()
        first.watchers.append(remember)

    def begin(
        self, stages: Stages, limits: Limits, executor: StageExecutor, driver: Driver
    ) -> Traversal:
        store = self.job.journal if self.job else CheckpointStore()
        self.traversal = Traversal(stages, limits, self.work.config, store, self, executor, driver)
        return self.traversal

    def stop(self, error: BaseException) -> None:
        """End the run with this error. The calls under way go on to their end."""
        self._errors.append(error)
        if self.traversal is not None:
            self.traversal.stop()

    @property
    def errors(self) -> list[BaseException]:
        """What ended the run, the first cause first. An interruption is no error."""
        errors = (self.traversal and self.traversal.fatal, *self._errors)
        return [e for e in errors if e and not isinstance(e, KeyboardInterrupt | CancelledError)]

    @property
    def message(self) -> str | None:
        return "\n".join(dict.fromkeys(map(describe, self.errors))) or None

    @property
    def could_keep_going(self) -> bool:
        """Whether the run was ended by a root's error that ``keep_going`` would have survived."""
        fatal = self.traversal and self.traversal.frontier.fatal
        return bool(fatal and fatal[1] in self.errors and not isinstance(fatal[1], ALWAYS_FATAL))

    def counts(self, counts: Counts | None = None) -> Counts:
        """This run's counts, or the given ones, with the failed branches of its plan."""
        if self.traversal is None:
            return counts or Counts()
        counts = replace(counts or self.traversal.counts)
        counts.failed_branches += len(self.work.plan.errors) if self.work.plan else 0
        return counts

    def outcome(self, counts: Counts | None = None) -> Outcome:
        counts, traversal = counts or self.counts(), self.traversal
        for error in self.errors:
            kind = error.kind if isinstance(error, RelayedError) else None
            if isinstance(error, ExpansionNotReadyError) or kind == "ExpansionNotReadyError":
                return Outcome.NOT_READY
            if isinstance(error, CheckFailedError):
                return Outcome.CHECK_FAILED
            is_usage = traversal is None and isinstance(error, ExplainedError)
            return Outcome.BAD_USAGE if is_usage else Outcome.FATAL
        if traversal is None or not traversal.is_complete:
            return Outcome.INTERRUPTED
        has_pending = traversal.postponed or (self.job is not None and counts.pending)
        has_gaps = counts.failed or counts.failed_branches or has_pending
        return Outcome.PARTIAL if has_gaps else Outcome.FINISHED

    def check(self) -> None:
        """Total the run up. If it came to its end and passes its checks, a job publishes it."""
        if self.traversal is None:
            if self.job is not None and self.errors and self.job.resumed_update is None:
                self.job.fail()  # the update that this run opened never began
            return
        self.traversal.frontier.close()
        is_complete = self.traversal.is_complete and not self.errors
        totals = self.totals
        totals.counts = self.counts()
        totals.suspects = totals.fields.suspects(None, self.work.expected_fields)
        if self.work.dry:
            totals.fields.records = totals.counts.planned
        try:
            if self.job is not None:
                self.totals = self._end_draft(self.job, is_complete)
                self.totals.counts = self.counts(self.totals.counts)
            elif is_complete:
                self._passes(totals)
        except ExplainedError as error:
            self.stop(error)
        if self.record_keys is not None:
            self.totals.repeats += self.record_keys.repeats
            self.record_keys.close()

    def _end_draft(self, job: OpenJob, is_complete: bool) -> Totals:
        assert self.traversal is not None
        if is_complete:
            is_cut_off = self.traversal.frontier.following.cut_off > 0
            return job.publish(self._passes, is_cut_off=is_cut_off)
        if self.outcome() is Outcome.CHECK_FAILED:
            job.refuse()
        elif self.errors:
            job.fail()
        return job.totals()

    def _passes(self, totals: Totals) -> bool:
        assert self.traversal is not None
        config, counts = self.work.config, totals.counts
        if config.accept:
            return True
        passed_over = counts.dropped or counts.skipped_branches or self.traversal.unsaved_records
        passed_over = passed_over or self.traversal.postponed
        may_be_empty = self.work.shard or (passed_over and not counts.failed)
        least = int(self.expects_records and not may_be_empty)
        least = least if config.min_records is None else config.min_records
        if problems := failed_checks(config, totals, least):
            self.stop(CheckFailedError("\n".join(problems)))
        return not problems

    def close_job(self) -> None:
        self.first_contact.watchers.clear()
        if self.job is not None:
            try:
                self.job.close(self.outcome(self.totals.counts), self.message)
            except ExplainedError as error:
                self.stop(error)

    def plan(self) -> CrawlPlan[Any]:
        """What a dry pass found. A plan of several roots has no record."""
        record = self._plan_records[0] if len(self._plan_records) == 1 else None
        start = self.first_contact.host if self.first_contact.is_public else None
        leaves, errors = tuple(self._plan_leaves), tuple(self._plan_errors)
        return CrawlPlan(record, leaves, errors, public_start=start)

    def expanded(self, branch: Branch, expansion: Expansion) -> None:
        if self.report is not None:
            self.report.add(branch.ref, expansion.record, branch.found_on)

    def planned(self, root: Root) -> None:
        if self.work.dry:
            self._plan_records.append(root.record)

    def listed(self, leaves: Sequence[object]) -> None:
        self._plan_leaves += leaves

    def attempted(self, items: Sequence[object]) -> None:
        if self.job is None:  # a job counts what its journal holds
            for item in items:
                self.totals.fields.add(item)

    def failed(self, root: Root | None, failure: Failure) -> None:
        super().failed(root, failure)
        if self.work.dry:
            self._plan_errors.append(str(failure))
        self._failed_branches += failure.index is None  # the frontier counts them later
        counts = Counts(failed=self.counts().failed, failed_branches=self._failed_branches)
        problem = too_many_failures(self.work.config, counts)
        if problem and not (self.errors or self.work.config.accept):
            self.stop(CheckFailedError(problem))
