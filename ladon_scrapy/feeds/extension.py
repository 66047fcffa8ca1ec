"""Scrapy's feed exporter, called by the crawl itself.

The stock one listens for ``item_scraped``, so a record is counted before it is written and an
error in writing it is only logged.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlparse

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.extensions.feedexport import FeedSlot
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from ladon.base.errors import FeedError, UsageError
from ladon.base.extras import require_extra
from ladon.base.text import redact
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon_scrapy.compat.feeds import ExtensibleFeedExporter
from ladon_scrapy.feeds.cursors import Cursor, cursor_for
from ladon_scrapy.feeds.formats import EXPORTERS, TABLE_EXPORTER, TABLE_STORAGE
from ladon_scrapy.feeds.plain import UnexportableError
from ladon_scrapy.feeds.storage import Storage
from ladon_scrapy.feeds.targets import named_feed

_PAGE = 500


class DurableFeedExporter(ExtensibleFeedExporter):
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        try:
            _read_names(crawler.settings)
        except UsageError as error:
            raise NotConfigured(str(error)) from None
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.unwritten = 0
        """Records that a feed took and then failed to store."""
        self._job: Job | None = None
        self._cursors: dict[str, Cursor] = {}
        self._seq = self._revision = 0
        self._export: Callable[[Any, Any], Awaitable[None]] = self.item_scraped
        self._errors: list[str] = []
        self._refused: list[UnexportableError] = []
        self._failed_stores = 0
        crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)

    async def prepare(self, job: Job | None) -> None:
        """Open the feeds, or raise ``FeedError``. With a job they are fed from its journal."""
        assert self.crawler.spider is not None
        self._job, self._spider = job, self.crawler.spider
        if any(options["format"] == "parquet" for options in self.feeds.values()):
            require_extra("parquet")
        self.open_spider(self._spider)
        if len(self.slots) < len(self.feeds):
            raise FeedError("a feed's URI has a placeholder that is no attribute of the spider")
        if all(map(_never_awaits, self.slots)):
            self._export = self.export_unlocked
        if job is not None:
            for slot in self.slots:
                cursor = self._cursors[slot.uri_template] = cursor_for(job, slot)
                slot.filter = self.filters[slot.uri_template] = cursor
        self._find_positions()
        await self.crawler.signals.send_catch_log_async(
            signals.feed_slots_initialized, slots=self.slots
        )

    def _find_positions(self) -> None:
        for slot in self.slots:
            try:
                if self._job is not None:
                    self._cursors[slot.uri_template].prepare()
                elif isinstance(slot.storage, Storage):
                    slot.storage.prepare(None)
            except (OSError, ValueError) as error:
                raise FeedError(_complaint(slot, error)) from None
        self._seq = min((cursor.after for cursor in self._cursors.values()), default=0)
        self._revision = self._job.revision if self._job else 0

    def slot_created(self, slot: FeedSlot) -> None:
        slot.uri = redact(slot.uri)  # Scrapy logs it. The storage has its own copy.
        if cursor := self._cursors.get(slot.uri_template):
            cursor.opened(slot)

    def write(self, item: Any) -> Awaitable[None]:
        return self._export(item, self._spider)

    @asynccontextmanager
    async def following(self, stop: Callable[[Exception], None]) -> AsyncIterator[None]:
        """Keep up with the job's journal, so that little is left to export at the end."""

        async def follow() -> None:
            try:
                while not (is_staged or ended.done()):
                    await self._catch_up()
                    await asyncio.wait([ended], timeout=0.1)
            except (FeedError, JobError) as error:
                stop(error)

        assert self._job is not None
        is_staged, ended = self._job.is_staged, asyncio.get_running_loop().create_future()
        follower = asyncio.create_task(follow())
        try:
            yield
        finally:
            ended.set_result(None)
            await follower

    async def _catch_up(self) -> None:
        """Export the job's committed records that the feeds lack."""
        assert self._job is not None
        cursors = list(self._cursors.values())
        try:
            while not self._errors and (page := self._job.records(self._seq, _PAGE)):
                for record in page:
                    for cursor in cursors:
                        cursor.record = record
                    try:
                        await self.write(record.item)
                    except UnexportableError as error:  # it must not keep the others out for good
                        self._refused.append(error)
                self._seq = record.seq
                await asyncio.sleep(0)
        except JobError:
            raise
        except Exception as error:
            self._errors.append(f"the feeds cannot be written: {error}")
            raise FeedError(self._errors[0]) from None

    async def finish(self, *, spare_old_data: bool = False, discard: bool = False) -> None:
        """Complete and store the feeds, or raise ``FeedError``.

        With ``spare_old_data``, a feed that got no record keeps what it held. With ``discard``,
        every feed does.
        """
        try:
            if not discard:
                await self._store(spare_old_data)
        finally:
            for slot in self.slots:
                if isinstance(slot.storage, Storage):
                    slot.storage.release(undo=discard)
            if discard:
                self.slots = []
                await self.close_spider(self._spider)  # waits for batches that are being stored
        if self._refused:
            count, first = len(self._refused), self._refused[0]
            self._errors.append(f"the feeds lack {count} of the job's records: {first}")
        if self._errors or self._count_failed_stores():
            raise FeedError("; ".join(self._errors) or "a feed could not be stored; see the log")

    async def _store(self, spare_old_data: bool) -> None:
        if self._job is not None:
            self._job.commit()
            if self._job.revision != self._revision:
                self._find_positions()
            await self._catch_up()
        if self._errors:
            raise FeedError(self._errors[0])
        for slot in list(self.slots):
            holds_data = isinstance(slot.storage, Storage) and slot.storage.holds_data
            if not slot.itemcount and spare_old_data and holds_data:
                self.slots.remove(slot)
            elif slot.itemcount or (slot.store_empty and slot.batch_id == 1):
                await self._complete(slot)
        await self.close_spider(self._spider)
        for cursor in () if self._errors else self._cursors.values():
            cursor.finish()

    async def _complete(self, slot: FeedSlot) -> None:
        """Scrapy does this in a task whose errors nobody sees."""
        try:
            await slot.start_exporting()
            if slot.itemcount:  # Scrapy starts and finishes an empty one itself
                await slot.finish_exporting()
        except Exception as error:
            self.slots.remove(slot)
            self._lost(slot, error)
            if isinstance(slot.storage, Storage):
                slot.storage.release()

    def _slot_closed(self, slot: FeedSlot) -> None:
        if (failed := self._count_failed_stores()) > self._failed_stores:
            self._failed_stores = failed
            self._lost(slot, getattr(slot.storage, "error", 0) or "storing it failed; see the log")
        elif cursor := self._cursors.get(slot.uri_template):
            cursor.stored(slot)

    def _count_failed_stores(self) -> int:
        kinds = ("feedexport/failed_count/", "feedexport/conflicts/")
        return sum(n for key, n in self.crawler.stats.get_stats().items() if key.startswith(kinds))

    def _lost(self, slot: FeedSlot, error: object) -> None:
        self._errors.append(_complaint(slot, error))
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


