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
from scrapy.extensions.feedexport import FeedSlot
from scrapy.settings import BaseSettings

from ladon.base.errors import FeedError, UsageError
from ladon.base.text import redact
from ladon.engine.lifecycle import Outcome
from ladon.jobs.database import JobError
from ladon_scrapy.compat.feeds import ExtensibleFeedExporter
from ladon_scrapy.feeds import targets
from ladon_scrapy.feeds.feed import Feed
from ladon_scrapy.feeds.plain import UnexportableError
from ladon_scrapy.feeds.registry import FILE_EXPORTERS, FORMATS, TABLE_STORAGE
from ladon_scrapy.feeds.storage import Storage, complaint
lazy from ladon.jobs.job import Job
lazy from ladon.jobs.records import StoredRecord

_PAGE = 500


class DurableFeedExporter(ExtensibleFeedExporter):
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        try:
            _read_names(crawler.settings)
        except UsageError as error:
            return cls(crawler, refusal=str(error))
        return cls(crawler)

    def __init__(self, crawler: Crawler, refusal: str | None = None) -> None:
        """A ``refusal`` is raised by ``prepare``, so that the run's summary has it."""
        super().__init__(crawler)
        self.kept: list[str] = []
        """The files that have the records of a run that failed a check."""
        self._refusal = refusal
        self._feeds: list[Feed] = []
        self._job: Job | None = None
        self._is_staged = False
        self._revision = 0
        self._turn: asyncio.Lock | None = None
        self._unexportable: dict[int, UnexportableError] = {}

    @property
    def unwritten(self) -> int:
        """Records that a feed took and then failed to store."""
        return max((feed.unwritten for feed in self._feeds), default=0)

    async def prepare(self, job: Job | None) -> None:
        """Open the feeds, or raise ``FeedError``. With a job they are fed from its records."""
        if self._refusal is not None:
            raise FeedError(self._refusal)
        self._job = job
        self._is_staged = job is not None and job.is_staged
        self._open()
        self._prepare_each()
        if any(feed.error for feed in self._feeds):
            self._release()
            self._raise_errors()
        if any(map(_may_await, self.slots)):
            self._turn = asyncio.Lock()
        await self.crawler.signals.send_catch_log_async(
            signals.feed_slots_initialized, slots=self.slots
        )

    def _open(self) -> None:
        self.slots = []
        for template in self.feeds:
            try:
                self.slots.append(self._new_slot(template, None))
            except Exception as error:
                raise FeedError(complaint(template, error)) from None
        self._feeds = [
            Feed(slot, self.processors[slot.uri_template], self._next_batch, self._job)
            for slot in self.slots
        ]

    def _new_slot(self, template: str, previous: FeedSlot | None) -> FeedSlot:
        slot = self.new_slot(template, previous)
        slot.uri = redact(slot.uri)  # which is logged. The storage has its own copy.
        return slot

    def _next_batch(self, previous: FeedSlot) -> FeedSlot:
        slot = self._new_slot(previous.uri_template, previous)
        self.slots = [slot if other is previous else other for other in self.slots]
        return slot

    def _prepare_each(self) -> None:
        self._revision = self._job.revision if self._job else 0
        for feed in self._feeds:
            try:
                feed.prepare()
            except JobError:
                raise
            except Exception as error:  # each driver and each storage has errors of its own
                feed.fail(error)

    async def write(self, item: Any) -> None:
        """Export an item of a run without a job."""
        if self._turn is not None:
            await self._turn.acquire()
        try:
            for feed in self._feeds:
                await feed.write(item)
        except OSError as error:
            raise OSError(f"{feed.slot.uri}: {error}") from None
        finally:
            if self._turn is not None:
                self._turn.release()

    @asynccontextmanager
    async def following(self, stop: Callable[[Exception], None]) -> AsyncIterator[None]:
        """Keep up with a job's first crawl, so that little is left to export at the end."""

        async def follow() -> None:
            try:
                while not (self._is_staged or ended.done()):
                    await self._catch_up()
                    self._raise_errors()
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

    async def _catch_up(self) -> None:
        """Export the job's committed records that the feeds lack."""
        assert self._job is not None
        while True:
            feeds = [feed for feed in self._feeds if feed.error is None]
            page = self._job.records(min(feed.after for feed in feeds), _PAGE) if feeds else []
            if not page:
                return
            for feed in feeds:
                await self._export_page(feed, page)
            await asyncio.sleep(0)

    async def _export_page(self, feed: Feed, page: list[StoredRecord]) -> None:
        for record in page:
            if record.seq <= feed.after:
                continue
            try:
                await feed.write(record.item, record)
            except UnexportableError as error:  # it must not keep the others out for good
                self._unexportable[record.seq] = error
            except Exception as error:
                feed.fail(error)
                return

    async def finish(self, outcome: Outcome) -> None:
        """Complete and store the feeds, or raise ``FeedError``.

        After a failed check or an unfinished update, every feed keeps what it held. After any
        other run that was not clean, one that got no record does.
        """
        is_unfinished = outcome not in (Outcome.FINISHED, Outcome.PARTIAL)
        try:
            if outcome is Outcome.CHECK_FAILED or (self._is_staged and is_unfinished):
                await self._discard()
            else:
                await self._store(spare_old_data=outcome is not Outcome.FINISHED)
        finally:
            self._release()
        await self.crawler.signals.send_catch_log_async(signals.feed_exporter_closed)
        self._raise_errors(at_end=True)

    async def _discard(self) -> None:
        for feed in self._feeds:
            kept = await feed.discard()
            if kept is not None:
                self.kept.append(kept)

    async def _store(self, *, spare_old_data: bool) -> None:
        if self._job is not None:
            self._job.commit()
            if self._job.revision != self._revision:
                await self._start_again()
            await self._catch_up()
        for feed in self._feeds:
            await feed.finish(spare_old_data=spare_old_data)

    async def _start_again(self) -> None:
        """Records have changed or gone, so the feeds' positions and drafts are out of date."""
        if not self._is_staged:
            await self._discard()
            self._open()
        self._prepare_each()

    def _release(self) -> None:
        for feed in self._feeds:
            feed.release()

    def _raise_errors(self, *, at_end: bool = False) -> None:
        errors = [feed.error for feed in self._feeds if feed.error]
        if at_end and self._unexportable:
            count = len(self._unexportable)
            first = next(iter(self._unexportable.values()))
            errors.append(f"the feeds lack {count} of the job's records: {first}")
        if errors:
            raise FeedError("; ".join(errors))


