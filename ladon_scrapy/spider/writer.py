"""Where items go once they have passed the pipelines."""

from collections.abc import Callable, Sequence

from itemadapter import ItemAdapter

from ladon import codec
from ladon.base.errors import FeedError
from ladon.engine.checkpoints import CheckpointStore
from ladon_scrapy.feeds.extension import DurableFeedExporter
from ladon_scrapy.feeds.plain import UnexportableError, check_exportable


class ItemWriter:
    """The writer of a run with neither a feed nor a job, whose pipelines store what they need."""

    needs_items = False
    """Whether the last pipeline must return an item."""

    def check(self, item: object) -> None:
        """Raise if the item could not be written."""

    async def write(self, items: Sequence[object]) -> Sequence[object]:
        """Write one leaf's items, all or none. Returns them as the leaf is to be saved with."""
        return items

    def attach(self, items: Sequence[object]) -> None:
        """These items were written, and belong to no leaf."""


class FeedWriter(ItemWriter):
    """Without a job, items go straight to the feeds."""

    needs_items = True

    def __init__(self, feeds: DurableFeedExporter, stop: Callable[[Exception], None]) -> None:
        self._feeds = feeds
        self._stop = stop

    def check(self, item: object) -> None:
        check_exportable(item)

    async def write(self, items: Sequence[object]) -> Sequence[object]:
        if len(items) > 1:  # a single item is checked by being written
            for item in items:
                self.check(item)
        try:
            for item in items:
                await self._feeds.write(item)
        except OSError as error:  # no later record would fare better
            self._stop(FeedError(f"a feed cannot be written: {error}"))
            raise
        return items


class JobWriter(ItemWriter):
    """The traversal stores a leaf's items with its state, and the feeds follow the journal."""

    def __init__(self, journal: CheckpointStore, has_feeds: bool, has_pipelines: bool) -> None:
        """With pipelines, the journal stores a value of an unknown class as its text."""
        self.needs_items = has_feeds
        self._journal = journal
        self._has_pipelines = has_pipelines

    def check(self, item: object) -> None:
        if not self.needs_items:
            return
        try:
            check_exportable(item)
        except UnexportableError:
            if not self._has_pipelines:
                raise
            check_exportable(codec.loads(codec.dumps(item, lenient=True)))

    async def write(self, items: Sequence[object]) -> Sequence[object]:
        if self._has_pipelines and not self.needs_items:
            # The pipelines have stored them, so nothing that they left in an item may fail it.
            return [_storable(item) for item in items]
        for item in items:
            self.check(item)
        return items

    def attach(self, items: Sequence[object]) -> None:
        self._journal.attach(None, items)


def _storable(item: object) -> object:
    """The item, or else its fields, with the class's name for a value that has no text."""
    if _can_be_stored(item):
        return item
    return {
        name: value if _can_be_stored(value) else f"<{type(value).__qualname__}>"
        for name, value in ItemAdapter(item).items()
    }


def _can_be_stored(value: object) -> bool:
    try:
        codec.dumps(value, lenient=True)
    except codec.CodecError:
        return False
    return True
