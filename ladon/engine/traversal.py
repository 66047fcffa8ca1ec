"""Takes nodes from the frontier, runs them on the executor, and records how they ended.

Workers take one node after another and end when none is ready; each finished node may start more
of them. No worker waits for another, so any driver can run them.
"""

from collections.abc import Sequence
from time import monotonic, process_time

from ladon.codec import CodecError
from ladon.engine.checkpoints import SOURCE, CheckpointStore
from ladon.engine.drivers import Driver
from ladon.engine.executor import Ending, Rerun, StageCall, StageExecutor
from ladon.engine.frontier import Frontier, Limits
from ladon.engine.listener import CrawlListener, Undelivered
from ladon.engine.nodes import Branch, Failure, Leaf
from ladon.engine.stages import Stage, Stages
from ladon.plugins.models import Expansion

_MOST_RERUNS = 100


class Traversal:
    def __init__(
        self,
        stages: Stages,
        limits: Limits,
        leaf_limit: int,
        store: CheckpointStore,
        listener: CrawlListener,
        executor: StageExecutor,
        driver: Driver,
    ) -> None:
        self.frontier = Frontier(stages, limits, leaf_limit, store, listener)
        self.counts = self.frontier.counts
        self.attempts = self.postponed = 0
        """Leaves that this run has attempted; and nodes that it left because their host is down."""
        self.fatal: BaseException | None = None
        self.is_complete = False
        """Whether the frontier ran out, as opposed to the run being stopped."""
        self._stages, self._most_workers, self._store = stages, limits.calls, store
        self._listener, self._executor, self._driver = listener, executor, driver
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
        self.is_complete = not (frontier.running or frontier.waiting) and frontier.roots_left == 0

    def _advise(self, began: float, processor_time: float) -> None:
        """Say once that an undeclared plugin mostly waits, if there is work that could overlap."""
        elapsed, left = monotonic() - began, self.frontier.waiting + (self.frontier.roots_left or 0)
        if elapsed > 1 and left > 4 and process_time() - processor_time < elapsed / 2:
            self._began = None
            self._listener.mostly_waiting()

    async def _call(self, stage: Stage, ref: object, level: int, response: object) -> StageCall:
        resend, review = None, self._listener.review
        for _ in range(_MOST_RERUNS):
            call = StageCall(stage, ref, level, response)
            call.resend = resend
            try:
                await self._executor.run(call)
                if review is not None:
                    is_leaf = call.ending is Ending.RETURNED and call.role == "consume"
                    await review(call, call.value if is_leaf else ())
                break
            except Rerun as rerun:
                resend = rerun.request
        else:
            call.error = RuntimeError(f"a middleware asked for the page {_MOST_RERUNS} times")
            call.ending = Ending.FATAL
        if call.ending is Ending.FAILED or call.ending is Ending.FATAL:
            self._listener.raised(call)
        return call

    async def _discover(self) -> None:
        found, response = self._store.recall(SOURCE), None
        if not isinstance(found, Expansion):
            call = await self._call(self._stages.source, None, 0, None)
            if call.ending is Ending.FATAL:
                raise call.error
            listing = call.value if call.ending is Ending.RETURNED else Expansion(None, [])
            response, extras = await self._listener.expanded(call)
            self._store.attach(SOURCE, extras)
            found = self._store.expanded(SOURCE, listing, False, call)
            for ref, error in call.gaps:
                self.counts.failed_branches += 1
                self._listener.failed(None, Failure(ref, "expand", error))
        refs = found.child_refs
        self.frontier.add_roots(refs, self._store.child_ids(SOURCE, len(refs)), response)
        self._listener.discovered(refs)

    async def _expand(self, branch: Branch) -> None:
        result: Expansion | BaseException | None = self._store.recall(branch.id)
        if isinstance(result, BaseException):
            branch.failure, result = Failure(branch.ref, "expand", result), None
        elif result is None:
            stage = self._stages.expanders[branch.level]
            call = await self._call(stage, branch.ref, branch.level, branch.response)
            branch.response, extras = await self._listener.expanded(call)
            self._store.attach(branch.id, extras)
            if call.ending is Ending.RETURNED:
                is_last = branch.level == len(self._stages.expanders) - 1
                result = self._store.expanded(branch.id, call.value, is_last, call)
            elif call.ending is Ending.FAILED:
                branch.failure = Failure(branch.ref, "expand", call.error)
                self._store.failed(branch.id, branch.failure, call)
            elif call.ending is Ending.SKIPPED:
                self._store.saved(branch.id, (), call)
            elif call.ending is Ending.POSTPONED:
                self.postponed += 1
            else:
                result = call.error
        self.frontier.finish_branch(branch, result)

    async def _consume(self, leaf: Leaf) -> None:
        assert self._stages.sink is not None
        call = await self._call(self._stages.sink, leaf.ref, 0, leaf.parent.response)
        if call.ending is Ending.FATAL:
            raise call.error
        if call.ending is Ending.FAILED:
            self.settle(leaf, call, Undelivered(call.failed_in or "consume", call.error))
        elif call.ending is Ending.POSTPONED:
            self.postponed += 1
        else:
            try:
                records = call.value if call.ending is Ending.RETURNED else ()
                if (items := await self._listener.deliver(leaf, records, call)) is not None:
                    self.settle(leaf, call, items)
            except Undelivered as undelivered:
                self.settle(leaf, call, undelivered)
        self.frontier.finish_leaf(leaf)

    def settle(self, leaf: Leaf, call: StageCall, result: Sequence[object] | Undelivered) -> None:
        """Record and count a leaf: saved as these items, dropped if there are none, or failed."""
        root = leaf.parent.subtree.root
        if not isinstance(result, Undelivered):
            try:
                self._store.saved(leaf.id, result, call)
                for counts in (self.counts, root.counts):
                    counts.saved += bool(result)
                    counts.dropped += not result
            except CodecError as error:
                result = Undelivered("store", error)
        if isinstance(result, Undelivered):
            failure = Failure(leaf.ref, result.stage, result.error, leaf.index)
            self._store.failed(leaf.id, failure, call)
            for counts in (self.counts, root.counts):
                counts.failed += 1
                counts.unconsumed += result.stage == "consume"
            self._listener.failed(root, failure)
        self.attempts += 1
        self._listener.attempted(leaf)
