"""Decides what may run next. It calls no adapter and never waits.

Each stage has a queue. A subtree goes through those of the expanders one level at a time, and is
then *planned*: its leaves are numbered in tree order and join the sink's queue. Unless the plugin
is declared concurrent, a queue is filled only when nothing is running, which gives the order of a
plain loop.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.host_queue import PerHostQueue
from ladon.engine.listener import CrawlListener
from ladon.engine.nodes import Branch, Counts, Leaf, Root, Subtree
from ladon.engine.stages import Stages
from ladon.plugins.models import Expansion


@dataclass(frozen=True)
class Limits:
    calls: int
    """Stage calls under way at once. A leaf's lasts until its records are delivered."""
    per_host: int | None = None
    """Calls of one stage to one host under way at once."""
    look_ahead: int = 50_000
    """Nothing more is expanded while this many leaves wait."""


class Frontier:
    def __init__(
        self,
        stages: Stages,
        limits: Limits,
        leaf_limit: int,
        store: CheckpointStore,
        listener: CrawlListener,
    ) -> None:
        self.counts = Counts()
        self.levels = [0] * (len(stages.expanders) + 1)
        """How many refs each level has, from the roots at 0."""
        self.roots_left: int | None = None
        """Roots whose leaves are not yet planned. ``None`` until discovery has ended."""
        self.running = self.waiting = 0
        """Nodes that were taken and are not finished; and planned leaves not yet taken."""
        self.fatal: tuple[int, BaseException] | None = None
        """The first root that cannot be expanded, and why. The roots before it go on."""
        self._stages, self._limits, self._leaf_limit = stages, limits, leaf_limit
        self._store, self._listener = store, listener
        sizes = limits.per_host, limits.look_ahead
        self._branches = [PerHostQueue[Branch](s.concurrent, *sizes) for s in stages.expanders]
        self._leaves = PerHostQueue[Leaf](bool(stages.sink and stages.sink.concurrent), *sizes)
        self._unbegun: Iterator[tuple[int, tuple[object, int]]] = iter(())
        self._unplanned: deque[Subtree] = deque()
        self._listed = 0  # refs that the unplanned subtrees hold

    def add_roots(self, refs: Sequence[object], ids: Sequence[int], response: object) -> None:
        self._source_response = response
        self._unbegun = enumerate(zip(refs, ids, strict=True))
        self.roots_left = self.levels[0] = len(refs)

    def take(self) -> Branch | Leaf | None:
        """Leaves come first, unless so few wait that the workers would soon have none."""
        while True:
            node = self._take_branch() if self.waiting < 2 * self._limits.calls - 1 else None
            if node is None and (leaf := self._leaves.take()):
                self.running, self.waiting = self.running + 1, self.waiting - 1
                return leaf
            if node := node or self._take_branch():
                self.running += 1
                return node
            if self._stages.independent or self.running or not self._take_next_step():
                return None

    def _take_branch(self) -> Branch | None:
        if self.waiting >= self._limits.look_ahead:
            return None
        while True:
            for queue in reversed(self._branches):  # deepest first, so that subtrees get finished
                while branch := queue.take():
                    if self.fatal is None or branch.subtree.root.index < self.fatal[0]:
                        return branch
                    queue.finish(branch)
            if not (self._stages.independent and self._begin_roots(1)):
                return None

    def _take_next_step(self) -> bool:
        """In order: one more level of the current root, its leaves, or else the next root."""
        if not self._unplanned:
            return self._begin_roots(
                self._limits.calls if self._stages.expanders[0].concurrent else 1
            )
        if self._unplanned[0].unexpanded:  # it met the fatal error
            return False
        if not self._descend(self._unplanned[0]):
            self._plan(self._unplanned.popleft())
        return True

    def _begin_roots(self, count: int) -> bool:
        before, limits = len(self._unplanned), self._limits
        if self.fatal or before >= 4 * limits.calls or self._listed >= limits.look_ahead:
            return False
        for index, (ref, node) in islice(self._unbegun, count):
            subtree = Subtree(Root(index))
            subtree.top = Branch(ref, subtree, 0, node, self._source_response)
            subtree.branches = [subtree.top]
            self._unplanned.append(subtree)
            self._branches[0].add(iter(subtree.branches))
        return len(self._unplanned) > before

    def finish_leaf(self, leaf: Leaf) -> None:
        self.running -= 1
        self._leaves.finish(leaf)

    def finish_branch(self, branch: Branch, result: Expansion | BaseException | None) -> None:
        """The branch gave an expansion, or a fatal error, or nothing."""
        subtree = branch.subtree
        self.running -= 1
        self._branches[branch.level].finish(branch)
        if isinstance(result, BaseException):
            if self.fatal is None or subtree.root.index < self.fatal[0]:
                self.fatal = subtree.root.index, result
            return
        if result is not None:
            self._attach(branch, result)
        subtree.unexpanded -= 1
        if self._stages.independent and not subtree.unexpanded and not self._descend(subtree):
            while self._unplanned and not self._unplanned[0].unexpanded:
                self._plan(self._unplanned.popleft())

    def _attach(self, branch: Branch, expansion: Expansion) -> None:
        refs, level = expansion.child_refs, branch.level + 1
        branch.record = expansion.record
        self.levels[level] += len(refs)
        self._listed += len(refs)
        if level == len(self._branches):
            branch.leaves = refs
        else:
            children = zip(refs, self._store.child_ids(branch.id, len(refs)), strict=True)
            branch.branches = [
                Branch(ref, branch.subtree, level, node, branch.response) for ref, node in children
            ]

    def _descend(self, subtree: Subtree) -> bool:
        """Queue the subtree's next level, if it has one."""
        level = subtree.branches = [child for each in subtree.branches for child in each.branches]
        subtree.unexpanded = len(level)
        if level:
            self._branches[level[0].level].add(iter(level))
        return bool(level)

    def _plan(self, subtree: Subtree) -> None:
        assert subtree.top is not None and self.roots_left is not None
        root, counts, limit = subtree.root, Counts(), self._leaf_limit
        todo, root.record, subtree.top = [subtree.top], subtree.top.record, None
        while todo:
            branch = todo.pop()
            todo.extend(reversed(branch.branches))
            if branch.failure:
                counts.failed_branches += 1
                self._listener.failed(root, branch.failure)
            first, listed = root.counts.planned + counts.planned, len(branch.leaves)
            count = min(listed, limit - first) if limit else listed
            if self._stages.sink is None:
                self._listener.listed(branch.leaves[:count])
            elif listed:
                self._leaves.add(self._store.to_do(branch, first, count, counts))
            counts.planned += count
            self._listed -= listed + len(branch.branches)
            branch.branches = branch.leaves = ()
        root.counts.add(counts)
        self.counts.add(counts)
        self.waiting += counts.pending if self._stages.sink else 0
        self.roots_left -= 1
        self._listener.planned(root)
