"""``ladon export``."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from scrapy.utils.misc import load_object

from ladon.base.errors import FeedError, UsageError
from ladon.base.files import atomic_write
from ladon.jobs.reader import JobReader
from ladon_scrapy.feeds.formats import EXPORTERS
from ladon_scrapy.feeds.plain import as_item


def export(options: Namespace) -> int:
    name, _, kind = options.output.rpartition(":")
    if kind not in EXPORTERS:
        name, kind = options.output, Path(options.output).suffix[1:].lower()
    if kind not in EXPORTERS:
        raise UsageError(f"{name} must end in one of .{', .'.join(EXPORTERS)}, or in :FORMAT")
    count = 0
    try:
        target = nullcontext(sys.stdout.buffer) if name == "-" else atomic_write(Path(name))
        with JobReader(options.job) as job, target as file:
            exporter = load_object(EXPORTERS[kind])(file)
            exporter.start_exporting()
            for count, record in enumerate(job.records(), 1):  # noqa: B007
                exporter.export_item(as_item(record))
            exporter.finish_exporting()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FeedError(f"cannot write {name}: {error.strerror}") from None
    print(f"{count} records in {name}", file=sys.stderr)
    return 0
