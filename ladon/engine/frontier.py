"""Decides what may run next. It calls no adapter and never waits.

Each stage has a queue. A subtree goes through those of the expanders one level at a time, and is
then *planned*: its leaves are numbered in tree order and join the sink's queue, and the refs that
it asks to follow become subtrees of their own. Unless the plugin is declared concurrent, a queue is
filled only when nothing is running, which gives the order of a plain loop.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.config import RunConfig
from ladon.engine.following import Following
from ladon.engine.host_queue import PerHostQueue
from ladon.engine.listener import CrawlListener
from ladon.engine.nodes import Branch, Counts, Entry, Leaf, Root, Subtree
from ladon.engine.repeats import Repeats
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
        config: RunConfig,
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
        self._stages, self._limits, self._leaf_limit = stages, limits, config.leaf_limit
        self._store, self._listener = store, listener
        sizes = limits.per_host, limits.look_ahead
        self._branches = [PerHostQueue[Branch](s.concurrent, *sizes) for s in stages.expanders]
        self._leaves = PerHostQueue[Leaf](bool(stages.sink and stages.sink.concurrent), *sizes)
        self._unbegun: Iterator[tuple[int, tuple[object, Entry]]] = iter(())
        self._unplanned: deque[Subtree] = deque()
        self._listed = 0  # refs that the unplanned subtrees hold
        self.following = Following(len(stages.expanders), config, store, listener)
        self._followed: dict[Subtree, None] = {}  # those that have begun and are not planned
        # Only under a limit does the order in which pages finish decide what is crawled.
        self._keeps_order = bool(config.leaf_limit) or config.max_depth is not None
        self._repeats = Repeats(stages.unique)
        self._listings = 0

    @property
    def branches_left(self) -> int:
        """Roots and followed refs that are known and not planned yet."""
        return (self.roots_left or 0) + self.following.waiting + len(self._followed)

    def add_roots(self, source: Entry, refs: Sequence[object], response: object) -> None:
        entries = self._store.branches(source, refs, range(len(refs)))
        self._source_response = response
        self._unbegun = enumerate(zip(refs, entries, strict=True))
        self.roots_left = self.levels[0] = len(refs)
        self.following.mark(0, refs)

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
            # Followed refs come before new roots, or thousands of sites would all be open at once.
            if not (self._stages.independent and (self._begin_followed() or self._begin_roots(1))):
                return None

    def _take_next_step(self) -> bool:
        """In order: this subtree's next level or its leaves, a followed ref, the next root."""
        if not self._followed and self._begin_followed():
            return True
        if (subtree := next(iter(self._followed or self._unplanned), None)) is None:
            overlap = self._stages.expanders[0].concurrent
            return self._begin_roots(self._limits.calls if overlap else 1)
        if subtree.unexpanded:  # it met the fatal error
            return False
        if not self._descend(subtree):
            self._plan(subtree)
        return True

    def _begin_followed(self) -> bool:
        if not self.following.waiting:
            return False
        if len(self._followed) + self._listed >= self._limits.look_ahead and self._followed:
            return False
        if (top := self.following.next()) is None:
            return False
        self._followed[top.subtree] = None
        if self._keeps_order:
            top.subtree.root.unplanned.append(top.subtree)
        self.levels[top.level] += 1
        self._begin(top)
        return True

    def _begin(self, top: Branch) -> None:
        top.subtree.top, top.subtree.branches = top, [top]
        self._branches[top.level].add(iter(top.subtree.branches))

    def _begin_roots(self, count: int) -> bool:
        before, limits = len(self._unplanned), self._limits
        if self.fatal or before == self.roots_left:  # all have begun
            return False
        if before >= 4 * limits.calls or self._listed >= limits.look_ahead:
            return False
        for index, (ref, entry) in islice(self._unbegun, count):
            self._unplanned.append(subtree := Subtree(Root(index)))
            self._begin(Branch(ref, subtree, 0, entry, self._source_response))
        return len(self._unplanned) > before

    def has_room(self, root: Root) -> bool:
        return not self._leaf_limit or root.counts.planned < self._leaf_limit

    def page_leaf(self, branch: Branch, entry: Entry) -> Leaf:
        """Plan a branch that has records of its own as a leaf. It needs no queue."""
        root = branch.subtree.root
        root.counts.planned += 1
        self.counts.planned += 1
        return Leaf(branch.ref, branch, root.counts.planned - 1, entry)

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
        if not self._stages.independent or subtree.unexpanded or self._descend(subtree):
            return
        if subtree.depth and not self._keeps_order:
            self._plan(subtree)
            return
        in_order = subtree.root.unplanned if subtree.depth else self._unplanned
        while in_order and not in_order[0].unexpanded:
            self._plan(in_order[0])

    def _attach(self, branch: Branch, expansion: Expansion) -> None:
        refs, level = expansion.child_refs, branch.level + 1
        branch.record = expansion.record
        if expansion.follow:
            branch.follow = self.following.unseen(branch, expansion.follow)
            if not branch.listing:
                self._listings += 1
                branch.listing = self._listings
        if level == len(self._branches):
            branch.leaves = refs
        else:
            self.following.mark(level, refs)
            positions = self._repeats.new_branches(branch, refs)
            entries = self._store.branches(branch.entry, refs, positions)
            branch.branches = [
                Branch(refs[position], branch.subtree, level, entry, branch.response)
                for position, entry in zip(positions, entries, strict=True)
            ]
        children = len(branch.leaves) + len(branch.branches)
        self.levels[level] += children
        self._listed += children + len(branch.follow)

    def _descend(self, subtree: Subtree) -> bool:
        """Queue the subtree's next level, if it has one."""
        level = subtree.branches = [child for each in subtree.branches for child in each.branches]
        subtree.unexpanded = len(level)
        if level:
            self._branches[level[0].level].add(iter(level))
        return bool(level)

    def _plan(self, subtree: Subtree) -> None:
        assert subtree.top is not None and self.roots_left is not None
        top, root, counts, subtree.top = subtree.top, subtree.root, Counts(), None
        todo = [top]
        while todo:
            branch = todo.pop()
            todo.extend(reversed(branch.branches))
            self._listed -= len(branch.leaves) + len(branch.branches) + len(branch.follow)
            if branch.failure:
                counts.failed_branches += 1
                self._listener.failed(root, branch.failure)
            if branch.leaves:
                self._plan_leaves(branch, root.counts.planned + counts.planned, counts)
            if branch.follow:
                self.following.add(branch)
            branch.branches = branch.leaves = branch.follow = ()
        root.counts.add(counts)
        self.counts.add(counts)
        self.waiting += counts.pending if self._stages.sink else 0
        if subtree.depth:
            del self._followed[subtree]
            del root.unplanned[:1]
            self.following.reconsider(root)
        else:
            self._unplanned.popleft()
            self.roots_left, root.record = self.roots_left - 1, top.record
            self._listener.planned(root)

    def _plan_leaves(self, branch: Branch, first: int, counts: Counts) -> None:
        room = max(0, self._leaf_limit - first) if self._leaf_limit else len(branch.leaves)
        positions = self._repeats.new_leaves(branch, room)
        counts.planned += len(positions)
        if self._stages.sink is None:
            self._listener.listed([branch.leaves[position] for position in positions])
        else:
            self._leaves.add(self._store.to_do(branch, positions, first, counts))

    def close(self) -> None:
        self.following.close()
        self._repeats.close()
