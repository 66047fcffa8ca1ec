"""One spider middleware's part in a pass, and the rule for what its output was made of.

- An item that comes out as the object that went in is that item, however late it comes.
- A new item or request takes the place of the one that was read last. After the end of the input,
  it takes that of the oldest one which has not come out.
- If that place is taken, a new item is one more of the same leaf.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Self

from scrapy import Request
from scrapy.http import Response

from ladon_scrapy.spider.held import HeldItems
from ladon_scrapy.spider.open_leaf import Element


class _PassComplete(BaseException):
    """Not an ``Exception``, so that no middleware takes it for the spider's."""


class Step:
    """It is also the middleware's input, so that it knows what has been read."""

    def __init__(
        self, held: HeldItems, elements: Sequence[Element], error: Exception | None, is_first: bool
    ) -> None:
        """``error`` is raised in the middleware after the elements."""
        self.output: list[Element] = []
        self.has_released = False
        """Whether the output may have items that went in during another pass."""
        self._held = held
        self._input = elements
        self._error = error
        self._is_first = is_first
        self._read = 0
        self._open: dict[Element, None] = {}  # those that were read, and have not come out
        self._has_ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        if self._read < len(self._input):
            element = self._input[self._read]
            self._read += 1
            self._open[element] = None
            if not isinstance(element.value, Request):
                self._held.add(element)
            return element.value
        self._has_ended = True
        if self._error is not None:
            raise self._error
        if self._is_first or self._open:
            raise StopAsyncIteration
        # With all of its input out, a middleware has only its once-per-response work left.
        raise _PassComplete

    async def run(
        self, hook: Callable[..., AsyncIterator[object]], response: Response | None, is_start: bool
    ) -> Exception | None:
        """Returns the exception that ended the middleware's output."""
        try:
            async for value in hook(self) if is_start else hook(response=response, result=self):
                element = None if value is None else self._element_of(value)
                if element is not None:
                    self.output.append(element)
        except _PassComplete:
            pass
        except Exception as error:
            return error
        return None

    @property
    def has_remains(self) -> bool:
        """Whether some of its input has not come out."""
        return bool(self._open) or self._read < len(self._input)

    def unread(self) -> Sequence[Element]:
        return self._input[self._read :]

    def left_inside(self) -> list[Element]:
        """The items that it read, and that have not come out."""
        return [element for element in self._open if element in self._held]

    def _element_of(self, value: object) -> Element | None:
        """``None`` for what a middleware adds once for each response, and has added before."""
        latest = self._input[self._read - 1] if self._read else None
        if latest is not None and latest.value is value and self._is_open(latest):
            return self._close(latest)
        is_request = isinstance(value, Request)
        if not is_request:
            same = self._held.find(value)
            if same is not None:
                self.has_released = True
                return self._close(same)
        if latest is None:
            return self._added(value)
        owner = None if is_request else latest.owner
        if owner is not None and self._held.may_hold_items:
            # This may be a copy of an older item, with the leaf's own now held in its place.
            owner.is_provisional = True
        for source in self._open if self._has_ended else (latest,):
            if self._is_open(source) and isinstance(source.value, Request) == is_request:
                self._close(source)
                return Element(value, source.owner, source.record)
        if owner is not None:
            owner.missing += 1
            return Element(value, owner)
        return self._added(value) if self._has_ended else Element(value)

    def _added(self, value: object) -> Element | None:
        """Something that was yielded before or after all of the input."""
        may_be_held = self._held.may_hold_items and not isinstance(value, Request)
        return Element(value) if self._is_first or may_be_held else None

    def _is_open(self, element: Element) -> bool:
        if element not in self._open:
            return False
        # Another pass may have brought an item out while this one waited.
        return isinstance(element.value, Request) or element in self._held

    def _close(self, element: Element) -> Element:
        self._open.pop(element, None)
        if not isinstance(element.value, Request):
            self._held.remove(element)
        return element
