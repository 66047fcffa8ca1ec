"""The private parts of Scrapy's feed exporter that ours uses."""

from collections.abc import Awaitable
from typing import Any

from scrapy import Spider
from scrapy.extensions.feedexport import FeedExporter, FeedSlot


class ExtensibleFeedExporter(FeedExporter):
    def slot_created(self, slot: FeedSlot) -> None:
        """Called for each feed, and again for each of its batches."""

    def _start_new_batch(self, *args: Any, **kwargs: Any) -> FeedSlot:
        slot = super()._start_new_batch(*args, **kwargs)
        self.slot_created(slot)
        return slot

    def export_unlocked(self, item: Any, spider: Spider) -> Awaitable[None]:
        """``item_scraped`` without its lock, for exporters and storages that never await."""
        return self._export_item(item, spider)
