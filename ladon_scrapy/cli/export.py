"""``ladon export`` and ``ladon changes``."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ladon.base.errors import UsageError
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli.crawl import command_settings
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.targets import file_exporters, parse_output


def export(options: Namespace) -> int:
    if options.level is None:
        return _write(options, JobReader.stored_records, "records")
    return _write(options, lambda job: _level(job, options.level.strip().lower()), "records")


def changes(options: Namespace) -> int:
    return _write(options, JobReader.changes, "changes", refused=options.refused)


def _write(
    options: Namespace,
    rows: Callable[[JobReader], Iterable[object]],
    noun: str,
    *,
    refused: bool = False,
) -> int:
    settings = command_settings(options)
    parse_output(options.output, file_exporters(settings))  # a bad name is reported first
    with JobReader(options.job, refused=refused) as job:
        count, name = export_rows(rows(job), options.output, job_id=job.id, settings=settings)
    print(f"{count} {noun} in {name}", file=sys.stderr)
    return 0


def _level(job: JobReader, level: str) -> Iterator[dict[str, Any]]:
    names = [*map(str, range(1, job.levels() + 1)), "sink"]
    if level not in names:
        raise UsageError(f"--level must be one of {', '.join(names)}; got {level!r}")
    return (
        {
            "_id": node,
            "_parent_id": parent,
            **(value if isinstance(value, dict) else {"value": value}),
        }
        for node, parent, value in job.level(names.index(level) + 1)
    )
