"""The refs that expanders ask to follow: each once, breadth first, within the run's limits."""

import pickle
import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.config import RunConfig
from ladon.engine.keys import KeySet, follow_key
from ladon.engine.listener import CrawlListener
from ladon.engine.nodes import Branch, Entry, Root, Subtree
from ladon.plugins.models import Ref

_IN_MEMORY = 100_000
_DEEP = 200


@dataclass(slots=True)
class _Links:
    """The new refs of one page, last first. ``refs`` is an offset while they are on disk."""

    refs: list[object] | int
    root: Root
    level: int
    depth: int
    distance: int
    """That of the page which has them."""
    found_on: object
    parent: Entry
    listing: int
    response: object


class Following:
    def __init__(
        self, levels: int, config: RunConfig, store: CheckpointStore, listener: CrawlListener
    ) -> None:
        self.waiting = 0
        self.cut_off = 0
        """Distinct refs that ``max_depth`` kept from being followed."""
        self._config, self._store, self._listener = config, store, listener
        self.seen = [KeySet() for _ in range(levels)]
        self._too_deep = KeySet()
        self._queue: deque[_Links] = deque()
        self._held_back: dict[Root, deque[_Links]] = {}
        self._file: IO[bytes] | None = None

    def mark(self, level: int, refs: Sequence[object]) -> None:
        """Roots and child branches count as followed."""
        for ref in refs:
            self.seen[level].add(follow_key(ref))

    def unseen(self, branch: Branch, refs: Sequence[object]) -> list[object]:
        own, seen = branch.ref, self.seen[branch.level]
        if len(refs) == 1 and _differs_only_in_raw(refs[0], own):
            self._listener.warn_once(
                "an expander follows its own URL with another `raw`, which counts as followed "
                "already. To page through one URL, give each Ref a `key`."
            )
        return [ref for ref in refs if follow_key(ref) not in seen]

    def add(self, branch: Branch) -> None:
        seen, subtree = self.seen[branch.level], branch.subtree
        depth = subtree.depth + 1
        refs = [ref for ref in self._within_reach(branch) if seen.add(follow_key(ref))]
        if self.cut_off:  # a shorter way may lead to one of them
            self.cut_off -= sum(follow_key(ref) in self._too_deep for ref in refs)
        if not refs:
            return
        refs.reverse()
        links = _Links(
            refs,
            subtree.root,
            branch.level,
            depth,
            subtree.distance,
            branch.ref,
            branch.entry,
            branch.listing,
            branch.response,
        )
        if self.waiting > _IN_MEMORY:
            self._write_out(links, refs)
        self.waiting += len(refs)
        self._held_back.get(links.root, self._queue).append(links)
        if self._config.max_depth is None and (depth > _DEEP or self.waiting > _IN_MEMORY):
            self._listener.warn_once(
                f"the links lead over {_DEEP} steps deep or to over {_IN_MEMORY:,} pages. If they "
                "are endless, as a calendar's are, set max_depth (--max-depth) or leaf_limit."
            )

    def _within_reach(self, branch: Branch) -> Sequence[object]:
        """The refs that ``max_depth`` lets the branch follow. The others count as cut off."""
        if self._config.max_depth is None:
            return branch.follow
        steps_left = self._config.max_depth - branch.subtree.distance
        seen = self.seen[branch.level]
        near = []
        for ref in branch.follow:
            key = follow_key(ref)
            if _steps(ref) <= steps_left:
                near.append(ref)
            elif key not in seen and self._too_deep.add(key):
                self.cut_off += 1
        return near

    def _write_out(self, links: _Links, refs: list[object]) -> None:
        try:
            data = pickle.dumps(refs, pickle.HIGHEST_PROTOCOL)
        except Exception:  # a ref may be any object; these stay in memory
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        links.refs = self._file.seek(0, 2)
        links.response = self._listener.smaller(links.response)
        self._file.write(data)

    def next(self) -> Branch | None:
        """The top of a new subtree."""
        limit = self._config.leaf_limit
        while self._queue:
            root = (links := self._queue[0]).root
            if isinstance(links.refs, int):
                assert self._file is not None
                self._file.seek(links.refs)
                links.refs = list(pickle.load(self._file))
            if limit and root.counts.planned >= limit:
                self.waiting -= len(links.refs)
                self._queue.popleft()
            elif limit and root.counts.planned + len(root.unplanned) >= limit:
                # The pages under way may reach the limit by themselves.
                self._held_back.setdefault(root, deque()).append(self._queue.popleft())
            else:
                ref, self.waiting = links.refs.pop(), self.waiting - 1
                if not links.refs:
                    self._queue.popleft()
                subtree = Subtree(root, links.depth, links.distance + _steps(ref))
                if isinstance(ref, Ref) and ref.steps is not None:
                    ref = replace(ref, steps=None)  # it is the same node by whichever way it came
                return Branch(
                    ref,
                    subtree,
                    links.level,
                    self._store.followed(links.parent, ref),
                    links.response,
                    found_on=links.found_on,
                    listing=links.listing,
                )
        return None

    def reconsider(self, root: Root) -> None:
        """A subtree of this root has been planned."""
        if (held := self._held_back.pop(root, None)) is not None:
            self._queue.extendleft(reversed(held))

    def close(self) -> None:
        for resource in (*self.seen, self._too_deep, self._file):
            if resource is not None:
                resource.close()


def _steps(ref: object) -> int:
    return ref.steps if isinstance(ref, Ref) and ref.steps is not None else 1


def _differs_only_in_raw(ref: object, other: object) -> bool:
    if not (isinstance(ref, Ref) and isinstance(other, Ref)):
        return False
    return ref.key is None and ref.url == other.url and ref.raw != other.raw
