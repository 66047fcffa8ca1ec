"""Gives each ref that a run meets an entry, with what the draft and the snapshot have for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple, cast

from ladon.engine.encoded_refs import EncodedRefs
from ladon.engine.nodes import Branch, Counts, Entry, Failure, Leaf
from ladon.engine.stages import Stages
from ladon.jobs import naming
from ladon.jobs.batches import Batches
from ladon.jobs.failures import StoredFailure
from ladon.jobs.links import link_text
from ladon.jobs.lookup import Found, Lookup, Names
from ladon.jobs.naming import ChildNames
from ladon.jobs.nodes import SETTLED, SOURCE, Node, NodeTable, State
from ladon.jobs.reuse import Reuse

_CHUNK = 2000


@dataclass(slots=True, kw_only=True)
class OpenNode(Entry):
    """A node whose call has not ended in this run. Its first fields are those of ``Node``."""

    id: int
    parent: int
    head: int
    name: bytes
    ref_hash: bytes
    level: int | None = None
    scope: bytes | None = None
    is_versioned: bool = False
    earlier: Node | None = None
    """As an earlier run of this draft left it."""
    old: Node | None = None
    """As the snapshot has it."""
    page: Node | None = None
    """The stored leaf that stands for a branch's own records."""

    def ended(
        self, state: int, origin: int, made_by: int | None = None, validator: str | None = None
    ) -> Node:
        return Node(
            self.id,
            self.parent,
            self.head,
            self.name,
            self.ref_hash,
            state,
            origin,
            made_by,
            self.is_versioned,
            validator,
            self.level,
            self.scope,
        )

    @property
    def was_expanded(self) -> bool:
        """By an earlier run of this draft."""
        earlier = self.earlier
        return earlier is not None and earlier.state in (State.DONE, State.NEEDS_EXPANSION)


class DueLeaf(NamedTuple):
    """A leaf that needs a call, or at least its turn."""

    number: int
    """Within its root."""
    position: int
    """Among its branch's refs."""
    earlier: Node | None = None
    old: Node | None = None


class _FollowedName:
    """The ``Names`` of a single followed ref."""

    def __init__(self, level: int, ref: object) -> None:
        self._name = naming.followed_name(level, ref)
        self._hash = naming.hashed(naming.whole_crawl(level), link_text(ref)[0])

    def ref_hash(self, position: int) -> bytes:
        return self._hash

    def name(self, position: int) -> bytes:
        return self._name

    def is_unique(self, position: int) -> bool:
        return True


