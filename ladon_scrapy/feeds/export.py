"""Writing to a feed's place outside a crawl."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.settings import Settings
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler, load_object

from ladon.base.errors import ExplainedError, FeedError, UsageError
from ladon.base.extras import require_extra
from ladon.base.text import redact
from ladon_scrapy.feeds import targets
from ladon_scrapy.feeds.files.feed import FileFeed
from ladon_scrapy.feeds.plain import UnexportableError, as_item
from ladon_scrapy.feeds.registry import FORMATS, TABLE_STORAGE
from ladon_scrapy.feeds.storage import Storage, complaint
lazy from ladon.jobs.records import StoredRecord


def export_rows(
    rows: Iterable[object], output: str, *, job_id: str = "", settings: Settings | None = None
) -> tuple[int, str]:
    """Replace what ``output``, a value of ``-O``, holds by these records, in one step.

    Returns their number, and the feed's name without its password. A ``StoredRecord`` among the
    rows stands for its item, and gives a database the columns of the job ``job_id``.
    """
    crawler = Crawler(Spider, settings)
    exporters = targets.file_exporters(crawler.settings)
    uri, options = targets.parse_output(output, exporters)
    kind = options["format"]
    exporter_class = load_object(exporters.get(kind) or FORMATS[kind].exporter)
    count = 0
    refused: list[UnexportableError] = []
    with _replacing(uri, options | {"job_id": job_id}, crawler) as (file, advance):
        exporter = build_from_crawler(exporter_class, crawler, file)
        exporter.start_exporting()
        for row in rows:
            if isinstance(row, StoredRecord):
                advance(row)
                row = row.item
            try:
                exporter.export_item(as_item(row))
                count += 1
            except UnexportableError as error:
                refused.append(error)
        exporter.finish_exporting()
    name = "-" if uri == "stdout:" else redact(uri)
    if refused:
        raise FeedError(f"{name} has {count} records and lacks {len(refused)}: {refused[0]}")
    return count, name


def export_page(page: bytes, output: str, settings: Settings | None = None) -> None:
    """Replace the file ``output``, wherever it is, by an HTML page, in one step."""
    uri, options = targets.named_feed("stdout:" if output == "-" else output, {})
    if "database" in options:
        raise UsageError(f"a page cannot be written to a table, as {uri} is")
    with _replacing(uri, options | {"format": "html"}, Crawler(Spider, settings)) as (file, _):
        file.write(page)


@contextmanager
def _replacing(
    uri: str, options: targets.Options, crawler: Crawler
) -> Iterator[tuple[Any, Callable[[StoredRecord], None]]]:
    """Gives the file to write to, and the storage's ``advance``. Stores it if the block ends."""
    if "database" in options:
        storage_class = load_object(TABLE_STORAGE)
    else:
        storage_class = targets.storage_of(uri, crawler.settings)
    options = targets.for_storage(storage_class, options | {"mode": "overwrite"})
    try:
        for extra in FORMATS[options["format"]].extras if options["format"] in FORMATS else ():
            require_extra(extra)
        if uri == "stdout:":
            yield sys.stdout.buffer, lambda record: None
            return
        storage = build_from_crawler(storage_class, crawler, uri, feed_options=options)
        if isinstance(storage, Storage):
            with _own_storage(storage) as file:
                yield file, storage.advance
        else:
            with _other_storage(storage, options, crawler) as file:
                yield file, lambda record: None
    except BrokenPipeError, ExplainedError:
        raise
    except Exception as error:  # each driver and each storage has errors of its own
        raise FeedError(complaint(uri, error)) from None


@contextmanager
def _own_storage(storage: Storage) -> Iterator[Any]:
    if isinstance(storage, FileFeed):
        storage.write_whole(overwrite=True)
    try:
        storage.prepare(None)
        file = storage.open(None)
        yield file
        storage.store(file)
    finally:
        storage.release()


@contextmanager
def _other_storage(storage: Any, options: targets.Options, crawler: Crawler) -> Iterator[Any]:
    """It is opened only once the whole file exists."""

    async def upload(draft: IO[bytes]) -> None:
        file = await ensure_awaitable(storage.open(Spider.from_crawler(crawler, "ladon")))
        draft.seek(0)
        shutil.copyfileobj(draft, file)
        await ensure_awaitable(storage.store(file))

    with tempfile.TemporaryFile() as draft:
        if "postprocessing" in options:
            with PostProcessingManager(options["postprocessing"], draft, options) as file:
                yield file
        else:
            yield draft
        asyncio.run(upload(draft))
