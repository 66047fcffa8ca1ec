"""Follows each record from its stage call to the journal, whatever middlewares make of it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from scrapy.http import Response

from ladon.engine.executor import StageCall
from ladon.engine.listener import Undelivered
from ladon.engine.nodes import Leaf
from ladon.engine.stages import AsyncCall
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.delivery import Delivery, Processor
from ladon_scrapy.spider.held import MOST_HELD, Held, HeldRecords, OpenLeaf

Settle = Callable[[Leaf, StageCall, Sequence[object] | Undelivered], None]


class RecordRouter:
    def __init__(self, processor: Processor) -> None:
        self.held = HeldRecords()
        self.settle: Settle
        self._processor = processor
        self._callback: AsyncCall | None = None
        self._claimed: dict[int, Held] = {}

    def call_back(self, callback: AsyncCall, by_ref: bool) -> None:
        """With ``by_ref`` the callback gets the leaf's ref, and otherwise its parent's record."""
        self._callback, self._by_ref = callback, by_ref

    def _delivery(self, item: object, record: object, leaf: Leaf) -> Delivery:
        if self._callback is None:
            return Delivery(item)
        second = leaf.ref if self._by_ref else leaf.parent.record
        return Delivery(item, partial(self._callback, record, second))

    async def deliver(
        self, leaf: Leaf, records: Sequence[object], call: StageCall
    ) -> list[object] | None:
        """The leaf's exported items, or ``None`` if some of its records have yet to come out."""
        if self._callback is not None and any(record is None for record in records):
            await self._call_back_with_none(leaf)
        if call.given is None:  # there are no spider middlewares
            batch = [self._delivery(as_item(r), r, leaf) for r in records if r is not None]
            return await self._processor.deliver(batch, call.response)
        given = list(zip(call.given, (r for r in records if r is not None), strict=True))
        own, missing = await self.release_held(call), {id(item): (item, r) for item, r in given}
        came_out = {id(item) for item in own}
        # An item that is new stands for the first record that did not come out as itself.
        replaced = iter([key for key in missing if key not in came_out])
        known, batch = set(missing), []
        for item in own:
            key = id(item) if id(item) in known else next(replaced, 0)
            pair = missing.pop(key, None)
            batch.append(self._delivery(item, pair[1], leaf) if pair else Delivery(item))
        items = await self._processor.deliver(batch, call.response)
        if not missing:
            return items
        owner = OpenLeaf(leaf, call, len(missing), items)
        call.response = call.value = call.given = None  # they hold the page
        for key, (item, record) in missing.items():
            if (same := self.held.pop(key, None)) is not None:  # one object from two leaves
                self._account(same, [], None)
            self.held[key] = Held(item, record, owner)
        self.give_up_on(MOST_HELD)
        return None

    async def _call_back_with_none(self, leaf: Leaf) -> None:
        callback = self._delivery(None, None, leaf).callback
        assert callback is not None
        try:
            await callback()
        except Exception as error:
            raise Undelivered("callback", error) from None

    async def release_held(self, call: StageCall) -> list[Any]:
        """Deliver those of a call's items that are earlier leaves' records. Returns the others."""
        if not self.held:
            return list(call.items)
        own, mine = [], set(map(id, call.given or ()))
        for item in call.items:
            if id(item) in mine or (held := self.held.claim(item)) is None:
                own.append(item)
            else:
                await self._deliver_held(item, held, call.response)
        return own

    async def _deliver_held(self, item: object, held: Held, response: Response | None) -> None:
        batch = [self._delivery(item, held.record, held.owner.leaf)]
        try:
            self._account(held, await self._processor.deliver(batch, response), None)
        except Undelivered as error:
            self._account(held, [], error)

    def claim(self, item: object) -> Delivery:
        """For an item that Scrapy itself brings to the pipelines. ``credit`` must follow."""
        if (held := self.held.claim(item)) is None:
            return Delivery(item)
        self._claimed[id(item)] = held
        return self._delivery(item, held.record, held.owner.leaf)

    def credit(self, item: object, exported: list[object], error: Undelivered | None) -> bool:
        """Whether the item belonged to a leaf."""
        if (held := self._claimed.pop(id(item), None)) is not None:
            self._account(held, exported, error)
        return held is not None

    def give_up_on(self, all_but: int) -> None:
        """Take the oldest held records to have been filtered out."""
        for held in self.held.surplus(all_but):
            self._account(held, [], None)

    def _account(self, held: Held, exported: list[object], error: Undelivered | None) -> None:
        owner = held.owner
        owner.items += exported
        owner.missing -= 1
        if not owner.is_settled and (error or not owner.missing):
            owner.is_settled = True
            self.settle(owner.leaf, owner.call, error or owner.items)
