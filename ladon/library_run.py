"""One call of a runner: the traversal, with callbacks at one end and a result at the other."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.drivers import Driver, LoopDriver, ThreadDriver
from ladon.engine.frontier import Limits, Traversal
from ladon.engine.listener import CrawlListener, Undelivered, error_type
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.outcome import Outcome
from ladon.engine.stages import Caller, Stages, WrongTypeError, is_async
from ladon.networking.calls import AsyncCalls, SyncCalls
from ladon.plan import CrawlPlan
from ladon.plugins.models import Expansion
from ladon.results import PluginRunResult, RunConfig, RunResult

if TYPE_CHECKING:
    from ladon.jobs.job import Job


class LibraryRun(CrawlListener):
    def __init__(
        self,
        plugin: Any,
        client: object,
        config: RunConfig,
        *,
        roots: Sequence[object] | None = None,
        plan: CrawlPlan[Any] | None = None,
        dry: bool = False,
        callback: Callable[[Any, Any], object] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> None:
        if on_progress is not None and is_async(on_progress):
            raise TypeError("on_progress must be a plain function, not an async one")
        self._plugin, self._client, self._config = plugin, client, config
        self._given_roots, self._plan, self._dry = roots, plan, dry
        self._user_callback, self._on_progress = callback, on_progress
        self._top_refs: Sequence[object] = ()
        self._roots: list[Root] = []
        self._leaves: list[object] = []
        self._changes: tuple[int | None, int | None] = (None, None)

    def run(self) -> "LibraryRun":
        if isinstance(self._client, AsyncCalls):
            raise TypeError("a sync runner needs an HttpClient, not an AsyncHttpClient")
        driver, width = ThreadDriver(), self._config.sync_concurrency
        caller = Caller(driver, overlap=width > 1, allow_async=False)
        with self._traversing(driver, caller, width, "ladon.runner"):
            driver.run(self._traversal)
        return self

    async def run_async(self) -> "LibraryRun":
        driver = LoopDriver()
        # A sync plugin with a sync client overlaps in fibers, and leaves the loop free.
        caller = Caller(driver, overlap=isinstance(self._client, SyncCalls), allow_async=True)
        with self._traversing(driver, caller, self._config.async_concurrency, "ladon.async_runner"):
            if isinstance(self._client, AsyncCalls) and not caller.saw_async_stage:
                raise WrongTypeError("a sync plugin needs an HttpClient, not an AsyncHttpClient")
            await driver.run(self._traversal)
        return self

    @contextmanager
    def _traversing(self, driver: Driver, caller: Caller, width: int, log: str) -> Iterator[None]:
        plan = Expansion(self._plan.record, self._plan.leaves) if self._plan else None
        stages = Stages.of(
            self._plugin, self._client, caller, roots=self._given_roots, plan=plan, dry=self._dry
        )
        super().__init__(stages.name, logging.getLogger(log))
        callback = self._user_callback
        name = "on_planned_leaf" if plan else "on_leaf"
        self._callback = None if callback is None else caller.callback(callback, name)
        limits = Limits(width, width, 4 * width, leaves_per_root=self._config.leaf_limit)
        job = self._open_job()
        self._traversal = Traversal(
            stages, limits, self, job.journal if job else CheckpointStore(), driver
        )
        try:
            yield
            if self._traversal.fatal is not None:
                raise self._traversal.fatal
        except BaseException as error:
            with suppress(Exception):  # if the journal is what failed, that is being raised
                self._close_job(job, error)
            raise
        self._close_job(job, None)

    def _open_job(self) -> "Job | None":
        config = self._config
        if config.job_dir is None:
            return None
        from ladon.jobs.job import Job, identity

        leaves = self._plan.leaves if self._plan else None
        return Job(
            config.job_dir,
            identity(
                self._plugin, leaf_limit=config.leaf_limit, roots=self._given_roots, plan=leaves
            ),
            retry_failed=config.retry_failed,
            refresh=config.refresh,
            list_failures=True,
        )

    def _close_job(self, job: "Job | None", error: BaseException | None) -> None:
        if job is None:
            return
        try:
            if job.is_refreshing:
                self._changes = job.changes()
        finally:
            outcome = Outcome.of(self._traversal.tally, error, complete=error is None)
            message = f"{error_type(error)}: {error}" if isinstance(error, Exception) else None
            job.close(outcome, message, complete=error is None)

    def discovered(self, refs: Sequence[object]) -> None:
        self._top_refs = refs

    def planned(self, root: Root) -> None:
        self._roots.append(root)

    def listed(self, leaves: Sequence[object]) -> None:
        self._leaves += leaves

    async def deliver(self, leaf: Leaf, record: object) -> Sequence[object]:
        if self._callback is not None:
            try:
                await self._callback(record, leaf.ref if self._plan else leaf.parent.record)
            except WrongTypeError:
                raise
            except Exception as error:
                raise Undelivered("callback", error) from None
        return (record,)

    def attempted(self, leaf: Leaf) -> None:
        if self._on_progress is not None:
            tally = self._traversal.tally
            try:
                self._on_progress(tally.planned - tally.pending, tally.planned)
            except Exception:
                self._logger.warning("on_progress raised; the run goes on", exc_info=True)

    def failed(self, root: Root, failure: Failure) -> None:
        super().failed(root, failure)
        traceback.clear_frames(failure.exception.__traceback__)  # their locals hold whole pages
        root.failures.append(failure)

    def result(self) -> RunResult:
        (root,) = self._roots
        return _result(root, self._plan.errors if self._plan else ())

    def plugin_result(self) -> PluginRunResult:
        results = tuple(map(_result, self._roots))
        return PluginRunResult(
            tuple(self._top_refs),
            results,
            sum(result.leaves_consumed for result in results),
            sum(result.leaves_persisted for result in results),
            sum(result.leaves_failed for result in results),
            tuple(f"top_ref[{i}]: {e}" for i, result in enumerate(results) for e in result.errors),
            *self._changes,
        )

    def plan(self) -> CrawlPlan[Any]:
        result = self.result()
        return CrawlPlan(result.record, tuple(self._leaves), result.errors)


def _result(root: Root, earlier_errors: tuple[str, ...] = ()) -> RunResult:
    failures = tuple(sorted(root.failures, key=lambda f: -1 if f.index is None else f.index))
    tally, errors = root.tally, (*earlier_errors, *map(str, failures))
    return RunResult(root.record, tally.consumed, tally.saved, tally.unconsumed, errors, failures)
