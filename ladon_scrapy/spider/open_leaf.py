"""A leaf whose records are among the spider middlewares, which may give them back late or never."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scrapy.http import Response

from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon.networking.tracker import ResponseTracker
from ladon_scrapy.spider.delivery import Delivery, ItemPath

Settle = Callable[[Leaf, ResponseTracker, Sequence[object] | Undelivered], None]
"""``Traversal.settle``."""


@dataclass(slots=True, eq=False)
class Element:
    """A request or an item among the middlewares, and where it came from."""

    value: object
    owner: OpenLeaf | None = None
    record: object = None
    """The record that it stands for. Of several items made of one record, the first has it."""


class Destination(NamedTuple):
    """Where a leaf's items go, and how the leaf is then counted."""

    leaf: Leaf
    log: ResponseTracker
    path: ItemPath
    settle: Settle


class OpenLeaf:
    """The items of one attempt, from its records' entry into the middlewares until it is counted.

    They go through the pipelines as they come out, and are written together once none is missing.
    """

    def __init__(self) -> None:
        self.missing = 0
        """How many of its items are inside the middlewares or the pipelines."""
        self.error: Undelivered | None = None
        self.is_provisional = False
        """Whether a middleware may hold one of its records although none is missing."""
        self.passed: list[object] = []
        """Its items that have passed the pipelines."""
        self._early: list[Element] = []  # those that left the middlewares before delivery began
        self._destination: Destination | None = None
        self._is_settled = False

    async def deliver(
        self, destination: Destination, extras: Sequence[object], response: Response | None
    ) -> None:
        """Send on what has come out. The leaf is settled now, or when the rest has."""
        self._destination = destination
        self.missing += len(extras)
        elements = [*self._early, *map(Element, extras)]
        self._early = []
        await self.receive(elements, response)

    async def receive(self, elements: Sequence[Element], response: Response | None) -> None:
        """These have left the middlewares."""
        destination = self._destination
        if destination is None:
            self._early += elements
            return
        if self._is_settled:
            return
        is_whole = len(elements) == self.missing and not self.passed
        items: Sequence[object] = ()
        if self.error is None:
            batch = [Delivery(each.value, each.record, destination.leaf) for each in elements]
            try:
                items = await destination.path.send(batch, response, write=is_whole)
            except Undelivered as error:
                self.error = error
        if is_whole:
            self._settle(destination, self.error or items)
        else:
            await self.finish(len(elements), items)

    @property
    def leaf(self) -> Leaf | None:
        """``None`` until delivery begins."""
        return None if self._destination is None else self._destination.leaf

    async def finish(self, count: int, items: Sequence[object] = ()) -> None:
        """``count`` of its items are no longer missing, and these of them passed the pipelines."""
        self.missing -= count
        self.passed += items
        destination = self._destination
        if destination is None or self._is_settled or (self.missing and self.error is None):
            return
        self._is_settled = True
        if self.error is None:
            try:
                self.passed = list(await destination.path.writer.write(self.passed))
            except Exception as error:
                self.error = Undelivered("export", error)
        self._settle(destination, self.error or self.passed)

    async def fail(self, error: Undelivered) -> None:
        self.error = self.error or error
        await self.finish(0)

    def _settle(self, destination: Destination, outcome: Sequence[object] | Undelivered) -> None:
        self._is_settled = True
        destination.log.is_provisional = self.is_provisional
        destination.settle(destination.leaf, destination.log, outcome)
