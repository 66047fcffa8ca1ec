"""Ladon's part in Scrapy's item pipelines: their manager, and the pipeline of the callbacks."""

from collections.abc import Callable
from typing import Any, Protocol, Self, cast

from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.pipelines import ItemPipelineManager
from scrapy.settings import BaseSettings

from ladon.engine.drivers import LoopDriver
from ladon.engine.lifecycle import Outcome
from ladon.engine.loading import load
from ladon.engine.nodes import Leaf
from ladon.engine.stages import AsyncCall, Caller
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.delivery import DELIVERY

_LAST = 10**9


class _Run(Protocol):
    """``SpiderRun``, as far as these components use it."""

    arguments: Arguments

    def stop(self, error: BaseException) -> None: ...

    def outcome(self) -> Outcome: ...

    async def receive(self, item: object) -> object: ...

    async def finish(self) -> None: ...


class _Spider(Protocol):
    run: _Run


def _run_of(crawler: Crawler | None) -> _Run:
    assert crawler is not None
    return cast(_Spider, crawler.spider).run


class CallbackPipeline:
    """Calls ``on_leaf`` or ``on_planned_leaf`` for each record whose item passed the others."""

    _callback: AsyncCall

    def __init__(self, arguments: Arguments) -> None:
        self.has_passed_over_items = False
        """Whether an item came that stands for no record."""
        self._is_planned = arguments.on_planned_leaf is not None
        self._spec = arguments.on_planned_leaf if self._is_planned else arguments.on_leaf

    @classmethod
    def install(cls, settings: BaseSettings, arguments: Arguments) -> None:
        """Make this the last pipeline, if the run has a callback."""
        if arguments.on_leaf is not None or arguments.on_planned_leaf is not None:
            settings["ITEM_PIPELINES_BASE"][f"{cls.__module__}.{cls.__name__}"] = _LAST

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(_run_of(crawler).arguments)

    def open_spider(self) -> None:
        name = "on_planned_leaf" if self._is_planned else "on_leaf"
        self._callback = Caller(LoopDriver()).callback(load(self._spec, name), name)

    async def process_item(self, item: object) -> object:
        delivery = DELIVERY.get()
        if delivery is None or delivery.record is None or delivery.leaf is None:
            self.has_passed_over_items = True
        else:
            delivery.failed_in = "callback"
            await self.call(delivery.record, delivery.leaf)
        return item

    async def call(self, record: object, leaf: Leaf) -> None:
        await self._callback(record, leaf.ref if self._is_planned else leaf.parent.record)


class Processor(ItemPipelineManager):
    """Scrapy's ``ITEM_PROCESSOR``. A pipeline that fails to open or close ends the run."""

    @property
    def has_project_pipelines(self) -> bool:
        """Whether the project's code, be it only a callback, gets each item and may add to it."""
        return bool(self.middlewares)

    @property
    def has_steps(self) -> bool:
        return bool(self.methods["process_item"])

    def add_step(self, process_item: Callable[[object], object]) -> None:
        """Run this on each item after the project's pipelines, and before the callback."""
        steps = self.methods["process_item"]
        callbacks = sum(isinstance(pipeline, CallbackPipeline) for pipeline in self.middlewares)
        steps.insert(len(steps) - callbacks, process_item)

    async def run_pipelines(self, item: object) -> object:
        return await super().process_item_async(item)

    async def process_item_async(self, item: Any) -> Any:
        """Scrapy brings an item of a callback or a signal handler that is not ours."""
        return await _run_of(self.crawler).receive(item)

    async def open_spider_async(self) -> None:
        try:
            await super().open_spider_async()
        except CloseSpider:
            raise
        except Exception as error:
            run = _run_of(self.crawler)
            run.stop(error)
            raise CloseSpider(run.outcome().value, error=True) from error

    async def close_spider_async(self) -> None:
        run = _run_of(self.crawler)
        try:
            await super().close_spider_async()
        except Exception as error:  # Scrapy would log it, and call the run finished
            run.stop(error)
        await run.finish()
