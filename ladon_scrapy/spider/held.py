"""Records that went into a spider middleware and have not come out.

The middleware has either filtered such a record out or is holding it back, and only time tells
which. Until then the leaf is pending, so a kill costs a second fetch and no record.
"""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from itemadapter import ItemAdapter

from ladon.engine.executor import StageCall
from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf


@dataclass(slots=True, eq=False)
class OpenLeaf:
    """The records of one stage call, from the middlewares until the leaf is counted."""

    call: StageCall | None = None
    leaf: Leaf | None = None
    """Both are set when the traversal asks for the delivery."""
    missing: int = 0
    """How many of its items are inside the middlewares or the pipelines."""
    ready: list["Traced"] = field(default_factory=list)
    """The items that came out before that."""
    exported: list[object] = field(default_factory=list)
    error: Undelivered | None = None
    is_waiting: bool = False
    """Whether the traversal has moved on, and left the leaf to be settled later."""


@dataclass(slots=True, eq=False)
class Traced:
    """A request or an item among the middlewares, and where it came from."""

    value: Any
    owner: OpenLeaf | None = None
    record: object = None
    """The record that it stands for. Of several items made of one record, the first has it."""
    is_inside: bool = False
    """Whether a middleware has read it and yielded nothing for it."""
    error: Undelivered | None = None
    """Its leaf's failure if it never comes out, since an exception ended its pass."""


class HeldItems:
    """What one middleware has read and not yielded, oldest first."""

    def __init__(self) -> None:
        self._by_id: dict[int, list[Traced]] = {}
        self._unchecked: deque[Traced] = deque()

    def add(self, traced: Traced) -> None:
        traced.is_inside = True
        self._by_id.setdefault(id(traced.value), []).append(traced)

    def remove(self, traced: Traced) -> Traced:
        traced.is_inside = False
        same = self._by_id[id(traced.value)]
        same.remove(traced)
        if not same:
            del self._by_id[id(traced.value)]
        return traced

    def stay(self, items: list[Traced]) -> None:
        """Their pass has ended without them."""
        self._unchecked += items

    def find(self, item: object) -> Traced | None:
        same = self._by_id.get(id(item))
        return same[0] if same else None

    def find_original(self, copy: object) -> Traced | None:
        """The oldest item, if ``copy`` has all of its fields. Copies are expected in order."""
        waiting = self._unchecked
        while waiting and not waiting[0].is_inside:
            waiting.popleft()
        with suppress(Exception):  # NumPy's arrays, for one, refuse to be compared
            if waiting and ItemAdapter(waiting[0].value).items() <= ItemAdapter(copy).items():
                return waiting[0]
        return None

    def filtered_out(self, most: int) -> Iterator[Traced]:
        """To bound memory: the oldest beyond ``most``, unless something else refers to them."""
        while len(self._unchecked) > most:
            if (oldest := self._unchecked.popleft()).is_inside:
                ours = 2 + (oldest.record is oldest.value)  # with the argument of getrefcount
                if sys.getrefcount(oldest.value) <= ours:
                    yield self.remove(oldest)

    def all(self) -> list[Traced]:
        return [traced for same in self._by_id.values() for traced in same]
