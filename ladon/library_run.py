"""One call of a runner: a run with callbacks at one end and a result at the other."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self, cast

from ladon.base.text import redact
from ladon.codec import CodecError
from ladon.engine.calls import CallResult
from ladon.engine.checkpoints import OpenJob
from ladon.engine.drivers import LoopDriver, ThreadDriver
from ladon.engine.executor import StageExecutor
from ladon.engine.frontier import Limits
from ladon.engine.lifecycle import RunLifecycle, Work
from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.record_keys import MissingKeyError, RecordKeys
from ladon.engine.stages import Caller, Stages, WrongTypeError, is_async
from ladon.engine.traversal import Traversal
from ladon.engine.watchdog import watch_for_blocking
from ladon.networking.calls import AsyncCalls, SyncCalls
from ladon.networking.embedding import EmbeddingClient
from ladon.networking.policy import lent_to_run, request_defaults_of
from ladon.results import PluginRunResult, RunResult
lazy from ladon.jobs.activity import showing_activity
lazy from ladon.jobs.job import Job


class LibraryRun(RunLifecycle):
    def __init__(
        self,
        runner: str,
        work: Work,
        client: object,
        callback: Callable[[Any, Any], object] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> None:
        if on_progress is not None and is_async(on_progress):
            raise TypeError("on_progress must be a plain function, not an async one")
        super().__init__(logging.getLogger("ladon.runner"))
        self._runner, self.work, self._client = runner, work, client
        self._user_callback, self._on_progress = callback, on_progress
        self._top_refs: Sequence[object] = ()
        self._roots: list[Root] = []
        self._gaps: list[str] = []

    def run(self) -> Self:
        if isinstance(self._client, AsyncCalls):
            raise TypeError("a sync runner needs an HttpClient, not an AsyncHttpClient")
        driver, width = ThreadDriver(), self.work.config.sync_concurrency
        if width == 1:
            self.how_to_overlap += ", and raise RunConfig's sync_concurrency,"
        with self._running(Caller(driver, overlap=width > 1, allow_async=False), width) as whole:
            driver.run(whole)
        return self

    async def run_async(self) -> Self:
        driver, self._logger = LoopDriver(), logging.getLogger("ladon.async_runner")
        # A sync plugin with a sync client runs in greenlets, and leaves the loop free.
        caller = Caller(driver, overlap=isinstance(self._client, SyncCalls))
        with self._running(caller, self.work.config.async_concurrency) as whole:
            await driver.run(whole)
        return self

    @contextmanager
    def _running(self, caller: Caller, width: int) -> Iterator[Traversal]:
        work, callback = self.work, self._user_callback
        stages = work.stages(self._client, caller)
        parts = filter(None, (stages.source, *stages.expanders, stages.sink))
        if isinstance(self._client, AsyncCalls) and not any(part.is_async for part in parts):
            raise WrongTypeError("a sync plugin needs an HttpClient, not an AsyncHttpClient")
        name = "on_planned_leaf" if work.plan else "on_leaf"
        self._callback = None if callback is None else caller.callback(callback, name)
        work = replace(work, request_defaults=request_defaults_of(self._client))
        self.open(work, stages, self._open_job)
        executor = StageExecutor(stages, caller.driver)
        size = {"leaf_count": len(work.plan.leaves)} if work.plan else {}
        self._log("started", ref=redact(str(work.roots[0])) if work.roots else None, **size)
        try:
            traversal = self.begin(stages, Limits(width), executor, caller.driver)
            watchdog = watch_for_blocking(lambda: traversal.frontier.running, self._logger.warning)
            with (
                watchdog if width > 1 else nullcontext(),
                lent_to_run(self._client, self.first_contact),
                self._showing_activity(traversal),
            ):
                yield traversal
        except BaseException as error:
            self.stop(error)
            raise
        finally:
            self.check()
            self.close_job()
        if (fatal := traversal.fatal or next(iter(self.errors), None)) is not None:
            if self.could_keep_going and len(self._top_refs) > 1:
                self.warn_once("a root failed; with RunConfig(keep_going=True) the others go on")
            raise fatal
        if traversal.unsaved_records:
            self.warn_once(
                f"a plan holds no records, so {traversal.unsaved_records} were not saved"
            )
        self._gaps += traversal.postponements.lines()
        counts = traversal.counts
        self._log(
            "finished",
            leaf_count=counts.planned,
            leaves_consumed=counts.consumed,
            leaves_persisted=counts.saved + counts.dropped,
            leaves_failed=counts.unconsumed,
        )

    def _open_job(self, work: Work, stages: Stages, keys: RecordKeys | None) -> OpenJob:
        has_callback = self._callback is not None  # which may add a database's id to a record
        return Job(work, stages, keys, lists_failures=True, keeps_text=has_callback)

    def _showing_activity(self, traversal: Traversal) -> AbstractContextManager[None]:
        if self.job is None:
            return nullcontext()
        client = self._client
        paused_hosts = client.paused_hosts if isinstance(client, EmbeddingClient) else dict
        return showing_activity(cast(Job, self.job), traversal, paused_hosts)

    def _log(self, event: str, **facts: object) -> None:
        self._logger.info(f"{self._runner} {event}", extra={"plugin": self._plugin_name, **facts})

    def discovered(self, refs: Sequence[object]) -> None:
        self._top_refs = refs

    def planned(self, root: Root) -> None:
        super().planned(root)
        self._roots.append(root)

    async def deliver(self, leaf: Leaf, result: CallResult) -> Sequence[object]:
        records = result.records
        if self.record_keys is not None:
            records = _without_repeats(records, self.record_keys)
        if self._callback is not None:
            try:
                for record in records:
                    await self._callback(record, leaf.ref if self.work.plan else leaf.parent.record)
            except WrongTypeError:
                raise
            except Exception as error:
                raise Undelivered("callback", error) from None
        return [record for record in records if record is not None]

    def attempted(self, items: Sequence[object]) -> None:
        if self.work.config.require or self.work.config.min_records:
            super().attempted(items)
        if self._on_progress is not None:
            counts = self.counts()
            try:
                self._on_progress(counts.planned - counts.pending, counts.planned)
            except Exception:
                self._logger.warning("on_progress raised; the run goes on", exc_info=True)

    def failed(self, root: Root | None, failure: Failure) -> None:
        super().failed(root, failure)
        traceback.clear_frames(failure.exception.__traceback__)  # their locals hold whole pages
        root.failures.append(failure) if root else self._gaps.append(str(failure))

    def result(self) -> RunResult:
        (root,) = self._roots
        return _result(root, (*(self.work.plan.errors if self.work.plan else ()), *self._gaps))

    def plugin_result(self) -> PluginRunResult:
        results = tuple(map(_result, self._roots))
        errors = (f"top_ref[{i}]: {e}" for i, result in enumerate(results) for e in result.errors)
        new, gone = self.totals.leaves or (None, None)
        return PluginRunResult(
            tuple(self._top_refs),
            results,
            sum(result.leaves_consumed for result in results),
            sum(result.leaves_persisted for result in results),
            sum(result.leaves_failed for result in results),
            (*self._gaps, *errors),
            new,
            gone,
            self.totals.update,
            report=self.report,
        )


def _without_repeats(records: Sequence[object], keys: RecordKeys) -> list[object]:
    try:
        for record in records:  # a leaf that fails must take no key from the others
            if record is not None:
                keys.name_of(record)
    except (MissingKeyError, CodecError) as error:
        raise Undelivered("key", error) from None
    return [record for record in records if record is None or keys.claim(record)]


def _result(root: Root, earlier_errors: tuple[str, ...] = ()) -> RunResult:
    failures = tuple(sorted(root.failures, key=lambda f: -1 if f.index is None else f.index))
    counts, errors = root.counts, (*earlier_errors, *map(str, failures))
    persisted = counts.saved + counts.dropped
    return RunResult(root.record, counts.consumed, persisted, counts.unconsumed, errors, failures)
