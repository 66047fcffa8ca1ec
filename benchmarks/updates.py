"""A full crawl, an edit to 1% of the pages, and an update: with versions, ETags or Scrapy's cache.

/catalogue/N lists 1,000 articles with their versions. /article/N is 40 KB of HTML, gzipped, with
an ETag. /edit/N changes N% of the articles. Each figure is one whole process.
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import flags, ladon_run, measure, server_report
from matrix import OUT, stock
from server import Site, serving


def ours(url, count, versions):
    more = "--job", "job", "--update", "-O", OUT
    return ladon_run(url, *more, adapter="shape_adapters:Articles", count=count, versions=versions)


def scrapy(url, count):
    policy = "scrapy.extensions.httpcache.RFC2616Policy"
    cache = flags(HTTPCACHE_ENABLED=1, HTTPCACHE_POLICY=policy, HTTPCACHE_DIR="cache")
    return stock(url, "-a", f"count={count}", *cache, script="shape_spiders.py")


CONTENDERS = {
    "versions": lambda url, count: ours(url, count, True),
    "ETags": lambda url, count: ours(url, count, False),
    "Scrapy": scrapy,
}


def check(path, count, edition):
    site, seen = Site(), bytearray(count)
    site.edition = edition
    with path.open() as file:
        for row in map(json.loads, file):
            assert (row["name"], row["price"]) == ("item", site.price(row["id"]) + 0.5), row
            seen[row["id"]] += 1
    assert seen.count(1) == count


def compare(name, count):
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        full = None
        for edition, title in enumerate(("full crawl", "update")):
            server_report(url, f"edit/{edition}")
            (parsed := Path(folder, "parsed")).write_bytes(b"")
            run = measure(CONTENDERS[name](url, count), folder)
            assert not run.code, run.log[-3000:]
            check(Path(folder, OUT), count, edition)
            seen = server_report(url)
            full = full or (run.seconds, seen["sent"])
            print(
                f"{name:<9}{title:<11}{run.seconds:>7.1f} s{full[0] / run.seconds:>6.1f}x"
                f"{len(seen['arrivals']):>9,} asked{parsed.stat().st_size:>9,} parsed"
                f"{seen['sent'] / 1e6:>7.0f} MB sent{seen['sent'] / full[1]:>7.1%}"
                f"{run.megabytes:>6.0f} MB peak",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CONTENDERS)
    parser.add_argument("--pages", type=int, default=100_000, help="a multiple of 1,000")
    options = parser.parse_args()
    for contender in options.only or CONTENDERS:
        compare(contender, options.pages)
