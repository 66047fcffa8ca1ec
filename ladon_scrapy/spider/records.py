"""Follows each record from its stage call to the journal, whatever middlewares make of it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from scrapy.exceptions import DropItem
from scrapy.http import Response

from ladon.engine.executor import StageCall
from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon.engine.stages import AsyncCall
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.delivery import Delivery, Processor
from ladon_scrapy.spider.held import HeldItems, OpenLeaf, Traced

MOST_HELD = 10_000
"""How many records may wait for one middleware before the oldest are looked into."""

Settle = Callable[[Leaf, StageCall, Sequence[object] | Undelivered], None]


class RecordRouter:
    def __init__(self, processor: Processor) -> None:
        self.held: list[HeldItems] = []
        self.settle: Settle
        self._processor = processor
        self._callback: AsyncCall | None = None

    def call_back(self, callback: AsyncCall, by_ref: bool) -> None:
        """With ``by_ref`` the callback gets the leaf's ref, and otherwise its parent's record."""
        self._callback, self._by_ref = callback, by_ref

    def _bound(self, record: object, leaf: Leaf) -> Callable[[], Awaitable[object]]:
        assert self._callback is not None
        return partial(self._callback, record, leaf.ref if self._by_ref else leaf.parent.record)

    def _delivery(self, item: object, record: object, leaf: Leaf) -> Delivery:
        if self._callback is None or record is None:
            return Delivery(item)
        return Delivery(item, self._bound(record, leaf))

    async def deliver(
        self, leaf: Leaf, records: Sequence[object], call: StageCall
    ) -> list[object] | None:
        """The leaf's exported items, or ``None`` if some of its records have yet to come out."""
        owner: OpenLeaf | None = call.open_leaf
        if self._callback is not None and any(record is None for record in records):
            try:
                await self._bound(None, leaf)()
            except Exception as error:
                raise Undelivered("callback", error) from None
        if owner is None:  # there are no spider middlewares
            batch = [self._delivery(as_item(r), r, leaf) for r in records if r is not None]
            return await self._processor.deliver(batch, call.response)
        ready, owner.ready = [*owner.ready, *map(Traced, call.items)], []
        owner.leaf, owner.call, call.open_leaf = leaf, call, None
        owner.missing += len(call.items)
        await self._send_on(owner, ready, call.response)
        if owner.error is not None:
            raise owner.error
        if not owner.missing:
            return owner.exported
        owner.is_waiting = True
        call.response = call.value = None  # they hold the page
        for held in self.held:
            for traced in held.filtered_out(MOST_HELD):
                self.give_up(traced)
        return None

    async def came_out(self, items: Sequence[Traced], response: Response | None) -> None:
        """Deliver items that have left the middlewares, or keep them until their leaf's turn."""
        late: dict[OpenLeaf, list[Traced]] = {}
        for traced in items:
            owner = traced.owner
            assert owner is not None
            (owner.ready if owner.leaf is None else late.setdefault(owner, [])).append(traced)
        for owner, batch in late.items():
            await self._send_on(owner, batch, response)

    async def _send_on(
        self, owner: OpenLeaf, items: Sequence[Traced], response: Response | None
    ) -> None:
        if owner.error is not None or owner.leaf is None:
            return
        batch = [self._delivery(traced.value, traced.record, owner.leaf) for traced in items]
        try:
            exported = await self._processor.deliver(batch, response)
        except Undelivered as error:
            self.account(owner, error=error)
        else:
            self.account(owner, exported, len(batch))

    def claim(self, item: object) -> tuple[Delivery, OpenLeaf | None]:
        """For an item that Scrapy itself brings to the pipelines. ``account`` must follow."""
        for find in (HeldItems.find, HeldItems.find_original):
            for held in self.held:
                if (traced := find(held, item)) is not None:
                    owner = held.remove(traced).owner
                    if owner is not None and owner.error is not None:
                        raise DropItem("another record of its leaf has failed")
                    if owner is None or owner.leaf is None:
                        return Delivery(item), owner
                    return self._delivery(item, traced.record, owner.leaf), owner
        return Delivery(item), None

    def account(
        self,
        owner: OpenLeaf | None,
        exported: Sequence[object] = (),
        count: int = 1,
        error: Undelivered | None = None,
    ) -> None:
        """``count`` of a leaf's items have come to their end."""
        if owner is None:
            return
        owner.exported += exported
        owner.missing -= count
        owner.error = owner.error or error
        if owner.is_waiting and (owner.error or not owner.missing):
            assert owner.leaf is not None and owner.call is not None
            owner.is_waiting = False
            self.settle(owner.leaf, owner.call, owner.error or owner.exported)

    def give_up(self, traced: Traced) -> None:
        """This item will not come out of the middlewares."""
        self.account(traced.owner, error=traced.error)

    def close(self, is_complete: bool, has_job: bool) -> None:
        """Take what is still inside the middlewares to have been filtered out.

        After a stop, those leaves stay pending, unless the feeds have some of their items already.
        """
        for held in self.held:
            for traced in held.all():
                if is_complete or (not has_job and traced.owner and traced.owner.exported):
                    self.give_up(held.remove(traced))
