"""Takes nodes from the frontier, runs them on the executor, and records how they ended.

Workers take one node after another and end when none is ready; each finished node may start more
of them. No worker waits for another, so any driver can run them.
"""

from collections.abc import Sequence
from time import monotonic, process_time

from ladon.codec import CodecError
from ladon.engine.calls import BRANCH_ERRORS, CallResult, Ending, StageCall
from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.config import RunConfig
from ladon.engine.drivers import Driver
from ladon.engine.executor import StageExecutor
from ladon.engine.frontier import Frontier, Limits
from ladon.engine.listener import CrawlListener, Undelivered
from ladon.engine.nodes import Branch, Entry, Failure, Leaf
from ladon.engine.postponed import Postponements
from ladon.engine.stages import Stages
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.models import Expansion


class Traversal:
    def __init__(
        self,
        stages: Stages,
        limits: Limits,
        config: RunConfig,
        store: CheckpointStore,
        listener: CrawlListener,
        executor: StageExecutor,
        driver: Driver,
    ) -> None:
        self.frontier = Frontier(stages, limits, config, store, listener)
        self.counts = self.frontier.counts
        self.attempts = 0
        """Leaves that this run has attempted."""
        self.postponements = Postponements()
        self.fatal: BaseException | None = None
        self.is_complete = False
        """Whether the frontier ran out, as opposed to the run being stopped."""
        self._stages, self._most_workers, self._store = stages, limits.calls, store
        self._listener, self._executor, self._driver = listener, executor, driver
        self.expansions = self.unsaved_records = 0
        """Branches expanded; and the records on their pages that a dry pass has passed over."""
        self._keep_going = config.keep_going
        self._has_job = config.job_dir is not None
        self._workers = 0
        self._stopped = False
        self._began = (monotonic(), process_time()) if stages.independent is None else None

    @property
    def postponed(self) -> int:
        """How many nodes this run has left for a later one."""
        return self.postponements.reasons.total()

    def start(self) -> None:
        self._workers += 1
        self._driver.spawn(self._work(None))

    def stop(self, fatal: BaseException | None = None) -> None:
        """Start nothing more. What is under way goes on to its end."""
        self._stopped = True
        self.fatal = self.fatal or fatal

    def abandon(self) -> None:
        """The calls under way are being cancelled."""
        self._stopped = True
        self._executor.abandon()

    async def _work(self, node: Branch | Leaf | None) -> None:
        frontier = self.frontier
        try:
            while True:
                if isinstance(node, Leaf):
                    await self._consume(node)
                else:
                    await (self._expand(node) if node else self._discover())
                if self._began and not frontier.running:
                    self._advise(*self._began)
                if self._stopped or (node := frontier.take()) is None:
                    break
                while self._workers < self._most_workers and (another := frontier.take()):
                    self._workers += 1
                    self._driver.spawn(self._work(another))
            if self._workers == 1:
                self._conclude()
        except (Exception, SystemExit) as error:
            self.stop(error)
        except BaseException as error:  # a cancellation or Ctrl-C
            self.stop(error)
            raise
        finally:
            self._workers -= 1

    def _conclude(self) -> None:
        """A root's error is raised once the earlier roots have finished, as a plain loop would."""
        frontier = self.frontier
        if frontier.fatal is not None:
            self.stop(frontier.fatal[1])
        self.is_complete = (
            not (frontier.running or frontier.waiting)
            and frontier.roots_left == 0
            and not frontier.branches_left
            and not (self._stopped and self.counts.failed)  # the stop may be why they failed
        )

    def _advise(self, began: float, processor_time: float) -> None:
        """Say once that an undeclared plugin mostly waits, if there is work that could overlap."""
        elapsed, left = monotonic() - began, self.frontier.waiting + self.frontier.branches_left
        if (
            elapsed > 1
            and (left > 4 or self.frontier.following.waiting > 1)
            and process_time() - processor_time < elapsed / 2
        ):
            self._began = None
            self._listener.mostly_waiting()

    async def _call(self, call: StageCall) -> CallResult:
        result = await self._executor.run(call)
        if result.ending is Ending.FAILED or result.ending is Ending.FATAL:
            return self._listener.raised(result)
        return result

    async def _discover(self) -> None:
        source = self._store.source()
        found = self._store.recall(source)
        response = None
        if not isinstance(found, Expansion):
            call = StageCall(self._stages.source, None, last_update=self._store.last_update)
            result = await self._call(call)
            if result.ending is Ending.FATAL:
                raise result.exception()
            response = self._listener.kept(result.response)
            if result.expansion is not None:
                found = self._expanded(source, None, result.expansion, result.log)
            else:
                found = Expansion(None)
                self._skip(source, None, result)
            await self._attach_extras(source, result)
            for ref, error in result.log.gaps:
                self.counts.failed_branches += 1
                self._listener.failed(None, Failure(ref, "expand", error))
        self.frontier.add_roots(source, found.child_refs, response)
        self._listener.discovered(found.child_refs)

    async def _expand(self, branch: Branch) -> None:
        result: Expansion | BaseException | None = self._store.recall(branch.entry)
        if isinstance(result, BaseException):
            branch.failure = Failure(branch.ref, "expand", result)
            result = None
        elif result is None:
            result = await self._call_expander(branch)
        if self._store.knows_page(branch.entry) and self.frontier.has_room(branch.subtree.root):
            leaf = self.frontier.page_leaf(branch, branch.entry)
            self._count(leaf, saved=self._store.keep_page(branch.entry))
        if isinstance(result, Expansion):
            self._listener.expanded(branch, result)
        self.expansions += 1
        self.frontier.finish_branch(branch, result)

    async def _call_expander(self, branch: Branch) -> Expansion | BaseException | None:
        """Returns the expansion if there is one, or the error that ends the run at this root."""
        entry = branch.entry
        call = StageCall(
            self._stages.expanders[branch.level],
            branch.ref,
            branch.response,
            entry.validator,
            survives=self._survivable_errors(branch),
            takes_records=self._stages.sink is not None and not self._store.knows_page(entry),
            takes_all_follow=self._has_job,
            last_update=self._store.last_update,
        )
        result = await self._call(call)
        if result.ending is Ending.FATAL:
            if branch.subtree.depth:
                raise result.exception()
            return result.exception()
        expansion: Expansion | None = None
        if result.expansion is not None:
            expansion = self._expanded(entry, branch.ref, result.expansion, result.log)
            if self._stages.sink is None:
                self.unsaved_records += len(result.expansion.records)
        elif result.ending is Ending.UNCHANGED:
            expansion = self._store.same_expansion(entry, result.log)
        elif result.ending is Ending.FAILED:
            branch.failure = Failure(branch.ref, "expand", result.exception())
            self._store.failed(entry, branch.failure, result.log)
        else:
            self._skip(entry, branch.ref, result)
        branch.response = self._listener.kept(result.response)
        if result.expansion is None or not result.records:
            await self._attach_extras(entry, result)
        elif self.frontier.has_room(branch.subtree.root):
            branch.record = result.expansion.record
            leaf = self.frontier.page_leaf(branch, self._store.page(entry))
            # The branch has counted the requests.
            await self._deliver(leaf, result._replace(log=ResponseTracker()))
        return expansion

    def _expanded(
        self, branch: Entry, ref: object, expansion: Expansion, log: ResponseTracker
    ) -> Expansion:
        """What a listing gave before an obstacle is crawled, and the rest is left for later."""
        if log.is_cut_short:
            self.postponements.add(log.obstacle)
        return self._store.expanded(branch, ref, expansion, log)

    def _survivable_errors(self, branch: Branch) -> tuple[type[BaseException], ...]:
        """The errors of its expander that fail only this branch, and not the run."""
        if branch.subtree.depth or self._keep_going:
            return (Exception,)
        return BRANCH_ERRORS if branch.level else ()

    async def _attach_extras(self, branch: Entry, result: CallResult) -> None:
        if result.extras:
            self._store.attach(branch, await self._listener.deliver_extras(result))

    def _skip(self, branch: Entry, ref: object, result: CallResult) -> None:
        if result.ending is Ending.POSTPONED:
            self._postpone(branch, Failure(ref, "expand", result.exception()), result)
        else:
            self.counts.skipped_branches += 1
            self._store.skipped(branch, result.log)

    def _postpone(self, node: Entry, reason: Failure, result: CallResult) -> None:
        self.postponements.add(result.log.obstacle)
        self._store.postponed(node, reason, result.log)

    async def _consume(self, leaf: Leaf) -> None:
        assert self._stages.sink is not None
        if leaf.entry.stands:
            self._keep_records(leaf, None)
            self.frontier.finish_leaf(leaf)
            return
        call = StageCall(
            self._stages.sink,
            leaf.ref,
            leaf.parent.response,
            leaf.entry.validator,
            last_update=self._store.last_update,
        )
        result = await self._call(call)
        ending = result.ending
        if ending is Ending.RETURNED or ending is Ending.SKIPPED:
            await self._deliver(leaf, result)
        elif ending is Ending.UNCHANGED:
            self._keep_records(leaf, result.log)
        elif ending is Ending.FAILED:
            failure = Undelivered(result.failed_in or "consume", result.exception())
            self.settle(leaf, result.log, failure)
        elif ending is Ending.POSTPONED:
            reason = Failure(leaf.ref, "consume", result.exception(), leaf.index)
            self._postpone(leaf.entry, reason, result)
        else:
            raise result.exception()
        self.frontier.finish_leaf(leaf)

    def _keep_records(self, leaf: Leaf, log: ResponseTracker | None) -> None:
        self._count(leaf, saved=self._store.unchanged(leaf.entry, log))
        self.attempts += 1
        self._listener.attempted(())

    async def _deliver(self, leaf: Leaf, result: CallResult) -> None:
        leaf.records = len(result.records)
        try:
            items = await self._listener.deliver(leaf, result)
        except Undelivered as undelivered:
            self.settle(leaf, result.log, undelivered)
            return
        if items is not None:
            self.settle(leaf, result.log, items)

    def _count(self, leaf: Leaf, saved: bool) -> None:
        for counts in (self.counts, leaf.parent.subtree.root.counts):
            counts.saved += saved
            counts.dropped += not saved

    def settle(
        self, leaf: Leaf, log: ResponseTracker, result: Sequence[object] | Undelivered
    ) -> None:
        """Record and count a leaf: saved as these items, dropped if there are none, or failed."""
        root = leaf.parent.subtree.root
        if not isinstance(result, Undelivered):
            try:
                # A record that was a repeat today may be the only one with its key tomorrow.
                may_lack_repeats = bool(self._stages.record_key) and len(result) < leaf.records
                may_reuse = not (may_lack_repeats or log.filtered)
                self._store.saved(leaf.entry, result, log, may_reuse=may_reuse)
                self._count(leaf, saved=bool(result))
            except CodecError as error:
                result = Undelivered("store", error)
        if isinstance(result, Undelivered):
            failure = Failure(leaf.ref, result.stage, result.error, leaf.index)
            self._store.failed(leaf.entry, failure, log)
            for counts in (self.counts, root.counts):
                counts.failed += 1
                counts.unconsumed += result.stage == "consume"
            self._listener.failed(root, failure)
            result = ()
        self.attempts += 1
        self._listener.attempted(result)
