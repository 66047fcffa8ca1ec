"""Which of a job's records a feed is given."""

import re
from collections.abc import Iterator

from scrapy.extensions.feedexport import FeedSlot

from ladon.base.text import redact
from ladon_scrapy.feeds.files.feed import FileFeed
from ladon_scrapy.feeds.positions import Positions
from ladon_scrapy.feeds.storage import Storage
lazy from ladon.jobs.job import Job

_HAS_TIME = re.compile(r"%\((batch_)?time\)").search


class Cursor:
    """One file or table finds its own position, by its mark. Other feeds cannot be looked at:

    - Batches named by time, and what another storage adds to, are taken to be where the job last
      noted. So a kill between a store and its note repeats that store.
    - The rest are given the whole job again: numbered batches, which replace the earlier ones,
      what another storage overwrites, and standard output.
    """

    def __init__(self, job: Job, slot: FeedSlot) -> None:
        self._job = job
        self._mode = slot.feed_options["mode"]
        is_batched = bool(slot.feed_options["batch_item_count"])
        is_ours = isinstance(slot.storage, Storage)
        self._has_mark = is_ours and not is_batched
        if is_batched and _HAS_TIME(slot.uri_template):
            self._goes_on = True
        else:
            self._goes_on = not is_ours and self._mode == "append" and slot.uri != "stdout:"
        self._is_numbered = is_batched and is_ours and not self._goes_on
        name = redact(slot.uri_template) if is_batched else slot.uri
        self._positions = Positions(job, [name], slot.feed_options)
        self._batches: list[str] = []
        self.opened(slot)

    def find(self, slot: FeedSlot) -> int:
        """Check the feed, and return the ``seq`` of the last record that it has."""
        storage = slot.storage
        if isinstance(storage, Storage):
            if self._has_mark:
                return storage.prepare(self._job)
            storage.prepare(None)
            is_new_job = not (self._positions.here() or self._job.records(0, 1))
            is_taken = self._is_numbered and is_new_job and storage.holds_data
            if is_taken and self._mode != "overwrite":
                raise ValueError("a job cannot add to batches; overwrite them, or name other files")
        for position in self._positions.here() if self._goes_on else ():
            if self._mode != "overwrite" or self._positions.is_start_of_dataset(position):
                return position.seq
        return 0

    def opened(self, slot: FeedSlot) -> None:
        """The feed has begun a batch. Written in place, it could have lines that are not noted."""
        if isinstance(slot.storage, FileFeed) and not self._has_mark:
            slot.storage.write_whole(overwrite=self._is_numbered)

    def stored(self, slot: FeedSlot, seq: int) -> None:
        """The feed, or its next batch, has been stored with the records up to ``seq``."""
        if self._goes_on and slot.itemcount:
            self._positions.confirm(self._positions.at(seq, {}))
        elif self._is_numbered:
            assert isinstance(slot.storage, FileFeed)
            self._batches.append(slot.storage.name)

    def finish(self, unused: Iterator[FeedSlot]) -> None:
        """Remove the last batches of an earlier run that had more. ``unused`` are the next ones."""
        if not self._batches:
            return
        before = {name for p in self._positions.here() for name in p.mark.get("batches", ())}
        before -= set(self._batches)
        for slot in unused:
            assert isinstance(slot.storage, FileFeed)
            if slot.storage.name not in before:
                break
            before.remove(slot.storage.name)
            if slot.storage.holds_data:
                slot.storage.remove()
        self._positions.confirm(self._positions.at(0, {"batches": self._batches}))