def feeds_of(crawler: Crawler) -> DurableFeedExporter | None:
    """The crawler's feeds, if it has any."""
    return crawler.get_extension(DurableFeedExporter)


def _read_names(settings: BaseSettings) -> None:
    """Give each feed the options that its name implies, and register the databases in use."""
    feeds = targets.feeds_in_settings(settings)
    for uri, options in feeds.items():
        if "database" in options:  # only now, since Scrapy imports all that is registered
            kind = options["format"]
            settings["FEED_STORAGES_BASE"][kind] = TABLE_STORAGE
            settings["FEED_EXPORTERS_BASE"][kind] = FORMATS[kind].exporter
        else:
            feeds[uri] = targets.for_storage(targets.storage_of(uri, settings), options)
    settings.set("FEEDS", feeds, settings.getpriority("FEEDS") or 0)


def _may_await(slot: FeedSlot) -> bool:
    """If so, items take turns, since an exporter keeps state."""
    exporter = slot.exporters[slot.format]
    name = f"{exporter.__module__}.{exporter.__name__}"
    is_ours = "database" in slot.feed_options or name in FILE_EXPORTERS.values()
    is_batched = bool(slot.feed_options["batch_item_count"])
    return is_batched or not (is_ours and isinstance(slot.storage, Storage))
