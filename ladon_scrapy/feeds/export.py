"""Writing records to a feed outside a crawl."""

import sys
from collections.abc import Iterable
from typing import Any

from scrapy.utils.misc import load_object

from ladon.base.errors import FeedError, UsageError
from ladon.base.text import redact
from ladon.jobs.queries import StoredRecord
from ladon_scrapy.feeds.formats import EXPORTERS, TABLE_EXPORTER, TABLE_STORAGE
from ladon_scrapy.feeds.local import LocalFeed
from ladon_scrapy.feeds.plain import UnexportableError, as_item
from ladon_scrapy.feeds.targets import is_remote, parse_output


def export_rows(rows: Iterable[object], output: str, *, job_id: str = "") -> tuple[int, str]:
    """Replace what ``output``, a value of ``-O``, holds by these records, in one step.

    Returns their number, and the feed's name without its password. A ``StoredRecord`` among the
    rows stands for its item, and gives a database the columns of the job ``job_id``.
    """
    uri, options = parse_output(output, EXPORTERS)
    options |= {"mode": "overwrite"}
    storage: Any = None
    if "database" in options:
        storage = load_object(TABLE_STORAGE)(uri, feed_options=options)
    elif not is_remote(uri):
        storage = LocalFeed(uri, feed_options=options)
        storage.write_whole(overwrite=True)
    elif uri != "stdout:":
        raise UsageError(f"{redact(uri)} is neither a local file nor a database")
    count, refused = 0, list[Exception]()
    try:
        if storage:
            storage.prepare(None)
            storage.job_id = job_id
        file = storage.open(None) if storage else sys.stdout.buffer
        exporter = load_object(EXPORTERS.get(options["format"], TABLE_EXPORTER))(file)
        exporter.start_exporting()
        for row in rows:
            if isinstance(row, StoredRecord):
                if storage:
                    storage.record = row
                row = row.item
            try:
                exporter.export_item(as_item(row))
                count += 1
            except UnexportableError as error:
                refused.append(error)
        exporter.finish_exporting()
        if storage:
            storage.store(file)
    except (BrokenPipeError, UsageError):
        raise
    except (OSError, ValueError) as error:
        raise FeedError(f"cannot write {uri}: {getattr(error, 'strerror', 0) or error}") from None
    finally:
        if storage:
            storage.release()
    if refused:
        raise FeedError(f"{uri} has {count} records and lacks {len(refused)}: {refused[0]}")
    return count, "-" if storage is None else uri
