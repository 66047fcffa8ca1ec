"""Takes nodes from the frontier, runs them on the executor, and records how they ended.

Workers take one node after another and end when none is ready; each finished node may start more
of them. No worker waits for another, so any driver can run them.
"""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic, process_time

from ladon.codec import CodecError
from ladon.engine.calls import BRANCH_ERRORS, CallResult, Ending, StageCall
from ladon.engine.checkpoints import SOURCE, CheckpointStore
from ladon.engine.config import RunConfig
from ladon.engine.drivers import Driver
from ladon.engine.executor import StageExecutor
from ladon.engine.frontier import Frontier, Limits
from ladon.engine.listener import CrawlListener, Undelivered
from ladon.engine.nodes import Branch, Failure, Leaf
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
        self.attempts = self.postponed = 0
        """Leaves that this run has attempted; and nodes that it left because their host is down."""
        self.fatal: BaseException | None = None
        self.is_complete = False
        """Whether the frontier ran out, as opposed to the run being stopped."""
        self._stages, self._most_workers, self._store = stages, limits.calls, store
        self._listener, self._executor, self._driver = listener, executor, driver
        self.expansions = self.unsaved_records = 0
        """Branches expanded; and the records on their pages that a dry pass has passed over."""
        self._keep_going = config.keep_going
        self._workers = 0
        self._stopped = False
        self._began = (monotonic(), process_time()) if stages.independent is None else None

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
        found, response = self._store.recall(SOURCE), None
        if not isinstance(found, Expansion):
            result = await self._call(StageCall(self._stages.source, None))
            if result.ending is Ending.FATAL:
                raise result.exception()
            response = self._listener.kept(result.response)
            await self._attach_extras(SOURCE, result)
            if result.expansion is not None:
                found = self._store.expanded(None, result.expansion, result.log)
            else:
                found = Expansion(None)
                self._skip(SOURCE, result)
            for ref, error in result.log.gaps:
                self.counts.failed_branches += 1
                self._listener.failed(None, Failure(ref, "expand", error))
        refs = found.child_refs
        self.frontier.add_roots(refs, self._store.child_ids(SOURCE, len(refs)), response)
        self._listener.discovered(refs)

    async def _expand(self, branch: Branch) -> None:
        earlier = self._store.earlier_page(branch.id)
        result: Expansion | BaseException | None = self._store.recall(branch.id)
        if isinstance(result, BaseException):
            branch.failure, result = Failure(branch.ref, "expand", result), None
        elif result is None:
            result = await self._call_expander(branch, wants_records=earlier is None)
        if earlier is not None and self.frontier.has_room(branch.subtree.root):
            self._count(self.frontier.page_leaf(branch, 0), saved=earlier)
        self.expansions += 1
        self.frontier.finish_branch(branch, result)

    async def _call_expander(
        self, branch: Branch, wants_records: bool
    ) -> Expansion | BaseException | None:
        subtree, frontier = branch.subtree, self.frontier
        call = StageCall(
            self._stages.expanders[branch.level],
            branch.ref,
            branch.response,
            survives=self._survivable_errors(branch),
            takes_records=wants_records and self._stages.sink is not None,
        )
        result = await self._call(call)
        if result.ending is Ending.FATAL:
            if subtree.depth:
                raise result.exception()
            return result.exception()
        expansion: Expansion | None = None
        if result.expansion is not None:
            found = result.expansion
            if found.follow:
                found = replace(found, follow=frontier.following.unseen(branch, found.follow))
            expansion = self._store.expanded(branch, found, result.log)
            if self._stages.sink is None:
                self.unsaved_records += len(found.records)
        elif result.ending is Ending.FAILED:
            branch.failure = Failure(branch.ref, "expand", result.exception())
            self._store.failed(branch.id, branch.failure, result.log)
        else:
            self._skip(branch.id, result)
        branch.response = self._listener.kept(result.response)
        if result.expansion is None or not result.records:
            await self._attach_extras(branch.id, result)
        elif frontier.has_room(subtree.root):
            branch.record = result.expansion.record
            leaf = frontier.page_leaf(branch, self._store.page(branch.id))
            # The branch has counted the requests.
            await self._deliver(leaf, result._replace(log=ResponseTracker()))
        return expansion

    def _survivable_errors(self, branch: Branch) -> tuple[type[BaseException], ...]:
        """The errors of its expander that fail only this branch, and not the run."""
        if branch.subtree.depth or self._keep_going:
            return (Exception,)
        return BRANCH_ERRORS if branch.level else ()

    async def _attach_extras(self, node: int, result: CallResult) -> None:
        if result.extras:
            self._store.attach(node, await self._listener.deliver_extras(result))

    def _skip(self, node: int, result: CallResult) -> None:
        if result.ending is Ending.POSTPONED:
            self.postponed += 1
        else:
            self.counts.skipped_branches += 1
            self._store.skipped(node, result.log)

    async def _consume(self, leaf: Leaf) -> None:
        assert self._stages.sink is not None
        call = StageCall(self._stages.sink, leaf.ref, leaf.parent.response, leaf.validator)
        result = await self._call(call)
        ending = result.ending
        if ending is Ending.RETURNED or ending is Ending.SKIPPED:
            await self._deliver(leaf, result)
        elif ending is Ending.UNCHANGED:
            self._store.unchanged(leaf.id, result.log)
            self._count(leaf, saved=True)
            self.attempts += 1
            self._listener.attempted(())
        elif ending is Ending.FAILED:
            failure = Undelivered(result.failed_in or "consume", result.exception())
            self.settle(leaf, result.log, failure)
        elif ending is Ending.POSTPONED:
            self.postponed += 1
        else:
            raise result.exception()
        self.frontier.finish_leaf(leaf)

    async def _deliver(self, leaf: Leaf, result: CallResult) -> None:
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
                self._store.saved(leaf.id, result, log)
                self._count(leaf, saved=bool(result))
            except CodecError as error:
                result = Undelivered("store", error)
        if isinstance(result, Undelivered):
            failure = Failure(leaf.ref, result.stage, result.error, leaf.index)
            self._store.failed(leaf.id, failure, log)
            for counts in (self.counts, root.counts):
                counts.failed += 1
                counts.unconsumed += result.stage == "consume"
            self._listener.failed(root, failure)
            result = ()
        self.attempts += 1
        self._listener.attempted(result)
