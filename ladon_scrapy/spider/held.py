"""Leaves whose records went into the spider middlewares and have not all come out.

A middleware has either filtered such a record out or is holding it back, and only time tells
which. Until then the leaf is pending, so a kill costs a second fetch and no record.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from ladon.engine.executor import StageCall
from ladon.engine.nodes import Leaf

MOST_HELD = 10_000
"""Beyond this many records, the oldest are taken to have been filtered out."""


@dataclass(slots=True, eq=False)
class OpenLeaf:
    leaf: Leaf
    call: StageCall
    missing: int
    """How many of its records are inside the middlewares or the pipelines."""
    items: list[object] = field(default_factory=list)
    is_settled: bool = False


@dataclass(slots=True)
class Held:
    item: object
    record: object
    owner: OpenLeaf


class HeldRecords(dict[int, Held]):
    """By the identity of their items, oldest first."""

    def claim(self, item: object) -> Held | None:
        """The record that an item is, or is a copy of. Copies are expected oldest first."""
        if id(item) in self:
            return self.pop(id(item))
        for key, oldest in self.items():
            with suppress(Exception):  # NumPy's arrays, for one, refuse to be compared
                return self.pop(key) if oldest.item == item else None
            break
        return None

    def surplus(self, most: int) -> list[Held]:
        return [self.pop(next(iter(self))) for _ in range(len(self) - most)]
