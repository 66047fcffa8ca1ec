"""One entry of ``FEEDS`` during a run. It fails alone, and knows why."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, cast

from scrapy import signals
from scrapy.extensions.feedexport import FeedSlot
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.utils.defer import ensure_awaitable

from ladon.base.extras import require_extra
from ladon.base.text import redact
from ladon_scrapy.feeds.cursor import Cursor
from ladon_scrapy.feeds.files.joins import join_for
from ladon_scrapy.feeds.registry import FORMATS
from ladon_scrapy.feeds.storage import Storage, complaint
lazy from ladon.jobs.job import Job
lazy from ladon.jobs.records import StoredRecord

logger = logging.getLogger("scrapy.extensions.feedexport")


class Feed:
    def __init__(
        self,
        slot: FeedSlot,
        processor: Callable[[Any], Iterable[Any]] | None,
        next_batch: Callable[[FeedSlot], FeedSlot],
        job: Job | None,
    ) -> None:
        self.slot = slot
        """The file, the table or the batch that is being written."""
        self.after = 0
        """The ``seq`` of the last of the job's records that the feed has been given."""
        self.error: str | None = None
        self.unwritten = 0
        """Records that the feed took and then failed to store."""
        self._processor = processor
        self._next_batch = next_batch
        self._batch_size = slot.feed_options["batch_item_count"]
        self._cursor = Cursor(job, slot) if job else None
        self._is_open = False
        self._storing: asyncio.Task[None] | None = None

    def prepare(self) -> None:
        """Raise now for whatever would keep the feed from being written, and find its position."""
        slot = self.slot
        if slot.format in FORMATS:
            for extra in FORMATS[slot.format].extras:
                require_extra(extra)
        if not isinstance(slot.storage, Storage):
            _check_other_storage(slot)
        if self._cursor is not None:
            self.after = self._cursor.find(slot)
        elif isinstance(slot.storage, Storage):
            slot.storage.prepare(None)

    def fail(self, error: object) -> None:
        self.error = self.error or complaint(self.slot.uri, error)

    async def write(self, item: Any, record: StoredRecord | None = None) -> None:
        """Export an item, which under a job is that of ``record``."""
        if record is not None:
            self.after = record.seq
            if isinstance(self.slot.storage, Storage):
                self.slot.storage.advance(record)
        if not self.slot.filter.accepts(item):
            return
        for exported in self._processor(item) if self._processor else (item,):
            slot = self.slot
            if not self._is_open:
                await slot.start_exporting()
                self._is_open = True
            assert slot.exporter is not None
            result = slot.exporter.export_item(exported)
            if result is not None and inspect.isawaitable(result):
                await result
            slot.itemcount += 1
            if self._batch_size and slot.itemcount >= self._batch_size:
                await self._begin_batch()

    async def _begin_batch(self) -> None:
        """The full one is stored while the crawl goes on. Batches are stored in their order."""
        await self._wait_for_batch()
        self._storing = asyncio.create_task(self._store(self.slot, self.after))
        self.slot = self._next_batch(self.slot)
        self._is_open = False
        if self._cursor is not None:
            self._cursor.opened(self.slot)

    async def _wait_for_batch(self) -> None:
        if self._storing is not None:
            await asyncio.shield(self._storing)

    async def finish(self, *, spare_old_data: bool) -> None:
        """Store the feed. With ``spare_old_data``, one that got no record keeps what it held."""
        await self._wait_for_batch()
        try:
            is_stored = bool(self.slot.itemcount) or self._stores_empty(spare_old_data)
            if is_stored:
                await self._store(self.slot, self.after)
            if self._cursor is not None and self.error is None:
                self._cursor.finish(self._unused_batches(is_stored))
        except Exception as error:
            self.fail(error)

    def _stores_empty(self, spare_old_data: bool) -> bool:
        slot, storage = self.slot, self.slot.storage
        if slot.batch_id > 1:
            return False
        if isinstance(storage, Storage) and storage.has_position:  # records may have been removed
            return True
        if not slot.store_empty:
            return False
        if spare_old_data and slot.uri != "stdout:":
            return isinstance(storage, Storage) and not storage.holds_data
        return True

    def _unused_batches(self, last_is_stored: bool) -> Iterator[FeedSlot]:
        slot = self._next_batch(self.slot) if last_is_stored else self.slot
        while True:
            yield slot
            slot = self._next_batch(slot)

    async def _store(self, slot: FeedSlot, seq: int) -> None:
        """Scrapy's own version of this only logs an error."""
        if self.error is not None and self._cursor is not None:  # the job's next run stores it
            _release(slot)
            return
        stats, kind = slot.crawler.stats, type(slot.storage).__name__
        stats.inc_value(f"feedexport/item_count/{kind}", slot.itemcount)
        is_exported = False
        try:
            await slot.start_exporting()
            await slot.finish_exporting()
            is_exported = True
            await self._store_file(slot)
            if self._cursor is not None:
                self._cursor.stored(slot, seq)
        except Exception as error:
            stats.inc_value(f"feedexport/failed_count/{kind}")
            self._lost(slot, error, is_exported)
        else:
            stats.inc_value(f"feedexport/success_count/{kind}")
            logger.info("Stored %s feed (%d items) in: %s", slot.format, slot.itemcount, slot.uri)
        finally:
            _release(slot)
        await slot.crawler.signals.send_catch_log_async(signals.feed_slot_closed, slot=slot)

    async def _store_file(self, slot: FeedSlot) -> None:
        storage, file = slot.storage, _closed_file(slot)
        uses_job = self._cursor is not None and not self._batch_size  # which is this thread's
        if isinstance(storage, Storage) and storage.is_remote and not uses_job:
            await asyncio.to_thread(storage.store, file)
        else:
            await ensure_awaitable(storage.store(file))

    def _lost(self, slot: FeedSlot, error: Exception, is_exported: bool) -> None:
        logger.debug("storing %s failed", slot.uri, exc_info=True)
        message = complaint(slot.uri, error)
        self.unwritten += slot.itemcount
        kept = self._keep_aside(slot, locally=True) if is_exported else None
        if kept:
            message = f"{message.rstrip('.')}. Its {slot.itemcount} records are in {kept}"
        if self.error is not None:  # an earlier batch's is in the summary
            logger.error("%s", message)
        self.error = self.error or message

    async def discard(self) -> str | None:
        """Leave the feed as it was. Without a job, returns the file that has the run's records."""
        await self._wait_for_batch()
        slot, kept = self.slot, None
        if self._cursor is None and slot.itemcount and isinstance(slot.storage, Storage):
            try:
                await slot.finish_exporting()
                _closed_file(slot)
            except OSError as error:
                logger.error("the records of %s could not be kept: %s", slot.uri, error)
            else:
                kept = self._keep_aside(slot, locally=False) or self._keep_aside(slot, locally=True)
        _release(slot, undo=True)
        return kept

    def _keep_aside(self, slot: FeedSlot, *, locally: bool) -> str | None:
        if self._cursor is not None or not slot.itemcount or not isinstance(slot.storage, Storage):
            return None
        try:
            return slot.storage.keep_aside(locally=locally)
        except Exception as error:
            logger.error("the records of %s could not be kept: %s", slot.uri, redact(str(error)))
            return None

    def release(self) -> None:
        _release(self.slot)


def _check_other_storage(slot: FeedSlot) -> None:
    """A storage that is not Ladon's adds to a file by putting bytes after it."""
    mode = slot.feed_options["mode"]
    is_one_file = slot.uri != "stdout:" and "%(" not in slot.uri_template
    if mode == "append" and is_one_file and not join_for(slot.feed_options).is_concatenation:
        raise ValueError(
            f"its storage cannot add to a {slot.format} file and keep it valid; "
            "overwrite it with -O, or use JSON Lines"
        )


def _closed_file(slot: FeedSlot) -> IO[bytes]:
    """The storage's own file, after any postprocessing has been flushed to it."""
    file: object = slot.file
    if isinstance(file, PostProcessingManager):
        file.close()
        return file.file
    return cast(IO[bytes], file)


def _release(slot: FeedSlot, *, undo: bool = False) -> None:
    if isinstance(slot.storage, Storage):
        slot.storage.release(undo=undo)
