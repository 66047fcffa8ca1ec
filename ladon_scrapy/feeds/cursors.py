"""Which of a job's records each feed is given."""

import re
from collections import deque
from pathlib import Path
from typing import Any

from scrapy.extensions.feedexport import FeedSlot, ItemFilter

from ladon.base.text import redact
from ladon.jobs.job import Job
from ladon.jobs.queries import StoredRecord
from ladon_scrapy.feeds.local import LocalFeed
from ladon_scrapy.feeds.storage import Storage


class Cursor(ItemFilter):
    """Passes over the records that a feed has already. This one gives it the whole job again,
    which is right for standard output and for a remote file that is replaced.
    """

    record: StoredRecord
    """The one that is being exported."""

    def __init__(self, job: Job, slot: FeedSlot) -> None:
        self.after = 0
        self._job, self._slot, self._filter = job, slot, slot.filter

    def prepare(self) -> None:
        """Set ``after``, the ``seq`` of the last record that the feed has."""
        if isinstance(self._slot.storage, Storage):
            self._slot.storage.prepare(None)

    def accepts(self, item: Any) -> bool:
        if self.record.seq <= self.after or not self._filter.accepts(item):
            return False
        self._took(self.record)
        return True

    def _took(self, record: StoredRecord) -> None:
        pass

    def opened(self, slot: FeedSlot) -> None:
        """The feed has begun another batch."""

    def stored(self, slot: FeedSlot) -> None:
        """The feed, or one of its batches, has been stored."""

    def finish(self) -> None:
        """Every feed has been stored."""


class _AskedCursor(Cursor):
    """For a local file or a table, which can be asked what it holds."""

    def __init__(self, job: Job, slot: FeedSlot, storage: Storage) -> None:
        super().__init__(job, slot)
        self._storage = storage

    def prepare(self) -> None:
        self.after = self._storage.prepare(self._job)

    def _took(self, record: StoredRecord) -> None:
        self._storage.record = record


class _NotedCursor(Cursor):
    """For a remote file that is added to, and for batches whose names have the time.

    The job notes the position after each store, so a kill between the two repeats that store.
    """

    def __init__(self, job: Job, slot: FeedSlot) -> None:
        super().__init__(job, slot)
        name = slot.uri_template if slot.feed_options["batch_item_count"] else slot.uri
        self._key = f"position of {redact(name)}"
        self._unstored: deque[FeedSlot] = deque()
        self._last_seq: dict[FeedSlot, int] = {}
        self._stored: set[FeedSlot] = set()
        self.opened(slot)

    def prepare(self) -> None:
        super().prepare()
        self.after, revision = self._job.fact(self._key) or (0, 0)
        if self._slot.feed_options["mode"] == "overwrite" and revision != self._job.revision:
            self.after = 0

    def _took(self, record: StoredRecord) -> None:
        self._last_seq[self._unstored[-1]] = record.seq

    def opened(self, slot: FeedSlot) -> None:
        self._unstored.append(slot)
        if isinstance(slot.storage, LocalFeed):  # or a kill would leave lines that are not noted
            slot.storage.write_whole(overwrite=False)

    def stored(self, slot: FeedSlot) -> None:
        """Uploads end in any order, so the position stops before the first that has not ended."""
        self._stored.add(slot)
        while self._unstored and self._unstored[0] in self._stored:
            self._stored.remove(slot := self._unstored.popleft())
            if seq := self._last_seq.pop(slot, None):
                self._job.note(**{self._key: [seq, self._job.revision]})
        self._job.commit()


class _NumberedCursor(Cursor):
    """For local batches, which each run writes again from the first number on."""

    def __init__(self, job: Job, slot: FeedSlot, storage: LocalFeed) -> None:
        super().__init__(job, slot)
        self._key = f"batches of {slot.uri_template}"
        self._paths: list[str] = []
        self._is_taken = (
            slot.feed_options["mode"] != "overwrite"
            and storage.holds_data
            and not job.records(0, 1)
        )
        self.opened(slot)

    def prepare(self) -> None:
        if self._is_taken:
            raise ValueError("a job cannot add to batches; overwrite them, or name other files")
        super().prepare()

    def opened(self, slot: FeedSlot) -> None:
        assert isinstance(slot.storage, LocalFeed)
        slot.storage.write_whole(overwrite=True)

    def stored(self, slot: FeedSlot) -> None:
        assert isinstance(slot.storage, LocalFeed)
        self._paths.append(str(Path(slot.storage.path).resolve()))

    def finish(self) -> None:
        """Remove the last files of an earlier run that had more records."""
        before, count = self._job.fact(self._key) or [], len(self._paths)
        if count and before[:count] == self._paths:
            for path in before[count:]:
                Path(path).unlink(missing_ok=True)
        self._job.note(**{self._key: self._paths or before})


def cursor_for(job: Job, slot: FeedSlot) -> Cursor:
    storage, options = slot.storage, slot.feed_options
    if options["batch_item_count"]:
        if re.search(r"%\((batch_)?time\)", slot.uri_template):
            return _NotedCursor(job, slot)
        if isinstance(storage, LocalFeed):
            return _NumberedCursor(job, slot, storage)
    elif isinstance(storage, Storage):
        return _AskedCursor(job, slot, storage)
    appends = options["mode"] == "append" and slot.uri != "stdout:"
    return _NotedCursor(job, slot) if appends else Cursor(job, slot)
