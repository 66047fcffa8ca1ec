"""One load of a table, by Ladon or by dlt. Prints its seconds and its peak memory.

python loads.py ladon|dlt|dlt-arrow PLACE TABLE ROWS first|update

The clock starts after the imports, and includes making the rows. Each tool is given only the rows
that changed, and keeps its state in the working folder.
"""

import asyncio
import gc
import itertools
import json
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from importlib import import_module
from pathlib import Path

START = datetime(2027, 1, 1, tzinfo=UTC)
PAGE_ROWS = 5000  # dlt is much quicker with lists of rows than with single ones


def product(n, stock):
    return {
        "url": f"https://shop.example/products/{n}",
        "title": f"Product {n}, with a title of an ordinary length",
        "price": Decimal(n % 10_000) / 100,
        "stock": stock,
        "rating": n % 50 / 10,
        "on_sale": n % 7 == 0,
        "seen": START + timedelta(seconds=n),
        "tags": ["books", f"shelf {n % 100}"],
    }


def products(count, is_update):
    """An update sets the stock of every hundredth product to -1."""
    if is_update:
        return ((n, product(n, -1)) for n in range(100, count + 1, 100))
    return ((n, product(n, n % 50)) for n in range(1, count + 1))


class Job:
    """Stands for a job that has these records, so that no crawl is timed."""

    id = "benchmark"
    folder = Path()
    is_staged = True

    def __init__(self, records, revision):
        self.revision = revision
        self._records = records
        self._notes = Path("notes.json")

    def records(self, after, limit):
        return list(itertools.islice(self._records, limit))

    def removed_since(self, revision):
        return []

    def feed_notes(self):
        return json.loads(self._notes.read_text()) if self._notes.exists() else {}

    def note_feed(self, name, value):
        self._notes.write_text(json.dumps({name: value}))

    def commit(self, to_disk=False):
        pass


def ladon(place, table):
    """Through the feed exporter, with the calls that a run makes of it."""
    from scrapy import Spider
    from scrapy.crawler import Crawler
    from scrapy.statscollectors import MemoryStatsCollector

    import ladon_scrapy.feeds.tables.feed  # noqa: F401
    from ladon.engine.lifecycle import Outcome
    from ladon.jobs.records import StoredRecord
    from ladon_scrapy.feeds.extension import DurableFeedExporter

    crawler = Crawler(Spider, {"FEEDS": {f"{place}#shop.{table}": {"mode": "overwrite"}}})
    crawler.spider = Spider.from_crawler(crawler, "benchmark")
    crawler.stats = MemoryStatsCollector(crawler)

    async def export(job):
        feeds = DurableFeedExporter.from_crawler(crawler)
        await feeds.prepare(job)
        await feeds.finish(Outcome.FINISHED)

    def load(rows, is_update):
        # A changed record gets a higher seq. A job's ids are hashes, so they come in no order.
        records = (
            StoredRecord(seq, row, f"{n * 0x9E3779B97F4A7C15 % 2**64:016x}", n // 100)
            for seq, (n, row) in enumerate(rows, 10**9 if is_update else 1)
        )
        asyncio.run(export(Job(records, revision=int(is_update))))

    return load


def dlt(place, table, *, as_arrow=False):
    """With its fastest file format for each database, and lists kept as JSON, as Ladon has them.

    ``as_arrow`` has pyarrow type each page, so that dlt looks at no value. The rows must be alike.
    """
    import dlt
    import dlt.destinations.impl.duckdb.duck
    import dlt.destinations.impl.postgres.postgres
    import dlt.sources.helpers.requests  # which it would import during the load, as those below

    dlt.config["data_writer.disable_compression"] = True  # of its working files
    is_server = "://" in place
    import_module("sqlglot.dialects.postgres" if is_server else "sqlglot.dialects.duckdb")
    if not is_server:
        from dlt.common.libs.pyarrow import pyarrow
    destination = (dlt.destinations.postgres if is_server else dlt.destinations.duckdb)(place)

    def load(rows, is_update):
        pipeline = dlt.pipeline(table, "pipelines", destination=destination, dataset_name="shop")
        pages = itertools.batched((row for _, row in rows), PAGE_ROWS, strict=False)
        resource = dlt.resource(
            map(pyarrow.Table.from_pylist if as_arrow else list, pages),
            name=table,
            primary_key="url",
            write_disposition="merge",
            max_table_nesting=0,
        )
        pipeline.run(resource, loader_file_format="csv" if is_server else "parquet")

    return load


def main(tool, place, table, count, step):
    if "://" in place:
        import_module("psycopg" if tool == "ladon" else "psycopg2")
    elif place.endswith(".duckdb"):
        import_module("duckdb")
        import_module("pyarrow")
    tools = {"ladon": ladon, "dlt": dlt, "dlt-arrow": partial(dlt, as_arrow=True)}
    load = tools[tool](place, table)
    # What `ladon run` does to its process, for both tools.
    gc.freeze()
    gc.set_threshold(20_000, 10, 20)
    began = time.perf_counter()
    load(products(int(count), step == "update"), step == "update")
    seconds = time.perf_counter() - began
    # Not ru_maxrss, which starts at the parent's.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([seconds, int(kilobytes) / 1024]))


if __name__ == "__main__":
    main(*sys.argv[1:])
