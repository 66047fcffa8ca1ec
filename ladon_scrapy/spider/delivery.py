"""The way of items from the spider middlewares on: the pipelines, the writer, the item signals."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.http import Response

from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon.engine.record_keys import MissingKeyError
from ladon_scrapy.compat.item_signals import ItemSignals
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.feeds.plain import is_item
from ladon_scrapy.spider.writer import ItemWriter

Pipelines = Callable[[object], Awaitable[object]]


@dataclass(slots=True)
class Delivery:
    """One item that has left the spider middlewares, and what becomes of it."""

    item: object
    record: object = None
    """The record that it stands for. An item that a middleware added has none."""
    leaf: Leaf | None = None
    result: object = None
    """What the last pipeline returned."""
    error: Exception | None = None
    """Why it was dropped, or failed."""
    failed_in: str = "pipeline"


DELIVERY: ContextVar[Delivery | None] = ContextVar("ladon_delivery", default=None)
"""The delivery whose item is in the pipelines, which are given only the item."""


class ItemPath:
    """Takes items through the pipelines to the writer, and then sends Scrapy's item signals.

    The stock feed exporter listens for ``item_scraped``, and only logs a failed write. Here a
    leaf learns whether its items were written.
    """

    def __init__(
        self,
        crawler: Crawler,
        pipelines: Pipelines | None,
        writer: ItemWriter,
        stop: Callable[[BaseException], None],
    ) -> None:
        self.writer = writer
        self.under_way = 0
        """Batches that are between the middlewares and the end of their signals."""
        self._pipelines = pipelines
        self._stop = stop
        self._signals = ItemSignals(crawler)
        self._downloader = paced(crawler)
        self._most_at_once = max(1, crawler.settings.getint("CONCURRENT_ITEMS"))

    async def send(
        self, batch: Sequence[Delivery], response: Response | None, *, write: bool = True
    ) -> Sequence[object]:
        """``process`` these items, and send their signals."""
        self.under_way += 1
        try:
            items = await self.process(batch, write=write)
        except Undelivered:
            await self._announce(batch, response)
            raise
        else:
            await self._announce(batch, response)
            return items
        finally:
            self.under_way -= 1

    def count_scraped(self) -> None:
        """For an item that was processed, and whose signal Scrapy itself sends."""
        self._signals.count_scraped()

    async def process(self, batch: Sequence[Delivery], *, write: bool = True) -> Sequence[object]:
        """The items that passed the pipelines. If one fails, all do, with ``Undelivered``.

        Without ``write`` they are only checked, and the caller writes them with their leaf's rest.
        """
        if self._pipelines is None:
            for delivery in batch:
                delivery.result = delivery.item
        elif len(batch) == 1:
            await self._through_pipelines(self._pipelines, batch[0])
        else:
            for start in range(0, len(batch), self._most_at_once):
                some = batch[start : start + self._most_at_once]
                await asyncio.gather(*(self._through_pipelines(self._pipelines, d) for d in some))
        try:
            return await self._export(self._passed(batch), write)
        except Undelivered as undelivered:
            assert isinstance(undelivered.error, Exception)
            for delivery in batch:
                delivery.error = delivery.error or undelivered.error
            raise

    async def _announce(self, batch: Sequence[Delivery], response: Response | None) -> None:
        for delivery in batch:
            if delivery.error is not None:
                await self._signals.failed(delivery.item, response, delivery.error)
                continue
            self._signals.count_scraped()
            if self._signals.is_scraped_observed:
                await self._signals.scraped(delivery.result, response)
        await asyncio.sleep(0)  # or stages that make no request would never let the loop run

    async def _through_pipelines(self, pipelines: Pipelines, delivery: Delivery) -> None:
        DELIVERY.set(delivery)
        try:
            delivery.result = await pipelines(delivery.item)
            if self._downloader.cut_others_short:  # FilesPipeline passes such an item on
                raise InterruptedError("the stop dropped a pipeline's download")
        except MissingKeyError as error:
            delivery.error = error
            delivery.failed_in = "key"
        except Exception as error:
            delivery.error = error
        except SystemExit as error:  # left to end the loop, it would lose records and exit with 0
            self._stop(error)
            delivery.error = RuntimeError(f"sys.exit({error.code!r}) was called")
        finally:
            DELIVERY.set(None)

    def _passed(self, batch: Sequence[Delivery]) -> list[object]:
        items = []
        for delivery in batch:
            if delivery.error is not None:
                if not isinstance(delivery.error, DropItem):
                    raise Undelivered(delivery.failed_in, delivery.error)
            elif is_item(delivery.result):
                items.append(delivery.result)
            elif is_item(delivery.item) and not self.writer.needs_items:
                items.append(delivery.item)
            else:
                text = (
                    f"a pipeline or middleware gave {delivery.result!r:.80}, which is not an item"
                )
                raise Undelivered("pipeline", TypeError(text))
        return items

    async def _export(self, items: Sequence[object], write: bool) -> Sequence[object]:
        try:
            if write:
                return await self.writer.write(items)
            for item in items:
                self.writer.check(item)
        except Exception as error:
            raise Undelivered("export", error) from None
        return items
