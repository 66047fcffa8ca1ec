"""``ladon export``."""

import sys
from argparse import Namespace

from ladon.jobs.reader import JobReader
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.formats import EXPORTERS
from ladon_scrapy.feeds.targets import parse_output


def export(options: Namespace) -> int:
    parse_output(options.output, EXPORTERS)  # a bad name is reported first
    with JobReader(options.job) as job:
        count, name = export_rows(job.records(), options.output)
    print(f"{count} records in {name}", file=sys.stderr)
    return 0
