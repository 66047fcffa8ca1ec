"""Scrapy's feed exporter, called by the crawl itself.

The stock one listens for ``item_scraped``, so a record is counted before it is written and an
error in writing it is only logged.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, ItemFilter

from ladon.base.errors import FeedError
from ladon.base.extras import require_extra
from ladon.base.text import redact
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon_scrapy.feeds.local import LocalFeed

_PAGE = 500


class DurableFeedExporter(FeedExporter):
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.unwritten = 0
        """Records that a feed took and then failed to store."""
        self._job: Job | None = None
        self._cursor = 0
        self._errors: list[str] = []
        self._failed_stores = 0
        crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)

    async def prepare(self, job: Job | None) -> None:
        """Open the feeds, or raise ``FeedError``. With a job they are fed by ``catch_up``."""
        assert self.crawler.spider is not None
        self._job, self._spider = job, self.crawler.spider
        for options in self.feeds.values():
            if options["format"] == "parquet":
                require_extra("parquet")
            if job is not None and options["batch_item_count"]:
                options["mode"] = "overwrite"  # every run writes all batches again
        self.open_spider(self._spider)
        if len(self.slots) < len(self.feeds):
            raise FeedError("a feed's URI has a placeholder that is no attribute of the spider")
        starts = [self._prepare_slot(slot) for slot in self.slots]
        self._cursor = min(starts)
        for slot, start in zip(self.slots, starts, strict=True):
            if job is not None and _is_tracked(slot):
                slot.filter = _NewRecords(slot, start - self._cursor)
        await self.crawler.signals.send_catch_log_async(
            signals.feed_slots_initialized, slots=self.slots
        )

    def _prepare_slot(self, slot: FeedSlot) -> int:
        if not isinstance(slot.storage, LocalFeed):
            return 0
        try:
            slot.storage.prepare(self._job if _is_tracked(slot) else None)
        except (OSError, ValueError) as error:
            raise FeedError(_complaint(slot, error)) from None
        return slot.storage.already

    async def write(self, item: Any) -> None:
        await self.item_scraped(item, self._spider)

    @asynccontextmanager
    async def following(self, stop: Callable[[Exception], None]) -> AsyncIterator[None]:
        """Keep up with the job's journal, so that little is left to export at the end."""

        async def follow() -> None:
            try:
                while not ended.done():
                    await self.catch_up()
                    await asyncio.wait([ended], timeout=0.1)
            except (FeedError, JobError) as error:
                stop(error)

        ended = asyncio.get_running_loop().create_future()
        follower = asyncio.create_task(follow())
        try:
            yield
        finally:
            ended.set_result(None)
            await follower

    async def catch_up(self) -> None:
        """Export the job's committed records that the feeds lack."""
        assert self._job is not None
        try:
            while not self._errors and (page := self._job.records(self._cursor, _PAGE)):
                for self._cursor, item in page:
                    await self.write(item)
                await asyncio.sleep(0)
        except JobError:
            raise
        except Exception as error:
            self._errors.append(f"the feeds cannot be written: {error}")
            raise FeedError(self._errors[0]) from None

    async def finish(self, *, spare_old_data: bool) -> None:
        """Complete and store the feeds, or raise ``FeedError``."""
        slots = list(self.slots)
        try:
            if self._job is not None:
                self._job.commit()
                await self.catch_up()
            if self._errors:
                raise FeedError(self._errors[0])
            for slot in slots:
                local = slot.storage if isinstance(slot.storage, LocalFeed) else None
                if not slot.itemcount and spare_old_data and local and local.holds_data:
                    self.slots.remove(slot)
                elif slot.itemcount or (slot.store_empty and slot.batch_id == 1):
                    await self._complete(slot)
            await self.close_spider(self._spider)
        finally:
            for slot in slots:
                if isinstance(slot.storage, LocalFeed):
                    slot.storage.discard()
        if self._errors or self._count_failed_stores():
            raise FeedError("; ".join(self._errors) or "a feed could not be stored; see the log")

    async def _complete(self, slot: FeedSlot) -> None:
        """Scrapy does this in a task whose errors nobody sees."""
        try:
            await slot.start_exporting()
            if slot.itemcount:  # Scrapy starts and finishes an empty one itself
                await slot.finish_exporting()
        except Exception as error:
            self.slots.remove(slot)
            self._lost(slot, _complaint(slot, error))

    def _slot_closed(self, slot: FeedSlot) -> None:
        if (failed := self._count_failed_stores()) > self._failed_stores:
            self._failed_stores = failed
            why = getattr(slot.storage, "error", None) or "storing it failed; see the log"
            self._lost(slot, _complaint(slot, why))

    def _count_failed_stores(self) -> int:
        kinds = ("feedexport/failed_count/", "feedexport/conflicts/")
        return sum(n for key, n in self.crawler.stats.get_stats().items() if key.startswith(kinds))

    def _lost(self, slot: FeedSlot, complaint: str) -> None:
        self._errors.append(complaint)
        self.unwritten += slot.itemcount


def feeds_of(crawler: Crawler) -> DurableFeedExporter | None:
    """The crawler's feeds. Over one that is not valid, Scrapy switches them all off and goes on."""
    feeds, settings = crawler.get_extension(DurableFeedExporter), crawler.settings
    if (
        feeds is None
        and settings.getdict("FEEDS")
        and f"{__name__}.DurableFeedExporter" in settings["EXTENSIONS_BASE"]
    ):
        raise FeedError("the feeds are not valid, for the reason logged above")
    return feeds


def _is_tracked(slot: FeedSlot) -> bool:
    return isinstance(slot.storage, LocalFeed) and not slot.feed_options["batch_item_count"]


def _complaint(slot: FeedSlot, error: object) -> str:
    return redact(f"the feed {slot.uri} cannot be written: {error}")


class _NewRecords(ItemFilter):
    """Passes over the job's records that a file has already, and counts the others."""

    def __init__(self, slot: FeedSlot, skip: int) -> None:
        assert isinstance(slot.storage, LocalFeed)
        self._filter, self._storage, self._skip = slot.filter, slot.storage, skip

    def accepts(self, item: Any) -> bool:
        if self._skip:
            self._skip -= 1
            return False
        self._storage.added += 1
        return self._filter.accepts(item)
