"""Takes each leaf's records, and every other item, to the pipelines."""

from collections.abc import Callable, Sequence
from typing import cast

from scrapy.exceptions import DropItem
from scrapy.http import Response

from ladon.engine.calls import CallResult
from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.delivery import Delivery, ItemPath
from ladon_scrapy.spider.held import MOST_WAITING, HeldItems
from ladon_scrapy.spider.open_leaf import Destination, Element, OpenLeaf, Settle
from ladon_scrapy.spider.pipelines import CallbackPipeline
from ladon_scrapy.spider.summary import logger

_CALLBACK_MISSED = (
    "some records never left a spider middleware, and some items stood for no record, so the "
    "callback was called for neither. If that middleware holds items back, it must yield the same "
    f"objects, and hold at most {MOST_WAITING:,}. A pipeline sees every item."
)


class RecordRouter:
    def __init__(
        self,
        path: ItemPath,
        held: Sequence[HeldItems],
        callback: CallbackPipeline | None,
        settle: Settle,
        stop: Callable[[BaseException], None],
    ) -> None:
        self._path = path
        self._held = held
        self._callback = callback
        self._settle = settle
        self._stop = stop

    @property
    def is_busy(self) -> bool:
        """Whether an item is on its way to the writer."""
        return self._path.under_way > 0

    async def deliver(self, leaf: Leaf, result: CallResult) -> list[object] | None:
        """The leaf's items that were written, or ``None`` if it settles itself."""
        records, response = result.records, cast("Response | None", result.response)
        if self._callback is not None and any(record is None for record in records):
            try:
                await self._callback.call(None, leaf)  # it has no item for the pipelines
            except Exception as error:
                raise Undelivered("callback", error) from None
        if isinstance(result.open_leaf, OpenLeaf):
            destination = Destination(leaf, result.log, self._path, self._settle)
            await result.open_leaf.deliver(destination, result.extras, response)
            return None
        batch = [Delivery(as_item(each), each, leaf) for each in records if each is not None]
        return list(await self._path.send(batch, response))

    async def deliver_extras(self, result: CallResult) -> Sequence[object]:
        """Send on the items that middlewares added to a page without records."""
        batch = [Delivery(item) for item in result.extras]
        try:
            return await self._path.send(batch, cast("Response | None", result.response))
        except Undelivered as undelivered:
            raise undelivered.error from None

    async def receive(self, item: object) -> object:
        """Process an item that Scrapy itself brings, and whose signal it will send."""
        element = self._take_held(item)
        if element is not None and element.owner is not None:
            delivery = await self._process_held(element, element.owner)
        else:
            delivery = await self._process_without_leaf(item)
        if delivery.error is not None:
            raise delivery.error
        self._path.count_scraped()
        return delivery.result

    def _take_held(self, item: object) -> Element | None:
        for held in self._held:
            element = held.find(item)
            if element is not None:
                held.remove(element)
                return element
        return None

    async def _process_held(self, element: Element, owner: OpenLeaf) -> Delivery:
        if owner.error is not None:
            raise DropItem("another record of its leaf has failed")
        delivery = Delivery(element.value, element.record, owner.leaf)
        try:
            items = await self._path.process([delivery], write=False)
        except Undelivered as error:
            await owner.fail(error)
        else:
            await owner.finish(1, items)
        return delivery

    async def _process_without_leaf(self, item: object) -> Delivery:
        delivery = Delivery(item)
        try:
            self._path.writer.attach(await self._path.process([delivery]))
        except Undelivered as undelivered:  # there is no leaf to fail
            self._stop(undelivered.error)
        except Exception as error:
            self._stop(error)
        return delivery

    async def close(self, is_complete: bool, has_job: bool) -> None:
        """Take what is still inside the middlewares to have been filtered out.

        After a stop those leaves stay pending, unless their other items would then be lost.
        """
        has_passed_over_items = self._callback is not None and self._callback.has_passed_over_items
        if is_complete and has_passed_over_items and any(h.may_hold_items for h in self._held):
            logger.warning(_CALLBACK_MISSED)
        for held in self._held:
            for element in held.take_all():
                owner = element.owner
                if owner is not None and (is_complete or (owner.passed and not has_job)):
                    await owner.finish(1)
