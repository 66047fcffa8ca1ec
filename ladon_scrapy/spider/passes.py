"""One pass of some output through the spider middlewares, and what comes out of it.

Scrapy makes one pass for each response, and one for ``start()``. Our callback feeds that pass
with the next thing that the stage call does. What the call does later, and the first requests of
its children, each go through an extra pass, since the callback has ended by then.
"""

import asyncio
from collections.abc import AsyncIterator, Container, Sequence
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon_scrapy.compat.spider_middlewares import process_output

OPEN_PASSES = "open_passes"
"""The spider's attribute that maps a response, or ``None`` for ``start()``, to its pass."""


class CallbackPass:
    """The pass that Scrapy makes itself."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self._input: asyncio.Future[Sequence[object] | None] = loop.create_future()
        self._output: asyncio.Future[list[Any]] = loop.create_future()

    @property
    def is_open(self) -> bool:
        return not self._input.done()

    async def callback_output(self) -> AsyncIterator[Any]:
        for element in await asyncio.shield(self._input) or ():
            yield element

    async def send(self, elements: Sequence[object]) -> list[Any]:
        self._input.set_result(elements)
        return await asyncio.shield(self._output)

    async def ended(self) -> None:
        await asyncio.wait([self._output])

    def close(self) -> None:
        """End the pass with no output. What middlewares add to it is left to Scrapy."""
        if self.is_open:
            self._input.set_result(None)
            self._output.set_result([])

    async def collect(self, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            output = [element async for element in result]
        except Exception as error:
            if await asyncio.shield(self._input) is None:
                raise
            self._output.set_exception(error)
            return
        if await asyncio.shield(self._input) is not None:
            self._output.set_result(output)
            return
        for element in output:
            yield element


class CollectorMiddleware:
    """The spider middleware nearest the engine. It returns a pass's output to the stage call."""

    def __init__(self, passes: dict[Response | None, CallbackPass]) -> None:
        self._passes = passes

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(getattr(crawler.spider, OPEN_PASSES))

    def _through(self, response: Response | None, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        current = self._passes.pop(response, None)
        return result if current is None else current.collect(result)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for element in self._through(None, start):
            yield element

    async def process_spider_output(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        async for element in result if response is None else self._through(response, result):
            yield element


class _PassComplete(BaseException):
    """Not an ``Exception``, so that no middleware takes it for the spider's."""


async def extra_pass(
    crawler: Crawler, response: Response | None, elements: Sequence[object], held: Container[int]
) -> list[Any]:
    """The response has had its pass, so what a middleware adds once per response is left out.

    That is what it yields before it has read anything, unless it is an item that it has ``held``
    back; and what it would yield after the end, which it does not get to see.
    """
    output: list[Any] = []
    began, is_start = False, response is None and isinstance(elements[0], Request)

    async def callback_output() -> AsyncIterator[Any]:
        nonlocal began
        began, before = True, len(output)
        for element in elements:
            yield element
        if len(output) - before >= len(elements):  # otherwise it may be waiting for the end
            raise _PassComplete

    try:
        async for element in await process_output(crawler, response, callback_output(), is_start):
            if began or (id(element) in held and not isinstance(element, Request)):
                output.append(element)
    except _PassComplete:
        pass
    return output
