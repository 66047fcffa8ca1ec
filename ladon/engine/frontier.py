"""The traversal: from a source, through the expanders, to a sink.

Workers take one step after another and end when none is ready; each finished step may start
more of them. No worker waits for another, so any driver can run them.
"""

import heapq
import itertools
from asyncio import CancelledError
from collections import deque
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ladon.codec import CodecError
from ladon.engine.checkpoints import TRUNK, CheckpointStore
from ladon.engine.drivers import Driver
from ladon.engine.hosts import PerHostQueue
from ladon.engine.listener import CrawlListener, Undelivered
from ladon.engine.nodes import Branch, Counts, Failure, Leaf, Root
from ladon.engine.outcome import ERRORS
from ladon.engine.stages import Stages, WrongTypeError
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.errors import (
    AssetDownloadError,
    ChildListUnavailableError,
    ExpansionNotReadyError,
    LeafUnavailableError,
    PartialExpansionError,
)
from ladon.plugins.models import Expansion

T = TypeVar("T")
BRANCH_ERRORS = (PartialExpansionError, ChildListUnavailableError)
FATAL_IN_SINK = (ExpansionNotReadyError, AssetDownloadError, WrongTypeError, *BRANCH_ERRORS)


@dataclass(frozen=True)
class Limits:
    calls: int
    """Stage calls under way at once. A leaf's lasts until its record is delivered."""
    expansions: int
    """How many of those may be expansions."""
    roots: int
    """Roots begun and not finished."""
    per_host: int | None = None
    """Leaves of one host under way at once."""
    look_ahead: int = 50_000
    """No further root is begun while this many leaves wait."""
    leaves_per_root: int = 0


