"""One pass of a stage call's output through the spider middlewares.

Scrapy makes one pass for each response, while its callback runs. A child's first request is made
long after that, so a response here has a first pass, and a further one for each later output. The
middlewares run one after another, which shows what each of them makes of each record.
"""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator

from ladon.engine.listener import Undelivered
from ladon_scrapy.compat.spider_middlewares import Hooks, spider_hooks
from ladon_scrapy.downloader.pending import CALL
from ladon_scrapy.spider.held import HeldItems, Traced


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
        self.start, self.output, self.exception = hooks.start, hooks.output, hooks.exception
        self.held = HeldItems()
        self.is_stock = type(hooks.middleware).__module__.startswith("scrapy.spidermiddlewares.")


def layers_of(crawler: Crawler) -> list[Layer]:
    hooks = spider_hooks(crawler)
    return [Layer(h) for h in hooks if not isinstance(h.middleware, BypassMiddleware)]


@dataclass(slots=True)
class Pass:
    layers: list[Layer]
    response: Response | None
    is_first: bool
    """In a further pass, what a middleware adds once for each response is left out."""
    is_start: bool = False
    output: list[Traced] = field(default_factory=list)
    lost: list[Traced] = field(default_factory=list)
    """What a middleware did not read, and so will never yield."""

    async def run(
        self, elements: list[Traced], error: Exception | None = None, first: int = 0
    ) -> Exception | None:
        """``error`` is raised after the elements. Returns the exception that nothing handled."""
        response, recovered = self.response, []
        if error is not None and (recovery := self._recover(error, first)):
            recovered, error = [recovery], None
        # The stock middlewares look only at requests, once the response has its depth.
        skips_stock = response is None or "depth" in response.meta
        for place, layer in enumerate(self.layers[first:], first):
            if (layer.start if self.is_start else layer.output) is None:
                continue
            if not (elements or error or self.is_first):
                break
            if layer.is_stock and skips_stock and not _has_request(elements):
                continue
            step = _Step(layer.held, elements, error, self.is_first)
            seen, error = error, await step.run(layer, self)
            if error not in (None, seen) and (recovery := self._recover(error, place + 1)):
                recovered.append(recovery)
                error = None
            if (unanswered := step.unanswered()) or step.read < len(elements):
                unread = elements[step.read :]
                for traced in (*unanswered, *unread):
                    traced.error = None if error is None else Undelivered("middleware", error)
                layer.held.stay(unanswered)
                self.lost += unread
            elements = step.output
        self.output += elements
        for result, place in recovered:
            self.is_first, elements, raised = True, [], None
            try:
                async for value in as_async_generator(result):
                    elements.append(Traced(value))
            except Exception as another:
                raised = another
            error = await self.run(elements, raised, place) or error
        return error

    def _recover(self, error: Exception | None, first: int) -> tuple[Any, int] | None:
        """The output of the middleware that handles an exception, and the next one's place."""
        for place, layer in enumerate(() if self.is_start else self.layers[first:], first):
            if layer.exception is not None:
                try:
                    result = layer.exception(response=self.response, exception=error)
                except Exception as another:
                    result = _raising(another)
                if isinstance(result, Iterable | AsyncIterator):
                    return result, place + 1
        return None


def _raising(error: Exception) -> Iterator[Any]:
    yield from ()
    raise error


def _has_request(elements: list[Traced]) -> bool:
    return any(isinstance(traced.value, Request) for traced in elements)


class _PassComplete(BaseException):
    """Not an ``Exception``, so that no middleware takes it for the spider's."""


class _Step:
    """One middleware's part in a pass. It is that middleware's input, too."""

    __slots__ = ("_ended", "_error", "_held", "_input", "_is_first", "_open", "output", "read")

    def __init__(
        self, held: HeldItems, elements: list[Traced], error: Exception | None, is_first: bool
    ) -> None:
        self._held, self._input, self._error, self._is_first = held, elements, error, is_first
        self._open: dict[Traced, None] = {}  # read in this step, and nothing yielded for it
        self._ended = False
        self.read = 0
        self.output: list[Traced] = []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self.read < len(self._input):
            traced = self._input[self.read]
            self.read += 1
            self._open[traced] = None
            if not isinstance(traced.value, Request):
                self._held.add(traced)
            return traced.value
        self._ended = True
        if self._error is not None:
            raise self._error
        # With all of its input out, a middleware has only its once-per-response work left.
        raise StopAsyncIteration if self._is_first or self._open else _PassComplete

    async def run(self, layer: Layer, current: Pass) -> Exception | None:
        hook: Any = layer.start if current.is_start else layer.output
        try:
            results = (
                hook(self) if current.is_start else hook(response=current.response, result=self)
            )
            async for value in results:
                if value is not None and (traced := self._trace(value)) is not None:
                    self.output.append(traced)
        except _PassComplete:
            pass
        except Exception as error:
            return error
        return None

    def unanswered(self) -> list[Traced]:
        return [traced for traced in self._open if traced.is_inside]

    def _trace(self, value: object) -> Traced | None:
        """Where a value that the middleware yields came from. ``None`` leaves it out."""
        latest = self._input[self.read - 1] if self.read else None
        if latest is not None and latest.value is value and self._is_open(latest):
            return self._answer(latest, value)
        is_request = isinstance(value, Request)
        if not is_request and (held := self._held.find(value) or self._held.find_original(value)):
            return self._answer(held, value)
        if latest is None:
            return Traced(value) if self._is_first else None
        # A new object stands for what was read last or, after the end, for the oldest input.
        for source in self._open if self._ended else (latest,):
            if self._is_open(source) and isinstance(source.value, Request) == is_request:
                return self._answer(source, value)
        if is_request or latest.owner is None:
            return Traced(value) if self._is_first or not self._ended else None
        latest.owner.missing += 1
        return Traced(value, latest.owner)

    def _is_open(self, traced: Traced) -> bool:
        # Another pass may have brought an item out while this one waited.
        return traced in self._open and (traced.is_inside or isinstance(traced.value, Request))

    def _answer(self, source: Traced, value: object) -> Traced:
        self._open.pop(source, None)
        if source.is_inside:
            self._held.remove(source)
        return Traced(value, source.owner, source.record)
