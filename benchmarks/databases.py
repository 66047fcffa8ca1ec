"""Rows a second and peak memory of loading each database, at two sizes.

python benchmarks/databases.py [ROWS]
"""

import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from feeding import sql
from postgres import postgres

from ladon.jobs.records import StoredRecord
from ladon_scrapy.feeds.export import export_rows

START = datetime(2027, 1, 1, tzinfo=UTC)


def product(n):
    return {
        "url": f"https://shop.example/products/{n}",
        "title": f"Product {n}, with a title of an ordinary length",
        "price": Decimal(n % 10_000) / 100,
        "stock": n % 50,
        "rating": n % 50 / 10,
        "on_sale": n % 7 == 0,
        "seen": START + timedelta(seconds=n),
        "tags": ["books", f"shelf {n % 100}"],
    }


def load(target, count):
    """Runs in a process of its own. The time includes making the rows."""
    began = time.perf_counter()
    rows = (StoredRecord(n, product(n), str(n), n // 100) for n in range(1, count + 1))
    export_rows(rows, target, job_id="job")
    seconds = time.perf_counter() - began
    # Not ru_maxrss, which starts at the parent's.
    return seconds, int(
        re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    ) / 1024


def main(most):
    print(f"{'database':<12}{'rows':>10}{'rows/s':>10}{'peak MB':>10}")
    with tempfile.TemporaryDirectory() as folder, postgres() as url:
        places = {"SQLite": f"{folder}/x.sqlite", "DuckDB": f"{folder}/x.duckdb", "PostgreSQL": url}
        for name, place in places.items():
            for count in (most // 4, most):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    seconds, peak = pool.submit(load, f"{place}#t{count}", count).result()
                assert sql(place, f"SELECT count(*) AS n FROM t{count}") == [{"n": count}]
                print(f"{name:<12}{count:>10}{count / seconds:>10.0f}{peak:>10.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
