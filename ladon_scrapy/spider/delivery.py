"""A leaf's items on their way through the pipelines and the callback, to the feeds."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from scrapy import signals
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.http import Response
from scrapy.pipelines import ItemPipelineManager

from ladon.engine.listener import Undelivered
from ladon_scrapy.compat.core_stats import take_over_count
from ladon_scrapy.compat.internals import is_heard
from ladon_scrapy.compat.logs import QuietFormatter
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.feeds.plain import check_exportable, is_item


@dataclass(slots=True)
class Delivery:
    """One item, as it left the spider middlewares."""

    item: Any
    callback: Callable[[], Awaitable[object]] | None = None
    result: Any = None
    error: Exception | None = None
    stage: str = "pipeline"

    @property
    def final(self) -> Any:
        """With no feed, the last pipeline need not return its item."""
        return self.result if is_item(self.result) else self.item


def _check(delivery: Delivery) -> None:
    try:
        if delivery.error is None:
            check_exportable(delivery.final)
    except Exception as error:
        delivery.error, delivery.stage = error, "export"


class Processor(ItemPipelineManager):
    """Scrapy's ``ITEM_PROCESSOR``.

    The stock feed exporter listens for ``item_scraped`` and only logs a failed write. Here the
    feeds are written first, and Scrapy then logs and signals what became of each item.
    """

    _announcing: Delivery | None = None

    @cached_property
    def _run(self) -> Any:
        return cast(Any, self.crawler).spider.run

    @cached_property
    def _count_item(self) -> Callable[[], None]:
        assert self.crawler is not None
        return take_over_count(self.crawler, "item_scraped")

    def _is_unobserved(self) -> bool:
        """Whether a scraped item would reach no signal handler and no log."""
        assert self.crawler is not None
        log = self.crawler.logformatter
        is_quiet = type(log) is QuietFormatter and not log.debug
        return is_quiet and not is_heard(self.crawler, signals.item_scraped)

    async def deliver(self, batch: Sequence[Delivery], response: Response | None) -> list[object]:
        """The items that were exported. If one fails in a pipeline, none is."""
        assert self.crawler is not None
        if len(batch) > 1 and self.middlewares:
            width = self.crawler.engine.scraper.concurrent_items
            for start in range(0, len(batch), width):
                await asyncio.gather(*map(self._process, batch[start : start + width]))
        else:
            for delivery in batch:
                await self._process(delivery)
        exported, failed = await self._export(batch)
        for delivery in batch:
            if delivery.error is None and self._is_unobserved():
                self._count_item()
                continue
            self._announcing = delivery  # read at once, since nothing is awaited in between
            await self.crawler.engine.scraper.start_itemproc_async(delivery.item, response=response)
        await asyncio.sleep(0)  # or stages that make no request would never let the loop run
        if failed is not None:
            raise Undelivered(failed.stage, cast(Exception, failed.error))
        return exported

    async def _process(self, delivery: Delivery) -> None:
        try:
            delivery.result = delivery.item
            if self.middlewares:
                delivery.result = await super().process_item_async(delivery.item)
                assert self.crawler is not None
                if paced(self.crawler).cut_others_short:  # FilesPipeline passes such an item on
                    raise InterruptedError("the stop dropped a pipeline's download")
            if not is_item(delivery.result) and (self._run.feeds or not is_item(delivery.item)):
                raise TypeError(
                    f"a pipeline or middleware gave {delivery.result!r:.80}, which is not an item"
                )
            if delivery.callback is not None:
                delivery.stage = "callback"
                await delivery.callback()
        except Exception as error:
            delivery.error = error
        except SystemExit as error:  # left to end the loop, it would lose records and exit with 0
            self._run.stop(error)
            delivery.error = RuntimeError(f"sys.exit({error.code!r}) was called")

    async def _export(self, batch: Sequence[Delivery]) -> tuple[list[object], Delivery | None]:
        exported: list[object] = []
        if len(batch) > 1 and self._run.job is None and self._run.feeds is not None:
            for delivery in batch:  # first, so that a leaf's items are written together
                _check(delivery)
        failed = next((d for d in batch if d.error and not isinstance(d.error, DropItem)), None)
        for delivery in batch:
            if delivery.error is not None:
                continue
            if failed is not None:
                delivery.error = failed.error
                continue
            try:
                await self._run.export(item := delivery.final)
                exported.append(item)
            except Exception as error:
                delivery.error, delivery.stage, failed = error, "export", delivery
        return exported, failed

    async def process_item_async(self, item: Any) -> Any:
        delivery, self._announcing = self._announcing, None
        if delivery is None:  # from a callback or a signal handler that is not ours
            delivery, owner = await self._run.claim(item)
            await self._process(delivery)
            self._run.credit(owner, *await self._export([delivery]))
        if delivery.error is not None:
            raise delivery.error
        self._count_item()
        return delivery.result

    async def open_spider_async(self) -> None:
        try:
            await super().open_spider_async()
        except CloseSpider:
            raise
        except Exception as error:
            self._run.stop(error)
            raise CloseSpider("fatal", error=True) from error

    async def close_spider_async(self) -> None:
        try:
            await super().close_spider_async()
        except Exception as error:  # Scrapy would log it, and call the run finished
            self._run.stop(error)
        await self._run.finish()
