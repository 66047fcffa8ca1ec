"""One pass of a stage call's output through the spider middlewares.

Scrapy makes one pass for each response, while its callback runs. A child's first request is made
long after that, so a response here has a first pass, and a further one for each later output. The
middlewares run one after another, which shows what each of them makes of each record.
"""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.utils.asyncgen import as_async_generator

from ladon.engine.listener import Undelivered
from ladon_scrapy.compat.spider_middlewares import Hooks, spider_hooks
from ladon_scrapy.downloader.pending import CALL
from ladon_scrapy.spider.held import HeldItems
from ladon_scrapy.spider.open_leaf import Element, OpenLeaf
from ladon_scrapy.spider.steps import Step


class BypassMiddleware:
    """The spider middleware nearest the engine. It skips Scrapy's own pass for our responses."""

    def __init__(self, callback: object) -> None:
        self._ours = (None, callback)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        assert crawler.spider is not None
        return cls(crawler.spider.parse)

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        request = None if response is None else response.request
        if request is None or CALL not in request.meta or request.callback not in self._ours:
            async for element in result:  # the others are generators, which run only when read
                yield element


class Layer:
    """One middleware, and the items that are inside it."""

    def __init__(self, hooks: Hooks) -> None:
        cls = type(hooks.middleware)
        self.hooks = hooks
        self.held = HeldItems()
        self.is_stock = cls.__module__.startswith("scrapy.spidermiddlewares.")
        method = getattr(cls, "process_spider_output_async", None)
        self.never_holds = method is BaseSpiderMiddleware.process_spider_output_async
        """Scrapy defines ``None`` from ``get_processed_item`` to remove the item."""


def layers_of(crawler: Crawler) -> list[Layer]:
    """From the spider's side to the engine's."""
    hooks = spider_hooks(crawler)
    return [Layer(each) for each in hooks if not isinstance(each.middleware, BypassMiddleware)]


class _Recovery(NamedTuple):
    """What ``process_spider_exception`` returned, and the place of the middleware to get it."""

    output: Iterable[object] | AsyncIterator[object]
    place: int


class Pass:
    """It carries the items of one leaf at most, its ``owner``, so an exception fails no other."""

    def __init__(
        self,
        layers: Sequence[Layer],
        response: Response | None,
        *,
        is_first: bool = False,
        is_start: bool = False,
        owner: OpenLeaf | None = None,
    ) -> None:
        """Only a response's first pass has what a middleware adds once for each response."""
        self.requests: list[Request] = []
        self.extras: list[object] = []
        """The items that middlewares added, and that were made of no record."""
        self._layers = layers
        self._response = response
        self._is_first = is_first
        self._is_start = is_start
        self._owner = owner
        self._items: list[Element] = []
        self._gone = 0  # how many of the owner's items will never come out
        # Other leaves' items that a middleware let go, by leaf and by the place to go on from.
        self._released: dict[tuple[OpenLeaf, int], list[Element]] = {}

    async def run(
        self, elements: Sequence[Element], error: Exception | None = None, first_place: int = 0
    ) -> Exception | None:
        """``error`` is raised after the elements. Returns the exception that nothing handled."""
        error = await self._through_layers(elements, error, first_place)
        for (owner, place), released in self._released.items():
            other = Pass(self._layers, self._response, is_start=self._is_start, owner=owner)
            await other.run(released, None, place)
            self.requests += other.requests
            self.extras += other.extras
        if self._owner is not None:
            await self._report_to(self._owner, error)
        return error

    async def _report_to(self, owner: OpenLeaf, error: Exception | None) -> None:
        if error is not None:
            await owner.fail(Undelivered("middleware", error))
            return
        if self._gone:
            await owner.finish(self._gone)
        if self._items:
            await owner.receive(self._items, self._response)

    async def _through_layers(
        self, elements: Sequence[Element], error: Exception | None, first_place: int
    ) -> Exception | None:
        recoveries: list[_Recovery] = []
        if error is not None and (recovery := self._recover(error, first_place)):
            recoveries.append(recovery)
            error = None
        # The stock middlewares look only at requests, once the response has its depth.
        has_depth = self._response is None or "depth" in self._response.meta
        for place in range(first_place, len(self._layers)):
            if not (elements or error or self._is_first):
                break
            layer = self._layers[place]
            hook = layer.hooks.start if self._is_start else layer.hooks.output
            if hook is None or (layer.is_stock and has_depth and not _has_request(elements)):
                continue
            step = Step(layer.held, elements, error, self._is_first)
            given = error
            error = await step.run(hook, self._response, self._is_start)
            is_new = error is not None and error is not given
            if is_new and (recovery := self._recover(error, place + 1)):
                recoveries.append(recovery)
                error = None
            if step.has_remains:
                await self._account_for_remains(layer, step)
            elements = step.output
            if step.has_released:
                elements = self._without_released(elements, place + 1)
        self._collect(elements)
        for recovery in recoveries:
            error = await self._run_recovery(recovery) or error
        return error

    async def _account_for_remains(self, layer: Layer, step: Step) -> None:
        """What the middleware did not read is gone. What it read may yet come out."""
        gone, inside = list(step.unread()), step.left_inside()
        if layer.never_holds:
            for element in inside:
                layer.held.remove(element)
            gone += inside
        else:
            layer.held.wait_for(inside)
            await layer.held.forget_oldest()
        self._gone += sum(element.owner is not None for element in gone)

    def _without_released(self, output: Sequence[Element], next_place: int) -> list[Element]:
        own = []
        for element in output:
            if element.owner is None or element.owner is self._owner:
                own.append(element)
            else:
                self._released.setdefault((element.owner, next_place), []).append(element)
        return own

    def _collect(self, elements: Sequence[Element]) -> None:
        for element in elements:
            if element.owner is not None:
                self._items.append(element)
            elif isinstance(element.value, Request):
                self.requests.append(element.value)
            else:
                self.extras.append(element.value)

    def _recover(self, error: Exception | None, first_place: int) -> _Recovery | None:
        """The output of the first middleware from this place on that handles an exception."""
        if self._is_start:
            return None
        for place in range(first_place, len(self._layers)):
            handle = self._layers[place].hooks.exception
            if handle is None:
                continue
            try:
                output = handle(response=self._response, exception=error)
            except Exception as another:
                output = _raising(another)
            if isinstance(output, Iterable | AsyncIterator):
                return _Recovery(output, place + 1)
        return None

    async def _run_recovery(self, recovery: _Recovery) -> Exception | None:
        elements, error = [], None
        try:
            async for value in as_async_generator(recovery.output):
                elements.append(Element(value))
        except Exception as another:
            error = another
        self._is_first = True
        return await self._through_layers(elements, error, recovery.place)


def _raising(error: Exception) -> Iterator[object]:
    yield from ()
    raise error


def _has_request(elements: Sequence[Element]) -> bool:
    for element in elements:  # noqa: SIM110 (any() takes twice as long)
        if isinstance(element.value, Request):
            return True
    return False
