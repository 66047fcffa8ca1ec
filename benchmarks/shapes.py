"""Crawls that are no plain tree: followed links, many rows a page, a long listing, many roots.

Name the parts to run, or none for all. Each figure is one whole process.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from harness import check, flags, ladon_run, measure
from matrix import OUT, stock
from server import serving

JOB = ["--job", "job"]


def timed(title, command, count):
    with tempfile.TemporaryDirectory() as folder:
        run = measure(command, folder)
        assert not run.code, run.log[-3000:]
        check(Path(folder, OUT), count)
    print(
        f"  {title:<32}{run.seconds:>7.2f} s{count / run.seconds:>9,.0f}/s{run.megabytes:>6.0f} MB",
        flush=True,
    )
    return run


def crawl(adapter, url, *more):
    return ladon_run(url, "-O", OUT, *more, adapter=f"shape_adapters:{adapter}")


def followed(counts=(20_000, 20_000, 1_000_000, 20_000, 20_000)):
    """/page/N is 2 KB of JSON with links to ten new pages, its parent and the first page."""
    for count in counts:
        with serving(leaves=count) as url:
            timed(f"{count:,} pages", crawl("Followed", url), count)
            if count == counts[0]:
                timed("  as a job", crawl("Followed", url, *JOB), count)


def rows():
    """/table/N has 100 rows, and there are 3,000 of them."""
    with serving() as url:
        timed("without a job", crawl("Tables", url), 300_000)
        timed("as a job", crawl("Tables", url, *JOB), 300_000)
        timed("Scrapy", stock(url, script="shape_spiders.py"), 300_000)


def listing():
    """/list/N has ten leaves and the next page, for 1,000 pages."""
    with serving(leaves=10_000) as url:
        for title, more in [("without a job", []), ("as a job", JOB)]:
            started = time.time()
            command = crawl("Listing", url, "--on-leaf", "shape_adapters:note_time", *more)
            first = float(re.search(r"record at (\S+)", timed(title, command, 10_000).log)[1])
            print(f"    the first record {first - started:.2f} s after the process started")


def roots(count=200_000):
    """The leaves are on six hosts, each of which gets a request every 2 ms at most."""
    pace = flags(DOWNLOAD_DELAY=0.002, RANDOMIZE_DOWNLOAD_DELAY=0)
    with serving(leaves=count, hosts=6) as url:
        timed("under one root", ladon_run(url, "-O", OUT, *pace), count)
        timed("a root for each", crawl("ManyRoots", url, *pace), count)
        timed("a root for each, as a job", crawl("ManyRoots", url, *pace, *JOB), count)


if __name__ == "__main__":
    for part in (followed, rows, listing, roots):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(f"{part.__name__}: {part.__doc__}")
            part()
