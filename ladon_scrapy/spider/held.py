"""The items that went into one spider middleware and have not come out.

It has either filtered such an item out or is holding it back, and only time tells which. An item
is known again only as the very same object. Until then its leaf is pending, so a kill costs a
second fetch and no record. docs/reference/scrapy.md states the rule for users.
"""

from collections import OrderedDict
from collections.abc import Iterable

from ladon_scrapy.spider.open_leaf import Element

MOST_WAITING = 10_000
"""How many items may wait for one middleware. Each takes memory, and so does its leaf."""


class HeldItems:
    def __init__(self) -> None:
        # Items are unhashable. Each is kept alive here, so its identity is not used again.
        self._by_identity: dict[int, list[Element]] = {}
        self._waiting: OrderedDict[Element, None] = OrderedDict()
        self._has_forgotten = False

    @property
    def may_hold_items(self) -> bool:
        """Whether an earlier pass left an item inside, of which a new item may be a copy."""
        return bool(self._waiting) or self._has_forgotten

    def __contains__(self, element: Element) -> bool:
        return element in self._by_identity.get(id(element.value), ())

    def add(self, element: Element) -> None:
        """The middleware has read this."""
        self._by_identity.setdefault(id(element.value), []).append(element)

    def find(self, item: object) -> Element | None:
        same = self._by_identity.get(id(item))
        return same[0] if same else None

    def remove(self, element: Element) -> None:
        same = self._by_identity[id(element.value)]
        same.remove(element)
        if not same:
            del self._by_identity[id(element.value)]
        self._waiting.pop(element, None)

    def wait_for(self, elements: Iterable[Element]) -> None:
        """Their pass has ended without them."""
        self._waiting.update(dict.fromkeys(elements))

    async def forget_oldest(self) -> None:
        """Keep to the limit. The leaf of a forgotten item is counted without it, provisionally."""
        while len(self._waiting) > MOST_WAITING:
            element = next(iter(self._waiting))
            self.remove(element)
            self._has_forgotten = True
            if element.owner is not None:
                element.owner.is_provisional = True
                await element.owner.finish(1)

    def take_all(self) -> list[Element]:
        elements = list(self._waiting)
        for element in elements:
            self.remove(element)
        return elements
