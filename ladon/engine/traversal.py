"""Takes nodes from the frontier, runs them on the executor, and records how they ended.

Workers take one node after another and end when none is ready; each finished node may start more
of them. No worker waits for another, so any driver can run them.
"""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic, process_time

from ladon.codec import CodecError
from ladon.engine.checkpoints import SOURCE, CheckpointStore
from ladon.engine.config import RunConfig
from ladon.engine.drivers import Driver
from ladon.engine.executor import BRANCH_ERRORS, Ending, StageCall, StageExecutor
from ladon.engine.frontier import Frontier, Limits
from ladon.engine.listener import CrawlListener, Undelivered
from ladon.engine.nodes import Branch, Failure, Leaf
from ladon.engine.stages import Stages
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
        self._stopped = self._executor.abandoned = True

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

    async def _call(self, call: StageCall) -> StageCall:
        await self._executor.run(call)
        if call.ending is Ending.FAILED or call.ending is Ending.FATAL:
            self._listener.raised(call)
        return call

    async def _discover(self) -> None:
        found, response = self._store.recall(SOURCE), None
        if not isinstance(found, Expansion):
            call = await self._call(StageCall(self._stages.source, None))
            if call.ending is Ending.FATAL:
                raise call.error
            response = self._listener.kept(call.response)
            await self._attach_extras(SOURCE, call)
            if call.ending is Ending.RETURNED:
                found = self._store.expanded(None, call.value, call)
            else:
                found = Expansion(None)
                self._skip(SOURCE, call)
            for ref, error in call.gaps:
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
        call = StageCall(self._stages.expanders[branch.level], branch.ref, branch.response)
        call.takes_records = wants_records and self._stages.sink is not None
        if subtree.depth or self._keep_going:
            call.survives = (Exception,)
        elif branch.level:
            call.survives = BRANCH_ERRORS
        await self._call(call)
        if call.ending is Ending.FATAL:
            if subtree.depth:
                raise call.error
            return call.error
        expansion: Expansion | None = None
        if call.ending is Ending.RETURNED:
            found = call.value
            if found.follow:
                found = replace(found, follow=frontier.following.unseen(branch, found.follow))
            expansion = self._store.expanded(branch, found, call)
            self.unsaved_records += len(found.records) * (self._stages.sink is None)
        elif call.ending is Ending.FAILED:
            branch.failure = Failure(branch.ref, "expand", call.error)
            self._store.failed(branch.id, branch.failure, call)
        else:
            self._skip(branch.id, call)
        branch.response = self._listener.kept(call.response)
        if not (records := call.records):
            await self._attach_extras(branch.id, call)
        elif frontier.has_room(subtree.root):
            branch.record, call.calls = call.value.record, []  # the branch has counted them
            leaf = frontier.page_leaf(branch, self._store.page(branch.id))
            await self._deliver(leaf, records, call)
        return expansion

    async def _attach_extras(self, node: int, call: StageCall) -> None:
        if call.items:
            self._store.attach(node, await self._listener.deliver_extras(call))

    def _skip(self, node: int, call: StageCall) -> None:
        if call.ending is Ending.POSTPONED:
            self.postponed += 1
        else:
            self.counts.skipped_branches += 1
            self._store.skipped(node, call)

    async def _consume(self, leaf: Leaf) -> None:
        assert self._stages.sink is not None
        call = StageCall(self._stages.sink, leaf.ref, leaf.parent.response)
        call.validator = leaf.validator
        ending = (await self._call(call)).ending
        if ending is Ending.RETURNED or ending is Ending.SKIPPED:
            await self._deliver(leaf, call.records, call)
        elif ending is Ending.UNCHANGED:
            self._store.unchanged(leaf.id, call)
            self._count(leaf, saved=True)
            self.attempts += 1
            self._listener.attempted(())
        elif ending is Ending.FAILED:
            self.settle(leaf, call, Undelivered(call.failed_in or "consume", call.error))
        elif ending is Ending.POSTPONED:
            self.postponed += 1
        else:
            raise call.error
        self.frontier.finish_leaf(leaf)

    async def _deliver(self, leaf: Leaf, records: Sequence[object], call: StageCall) -> None:
        try:
            if (items := await self._listener.deliver(leaf, records, call)) is not None:
                self.settle(leaf, call, items)
        except Undelivered as undelivered:
            self.settle(leaf, call, undelivered)

    def _count(self, leaf: Leaf, saved: bool) -> None:
        for counts in (self.counts, leaf.parent.subtree.root.counts):
            counts.saved += saved
            counts.dropped += not saved

    def settle(self, leaf: Leaf, call: StageCall, result: Sequence[object] | Undelivered) -> None:
        """Record and count a leaf: saved as these items, dropped if there are none, or failed."""
        root = leaf.parent.subtree.root
        if not isinstance(result, Undelivered):
            try:
                self._store.saved(leaf.id, result, call)
                self._count(leaf, saved=bool(result))
            except CodecError as error:
                result = Undelivered("store", error)
        if isinstance(result, Undelivered):
            failure = Failure(leaf.ref, result.stage, result.error, leaf.index)
            self._store.failed(leaf.id, failure, call)
            for counts in (self.counts, root.counts):
                counts.failed += 1
                counts.unconsumed += result.stage == "consume"
            self._listener.failed(root, failure)
            result = ()
        self.attempts += 1
        self._listener.attempted(result)
