"""Finds what the draft's earlier runs and the snapshot have for the refs that a run meets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ladon.jobs.nodes import Node, NodeTable
from ladon.jobs.state import Crawl


class Names(Protocol):
    def ref_hash(self, position: int) -> bytes: ...

    def name(self, position: int) -> bytes: ...

    def is_unique(self, position: int) -> bool: ...


class Found(NamedTuple):
    """By the position of each ref."""

    hashes: dict[int, bytes]
    earlier: dict[int, Node]
    old: dict[int, Node]
    """Only for the refs that have no earlier node."""


class Lookup:
    """Gives each stored node to one ref at most, so that equal refs stay separate nodes."""

    def __init__(
        self, earlier: NodeTable | None, snapshot: NodeTable | None, last_id: int, draft: Crawl
    ) -> None:
        self.earlier = earlier
        """The draft as this run found it."""
        self.snapshot = snapshot
        self._taken = bytearray(last_id + 1)
        self._draft = draft
        self._earlier_leaves = earlier.count_leaves_listed() if earlier else 0

    @property
    def is_empty(self) -> bool:
        return self.earlier is None and self.snapshot is None

    @property
    def may_know_leaves(self) -> bool:
        """A resumed first crawl knows none once it has met all that it had saved."""
        return self.snapshot is not None or self._earlier_leaves > 0

    def find(self, names: Names, positions: Sequence[int], parent: int, head: int) -> Found:
        hashes = {position: names.ref_hash(position) for position in positions}
        earlier: dict[int, Node] = {}
        old: dict[int, Node] = {}
        if self.earlier is not None:
            earlier = self._claim(self.earlier, names, hashes, parent, head)
            self._earlier_leaves -= sum(node.level is None for node in earlier.values())
        if self.snapshot is not None and len(earlier) < len(hashes):
            rest = {at: value for at, value in hashes.items() if at not in earlier}
            old = self._claim(self.snapshot, names, rest, parent, head)
        return Found(hashes, earlier, old)

    def _claim(
        self, table: NodeTable, names: Names, hashes: dict[int, bytes], parent: int, head: int
    ) -> dict[int, Node]:
        found = self._claim_equal(table, hashes, parent)
        if len(found) < len(hashes):
            rest = [position for position in hashes if position not in found]
            found |= self._claim_named(table, names, rest, parent, head)
        return found

    def _claim_equal(
        self, table: NodeTable, hashes: dict[int, bytes], parent: int
    ) -> dict[int, Node]:
        taken = self._taken
        nodes = table.find("ref_hash", list(set(hashes.values())), self._besides(table))
        nodes.sort(key=lambda node: (node.parent == parent, -node.id))  # the best one last
        free: dict[bytes | None, list[Node]] = defaultdict(list)
        for node in nodes:
            if not taken[node.id]:
                free[node.ref_hash].append(node)
        found = {}
        for position, ref_hash in hashes.items():
            candidates = free.get(ref_hash)
            if candidates:
                node = found[position] = candidates.pop()
                taken[node.id] = True
        return found

    def _claim_named(
        self, table: NodeTable, names: Names, positions: list[int], parent: int, head: int
    ) -> dict[int, Node]:
        """A ref whose ``raw`` or version has changed is still its parent's child of that name.

        On another page of the listing it might be another leaf with the same URL, which does no
        harm in an update, where it is read again in any case. An incremental listing may have
        another address each day, so there the name counts under any parent.
        """
        is_old = table is self.snapshot
        anywhere: dict[bytes, int] = {}
        nearby: dict[bytes, int] = {}
        for position in positions:
            is_free = names.is_unique(position) or (is_old and self._draft.is_incremental)
            (anywhere if is_free else nearby)[names.name(position)] = position
        listing = head if is_old and self._draft.is_update else None
        besides = self._besides(table)
        nodes = table.find("name", list(anywhere), besides)
        nodes += table.find("name", list(nearby), besides, parent=parent, head=listing)
        nodes.sort(key=lambda node: (node.parent != parent, node.id))
        found: dict[int, Node] = {}
        wanted = anywhere | nearby
        for node in nodes:
            assert node.name is not None
            if wanted[node.name] not in found and not self._taken[node.id]:
                found[wanted[node.name]] = node
                self._taken[node.id] = True
        return found

    def _besides(self, table: NodeTable) -> NodeTable | None:
        return self.earlier if table is self.snapshot else None
