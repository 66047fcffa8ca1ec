"""A record's way through spider middlewares, pipelines and feeds, followed to its end."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextvars import ContextVar
from typing import Any, Self, cast

from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem, NotConfigured
from scrapy.pipelines import ItemPipelineManager

from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.feeds.plain import as_item, is_item


class Delivery:
    """One record. Middlewares may make any number of items of it, and pipelines replace those."""

    __slots__ = ("called_back", "done", "error", "holds", "items", "leaf", "record")

    def __init__(
        self, leaf: Leaf, record: object, done: "asyncio.Future[Sequence[object]]"
    ) -> None:
        self.leaf, self.record = leaf, record
        self.items: list[object] = []
        self.error: Undelivered | None = None
        self.holds = 1
        self.called_back = False
        self.done = done

    def release(self) -> None:
        self.holds -= 1
        if self.holds or self.done.done():
            return
        if self.error is None:
            self.done.set_result(self.items)
        else:
            self.done.set_exception(self.error)


# Set before a record is yielded. Scrapy starts a task for each item, which inherits it.
_CURRENT: ContextVar[Delivery | None] = ContextVar("ladon_delivery", default=None)


def _current() -> Delivery | None:
    """``None`` for an item that a middleware made up, or held back until later."""
    delivery = _CURRENT.get()
    return delivery if delivery is not None and delivery.holds else None


class RecordStream:
    """The records as the output of one callback. Those of ``start()`` would be lost at a stop."""

    def __init__(self) -> None:
        self._queue: deque[Delivery] = deque()  # bounded, since each stage call waits for its own
        self._wake = asyncio.Event()
        self._ended = False
        self._loop = asyncio.get_running_loop()
        self._in_hand: Delivery | None = None

    def send(self, leaf: Leaf, record: object) -> "asyncio.Future[Sequence[object]]":
        self._queue.append(delivery := Delivery(leaf, record, self._loop.create_future()))
        self._wake.set()
        return delivery.done

    def end(self) -> None:
        self._ended = True
        self._wake.set()

    async def items(self) -> AsyncIterator[Any]:
        while self._queue or not self._ended:
            if not self._queue:
                self._wake.clear()
                await self._wake.wait()
                continue
            delivery = self._in_hand = self._queue.popleft()
            _CURRENT.set(delivery)
            yield as_item(delivery.record)
            self._in_hand = None
            # Its items' tasks come first in the loop's queue, and take their holds. If none
            # does, a middleware has filtered the record out, for which there is no signal.
            self._loop.call_soon(delivery.release)
        _CURRENT.set(None)

    def broke(self, error: BaseException) -> bool:
        """A spider middleware raised. Fail the record that it was given, if there was one."""
        if (delivery := self._in_hand) is None:
            return False
        self._in_hand, delivery.error = None, Undelivered("middleware", error)
        self._loop.call_soon(delivery.release)
        return True


def _run(crawler: Crawler | None) -> Any:
    return cast(Any, crawler).spider.run


class Processor(ItemPipelineManager):
    """The pipelines, then the feeds; and only then ``item_scraped``."""

    async def process_item_async(self, item: Any) -> Any:
        delivery, run, stage = _current(), _run(self.crawler), "pipeline"
        if delivery is not None:
            delivery.holds += 1
        try:
            if self.middlewares:
                item = await super().process_item_async(item)
                assert self.crawler is not None
                if paced(self.crawler).cut_others_short:  # FilesPipeline passes such an item on
                    raise InterruptedError("the stop dropped a pipeline's download")
            if not is_item(item):
                raise TypeError(f"a pipeline or middleware gave {item!r:.80}, which is not an item")
            stage = "export"
            await run.export(item, has_leaf=delivery is not None)
        except DropItem:
            raise
        except Exception as error:
            failure = error if isinstance(error, Undelivered) else Undelivered(stage, error)
            if delivery is None:
                run.stop(failure.error)
            else:
                delivery.error = failure
            raise
        else:
            if delivery is not None:
                delivery.items.append(item)
            return item
        finally:
            if delivery is not None:
                delivery.release()

    async def open_spider_async(self) -> None:
        try:
            await super().open_spider_async()
        except CloseSpider:
            raise
        except Exception as error:
            _run(self.crawler).stop(error)
            raise CloseSpider("fatal", error=True) from error

    async def close_spider_async(self) -> None:
        run = _run(self.crawler)
        await run.halt()
        try:
            await super().close_spider_async()
        except Exception as error:  # Scrapy would log it, and call the run finished
            run.stop(error)
        await run.finish()


class CallbackPipeline:
    """Calls ``on_leaf`` or ``on_planned_leaf`` with the record itself."""

    def __init__(self, run: Any) -> None:
        self._run = run

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        run = _run(crawler)
        if not (run.arguments.on_leaf or run.arguments.on_planned_leaf):
            raise NotConfigured
        return cls(run)

    async def process_item(self, item: Any) -> Any:
        delivery, callback = _current(), self._run.callback
        if delivery is not None and callback is not None and not delivery.called_back:
            delivery.called_back, leaf = True, delivery.leaf
            try:
                await callback(
                    delivery.record, leaf.ref if self._run.arguments.plan else leaf.parent.record
                )
            except DropItem:
                raise
            except (Exception, SystemExit) as error:
                if isinstance(error, SystemExit):
                    self._run.stop(error)
                raise Undelivered("callback", error) from error
        return item