class Entries:
    def __init__(
        self, batches: Batches, lookup: Lookup, reuse: Reuse, stages: Stages, last_id: int
    ) -> None:
        self._batches = batches
        self._lookup = lookup
        self._reuse = reuse
        self._stages = stages
        self._last_id = last_id

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def earlier(self, node: int) -> Node | None:
        return self._get(self._lookup.earlier, node)

    def old(self, node: int) -> Node | None:
        return self._get(self._lookup.snapshot, node)

    def _get(self, table: NodeTable | None, node: int) -> Node | None:
        if table is None:
            return None
        with self._batches.reading():
            return table.get(node)

    def child_names(self, parent: OpenNode, refs: Sequence[object]) -> ChildNames:
        assert parent.level is not None and parent.scope is not None
        level = parent.level + 1
        return ChildNames(
            cast(EncodedRefs, refs),
            parent.scope,
            level,
            are_leaves=level == len(self._stages.expanders),
            unique=self._stages.unique,
        )

    def _find(self, names: Names, positions: Sequence[int], parent: OpenNode) -> Found:
        if self._lookup.is_empty:
            return Found({}, {}, {})
        with self._batches.reading():
            return self._lookup.find(names, positions, parent.id, parent.head)

    def _entry(
        self, parent: OpenNode, names: Names, position: int, earlier: Node | None, old: Node | None
    ) -> OpenNode:
        """A known node keeps its id and its name."""
        known = earlier or old
        if earlier is not None and earlier.state == State.PENDING:
            old = self.old(earlier.id)
        return OpenNode(
            id=known.id if known else self.new_id(),
            parent=parent.id,
            head=parent.head,
            name=known.name if known and known.name else names.name(position),
            ref_hash=names.ref_hash(position),
            earlier=earlier,
            old=old,
        )

    # Branches

    def source(self) -> OpenNode:
        return OpenNode(
            id=SOURCE,
            parent=SOURCE,
            head=SOURCE,
            name=b"",
            ref_hash=b"",
            level=-1,
            scope=b"",
            earlier=self.earlier(SOURCE),
        )

    def branches(
        self, parent: OpenNode, refs: Sequence[object], positions: Sequence[int]
    ) -> Iterator[OpenNode]:
        assert parent.level is not None and parent.scope is not None
        names = self.child_names(parent, refs)
        for start in range(0, len(positions), _CHUNK):
            chunk = positions[start : start + _CHUNK]
            found = self._find(names, chunk, parent)
            for at in chunk:
                entry = self._entry(parent, names, at, found.earlier.get(at), found.old.get(at))
                entry.head = entry.id
                scope = naming.hashed(parent.scope, entry.name)
                yield self._as_branch(entry, parent.level + 1, scope, refs[at])

    def followed(self, parent: OpenNode, ref: object) -> OpenNode:
        assert parent.level is not None and parent.scope is not None
        names = _FollowedName(parent.level, ref)
        found = self._find(names, [0], parent)
        entry = self._entry(parent, names, 0, found.earlier.get(0), found.old.get(0))
        return self._as_branch(entry, parent.level, parent.scope, ref)

    def _as_branch(self, entry: OpenNode, level: int, scope: bytes, ref: object) -> OpenNode:
        """A known page keeps its scope, whichever listing is the first to follow it today."""
        known = entry.earlier or entry.old
        entry.level = level
        entry.scope = known.scope if known and known.scope else scope
        entry.is_versioned = self._reuse.version_is_proof(ref)
        if entry.earlier is not None:
            entry.page = _if_settled(self.earlier(-entry.id))
            if entry.was_expanded:
                entry.head = entry.earlier.head
        old = entry.old
        if old is None or entry.page is not None:
            return entry
        if self._reuse.keeps_known_pages:
            entry.page = _if_settled(self.old(-entry.id))
        elif self._stages.expanders[level].concurrent and self._is_whole(old, entry.ref_hash):
            entry.stands = bool(old.is_versioned)
            entry.validator = self._reuse.validator(old)
        return entry

    def _is_whole(self, old: Node, ref_hash: bytes) -> bool:
        """Whether the snapshot has all that the branch's call would give for the same answer."""
        if not self._reuse.is_same_call(old, ref_hash) or old.expansion is None:
            return False
        if not old.has_rows:
            return True
        page = self.old(-old.id)
        return page is not None and self._reuse.is_same_call(page, ref_hash)

    # Leaves

    def page(self, branch: OpenNode) -> OpenNode:
        """The leaf that stands for a branch's own records."""
        return OpenNode(
            id=-branch.id,
            parent=branch.id,
            head=branch.head,
            name=naming.hashed(branch.name, b"rows"),
            ref_hash=branch.ref_hash,
            earlier=self.earlier(-branch.id) if branch.earlier else None,
            old=self.old(-branch.id) if branch.earlier or branch.old else None,
        )

    def settle_known(
        self,
        branch: Branch,
        positions: Sequence[int],
        first: int,
        counts: Counts,
        failures: list[Failure] | None,
    ) -> Iterable[DueLeaf]:
        """Count the leaves that need no call, list their failures, and return the others."""
        parent = cast(OpenNode, branch.entry)
        names = self.child_names(parent, branch.leaves)
        due: list[DueLeaf] = []
        for start in range(0, len(positions), _CHUNK):
            if not self._lookup.may_know_leaves:
                return chain(due, map(DueLeaf, count(first + start), positions[start:]))
            chunk = positions[start : start + _CHUNK]
            found = self._find(names, chunk, parent)
            nodes = found.earlier | self._reuse_standing(parent, found)
            for number, at in enumerate(chunk, first + start):
                node = nodes.get(at)
                if node is None or node.state == State.PENDING:
                    due.append(DueLeaf(number, at, node, found.old.get(at)))
                elif node.state == State.DONE:
                    counts.saved += 1
                elif node.state == State.DROPPED:
                    counts.dropped += 1
                else:
                    counts.failed += 1
                    counts.unconsumed += 1  # failures of other stages are pending again
                    if failures is not None:
                        error = StoredFailure.loads(node.failure).error()
                        failures.append(Failure(branch.leaves[at], "consume", error, number))
        return due

    def _reuse_standing(self, parent: OpenNode, found: Found) -> dict[int, Node]:
        """Add the leaves to the draft whose old records stand without a request."""
        if self._stages.record_key:  # each waits for its turn, as the first with a key is kept
            return {}
        reused = {}
        for at, old in found.old.items():
            node = self._reuse.standing(old, found.hashes[at], parent.id, parent.head)
            if node is not None:
                reused[at] = node
        with self._batches.lock:
            self._batches.batch.results += [(node, ()) for node in reused.values()]
        return reused

    def leaves(self, branch: Branch, due: Iterable[DueLeaf]) -> Iterator[Leaf]:
        """Each ref is decoded only when its leaf is about to run."""
        parent = cast(OpenNode, branch.entry)
        names = self.child_names(parent, branch.leaves)
        return (self._leaf(branch, parent, names, leaf) for leaf in due)

    def _leaf(self, branch: Branch, parent: OpenNode, names: ChildNames, due: DueLeaf) -> Leaf:
        ref = names.refs[due.position]
        entry = self._entry(parent, names, due.position, due.earlier, due.old)
        entry.is_versioned = self._reuse.version_is_proof(ref)
        old = entry.old
        if old is not None:
            standing = self._reuse.standing(old, entry.ref_hash, parent.id, parent.head)
            entry.stands = standing is not None
            if self._reuse.is_same_call(old, entry.ref_hash):
                entry.validator = self._reuse.validator(old)
        return Leaf(ref, branch, due.number, entry)


def _if_settled(node: Node | None) -> Node | None:
    return node if node is not None and node.state in SETTLED else None