def _read_names(settings: BaseSettings) -> None:
    """Give each feed the options that its name implies, and register the databases in use."""
    feeds = dict(
        named_feed(str(uri.absolute() if isinstance(uri, Path) else uri), options)
        for uri, options in settings.getdict("FEEDS").items()
    )
    if (settings.getpriority("FEED_MODE") or 0) <= SETTINGS_PRIORITIES["addon"]:
        feeds = {uri: _with_mode(uri, options, settings) for uri, options in feeds.items()}
    settings.set("FEEDS", feeds, settings.getpriority("FEEDS") or 0)
    for options in feeds.values():
        if "database" in options:  # only now, since Scrapy imports all that is registered
            settings["FEED_STORAGES_BASE"][options["format"]] = TABLE_STORAGE
            settings["FEED_EXPORTERS_BASE"][options["format"]] = TABLE_EXPORTER


def _with_mode(uri: str, options: dict[str, Any], settings: BaseSettings) -> dict[str, Any]:
    """A storage that cannot append, such as S3, overwrites, as it does under any spider."""
    storage = settings.getwithbase("FEED_STORAGES").get(urlparse(uri).scheme)
    modes = storage and getattr(load_object(storage), "supported_modes", None)
    if not modes or settings["FEED_MODE"] in modes or "overwrite" in options:
        return options
    return {"mode": "overwrite", **options}


def _never_awaits(slot: FeedSlot) -> bool:
    exporter = slot.exporters[slot.format]
    is_ours = f"{exporter.__module__}.{exporter.__name__}" in (*EXPORTERS.values(), TABLE_EXPORTER)
    return is_ours and isinstance(slot.storage, Storage)


def _complaint(slot: FeedSlot, error: object) -> str:
    return redact(f"the feed {slot.uri} cannot be written: {error}")