class Traversal:
    def __init__(
        self,
        stages: Stages,
        limits: Limits,
        outlet: CrawlListener,
        memory: CheckpointStore,
        driver: Driver,
    ) -> None:
        self.tally = Counts()
        self.attempts = 0
        """Leaves that this run, as opposed to an earlier one of its job, has settled."""
        self.levels = [0] * (len(stages.expanders) + 1)
        """How many refs each level has, from the roots at 0."""
        self.fatal: BaseException | None = None
        self.roots_left: int | None = None
        """Roots whose leaves are not yet planned. ``None`` until discovery has ended."""
        self._stages, self._limits, self._outlet = stages, limits, outlet
        self._memory, self._driver = memory, driver
        self._unbegun: Iterator[tuple[int, tuple[object, int]]] = iter(())
        self._expanding: deque[Root] = deque()
        self._branches: list[tuple[int, int, Branch]] = []
        self._serial = itertools.count()
        self._lanes = PerHostQueue(limits.per_host, limits.look_ahead)
        self._workers = self._expansions = self._open_roots = self._waiting = self._listed = 0
        self._doomed: Root | None = None
        self._stopped = self._abandoned = False

    @property
    def is_complete(self) -> bool:
        """Whether every root was planned and, unless this is a dry pass, every leaf attempted."""
        return self.roots_left == 0 and not self._open_roots

    def start(self) -> None:
        self._workers += 1
        self._driver.spawn(self._work(None))

    def stop(self, fatal: BaseException | None = None) -> None:
        """Start nothing more. What is under way goes on to its end."""
        self._stopped = True
        if self.fatal is None:
            self.fatal = fatal

    def abandon(self) -> None:
        """The stage calls under way are being cancelled. Take nothing that they return or raise."""
        self._stopped = self._abandoned = True

    async def _call(self, call: Awaitable[T], seen: ResponseTracker, no_data: type[Exception]) -> T:
        try:
            value = await seen.watch(call, no_data)
        except Exception:
            if not self._abandoned:
                raise
        if self._abandoned:  # and the stage has swallowed its cancellation
            raise CancelledError
        return value

    async def _work(self, step: Branch | Leaf | None) -> None:
        try:
            while True:
                if isinstance(step, Leaf):
                    await self._consume(step)
                else:
                    await (self._expand(step) if step else self._discover())
                if (step := self._next()) is None:
                    return
                while self._workers < self._limits.calls and (another := self._next()):
                    self._workers += 1
                    self._driver.spawn(self._work(another))
        except ERRORS as error:
            self.stop(error)
        except BaseException as error:  # a cancellation or Ctrl-C
            self.stop(error)
            raise
        finally:
            self._workers -= 1

    def _next(self) -> Branch | Leaf | None:
        """Leaves come first, unless so few wait that the workers would soon run dry."""
        if self._stopped:
            return None
        if self._waiting < 2 * self._limits.calls - 1 and (branch := self._next_branch()):
            return branch
        if leaf := self._lanes.take():
            self._waiting -= 1
            return leaf
        if self._expanding and self._expanding[0].fatal and not self._waiting:
            # Only now would a run of one call at a time have come to this root.
            self.stop(self._expanding[0].fatal)
            return None
        return self._next_branch()

    def _next_branch(self) -> Branch | None:
        if self._expansions >= self._limits.expansions:
            return None
        if not self._branches and not self._doomed:
            self._begin_root()
        if not self._branches:
            return None
        root = self._branches[0][2].root
        if self._doomed and root.index >= self._doomed.index:
            return None
        if root is not self._expanding[0] and self._is_far_ahead():
            return None
        self._expansions += 1
        return heapq.heappop(self._branches)[2]

    def _is_far_ahead(self) -> bool:
        return self._waiting + self._listed >= self._limits.look_ahead

    def _begin_root(self) -> None:
        most = 1 if self._stages.root_by_root else self._limits.roots
        if self._open_roots >= most or self._is_far_ahead():
            return
        for index, (ref, node) in itertools.islice(self._unbegun, 1):
            root = Root(index, ref)
            root.top = Branch(ref, root, 0, node)
            self._open_roots += 1
            self._expanding.append(root)
            heapq.heappush(self._branches, (index, next(self._serial), root.top))

    async def _discover(self) -> None:
        found = self._memory.recall(TRUNK)
        if not isinstance(found, Expansion):
            seen = ResponseTracker()
            roots = await self._call(self._stages.discover(), seen, ChildListUnavailableError)
            found = Expansion(None, roots)
            self._memory.expanded(TRUNK, found, False, seen)
        refs = found.child_refs
        self._unbegun = enumerate(zip(refs, self._memory.child_ids(TRUNK, len(refs)), strict=True))
        self.roots_left = self.levels[0] = len(refs)
        self._outlet.discovered(refs)

    async def _expand(self, branch: Branch) -> None:
        root = branch.root
        try:
            outcome = self._memory.recall(branch.id)
            if outcome is None or (self._stages.hands_over and isinstance(outcome, Expansion)):
                outcome = await self._call_expander(branch)
        except Exception as error:
            root.fatal = root.fatal or error
            if self._doomed is None or root.index < self._doomed.index:
                self._doomed = root
            return
        finally:
            self._expansions -= 1
        if isinstance(outcome, Exception):
            branch.failure = Failure(branch.ref, "expand", outcome)
        else:
            self._attach(branch, outcome)
        root.unexpanded -= 1
        while self._expanding and not self._expanding[0].unexpanded:
            self._plan(self._expanding.popleft())

    async def _call_expander(self, branch: Branch) -> Expansion | Exception:
        expand, seen = self._stages.expanders[branch.level], ResponseTracker()
        try:
            expansion = await self._call(expand(branch.ref), seen, ChildListUnavailableError)
        except BRANCH_ERRORS as error:
            if branch.level == 0:
                raise
            self._memory.failed(branch.id, Failure(branch.ref, "expand", error), seen)
            return error
        self._memory.expanded(branch.id, expansion, self._bears_leaves(branch), seen)
        return expansion

    def _bears_leaves(self, branch: Branch) -> bool:
        return branch.level == len(self._stages.expanders) - 1

    def _attach(self, branch: Branch, expansion: Expansion) -> None:
        root, refs = branch.root, expansion.child_refs
        branch.record = expansion.record
        self.levels[branch.level + 1] += len(refs)
        if self._bears_leaves(branch):
            branch.leaves = refs
            self._listed += len(refs)
            return
        children = zip(refs, self._memory.child_ids(branch.id, len(refs)), strict=True)
        branch.branches = [Branch(ref, root, branch.level + 1, node) for ref, node in children]
        root.unexpanded += len(refs)
        for child in branch.branches:
            heapq.heappush(self._branches, (root.index, next(self._serial), child))

    def _plan(self, root: Root) -> None:
        """Number a fully expanded root's leaves in tree order, and let them start."""
        assert root.top is not None and self.roots_left is not None
        todo, root.record, root.top = [root.top], root.top.record, None
        limit, tally = self._limits.leaves_per_root, root.tally
        while todo:
            branch = todo.pop()
            todo.extend(reversed(branch.branches))
            if branch.failure:
                tally.failed_branches += 1
                self._outlet.failed(root, branch.failure)
            listed = len(branch.leaves)
            count = min(listed, limit - tally.planned) if limit else listed
            if self._stages.consume is None:
                self._outlet.listed(branch.leaves[:count])
            elif listed:
                unsettled, leaves = self._memory.to_do(branch, tally.planned, count)
                self._lanes.add(leaves)
                root.unfinished += unsettled
            tally.planned += count
            self._listed -= listed
            branch.branches = branch.leaves = ()
        self.tally.add(tally)
        self.roots_left -= 1
        self._waiting += root.unfinished
        self._open_roots -= not root.unfinished
        self._outlet.planned(root)

    async def _consume(self, leaf: Leaf) -> None:
        assert self._stages.consume is not None
        seen = ResponseTracker()
        try:
            record = await self._call(self._stages.consume(leaf.ref), seen, LeafUnavailableError)
        except FATAL_IN_SINK:
            raise
        except Exception as error:
            self._fail(leaf, "consume", error, seen)
        else:
            try:
                self._save(leaf, await self._outlet.deliver(leaf, record), seen)
            except Undelivered as undelivered:
                self._fail(leaf, undelivered.stage, undelivered.error, seen)
            except CodecError as error:
                self._fail(leaf, "store", error, seen)
        root = leaf.parent.root
        root.unfinished -= 1
        self._open_roots -= not root.unfinished
        self._lanes.finish(leaf)
        self.attempts += 1
        self._outlet.attempted(leaf)

    def _save(self, leaf: Leaf, items: Sequence[object], seen: ResponseTracker) -> None:
        self._memory.saved(leaf.id, items, seen)
        for tally in (self.tally, leaf.parent.root.tally):
            if items:
                tally.saved += 1
            else:
                tally.dropped += 1

    def _fail(self, leaf: Leaf, stage: str, error: BaseException, seen: ResponseTracker) -> None:
        failure = Failure(leaf.ref, stage, error, leaf.index)
        self._memory.failed(leaf.id, failure, seen)
        for tally in (self.tally, leaf.parent.root.tally):
            tally.failed += 1
            tally.unconsumed += stage == "consume"
        self._outlet.failed(leaf.parent.root, failure)
