"""A Vue shop behind nginx, crawled by its links in a browser, four pages at once.

It needs Debian's chromium, nginx-light and libjs-vue. With --memory it runs only `ladon crawl`, and
shows the memory of all of its processes as the pages go by.
"""

import argparse
import compileall
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import BIN, HERE, environment, flags, measure, peer

from ladon_scrapy.browser.chromium import LIGHTER

sys.path.append(str(HERE.parent / "tests/support"))
from spa import Shop

TABS = 4
OUT = "out.jsonl"
# The same program for every contender, though Ladon would prefer a headless shell.
SETTINGS = flags(
    LADON_BROWSER=shutil.which("chromium"), LADON_BROWSER_TABS=TABS, AUTOTHROTTLE_ENABLED=0
)


def ladon_crawl(url):
    fields = ["--field=name=h1", "--field=price=.price"]
    return [BIN / "ladon", "crawl", url, *fields, "-O", OUT, *SETTINGS]


def ladon_run(url):
    plugin = ["--plugin", "rendered_adapter:Shop", "--plugin-args", json.dumps({"url": url})]
    return [BIN / "ladon", "run", *plugin, "-O", OUT, *SETTINGS]


def script(url):
    return [BIN / "python", HERE / "contenders/rendered_adapter.py", url, TABS, OUT]


def crawlee(mode, url):
    program = HERE / "contenders/rendered_crawlee.py"
    return [peer("crawlee-browser") / "python", program, mode, url, TABS, OUT]


CONTENDERS = {
    "ladon crawl": ladon_crawl,
    "ladon run": ladon_run,
    "run_plugin": script,
    "Crawlee": lambda url: crawlee("default", url),
    "Crawlee, tuned": lambda url: crawlee("tuned", url),
}


def check(path, pages):
    """Each page once, with its own data."""
    records = [json.loads(line) for line in path.read_text().splitlines()]
    found = sorted((int(r["url"].rpartition("/")[2]), r["name"], r["price"]) for r in records)
    if found != [(number, f"item {number}", "9.5") for number in range(pages)]:
        raise SystemExit(f"wrong records: {len(found)} of {pages}, such as {found[:3]}")


def time_each(names, url, pages, rounds, folder):
    seconds = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            run = measure(CONTENDERS[name](url), folder, CHROMIUM_SWITCHES=json.dumps(LIGHTER))
            if run.code:
                raise SystemExit(f"{name} ended with {run.code}:\n{run.log[-3000:]}")
            check(folder / OUT, pages)
            (folder / OUT).unlink()
            seconds[name].append(run.seconds)
            print(f"{name}: {run.seconds:.1f} s", file=sys.stderr, flush=True)
    print("| Crawler | Seconds | Pages a second |\n|---|---|---|")
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"| {name} | {median:.1f} | {pages / median:.1f} |")


def megabytes(process):
    """The proportional set size, which counts memory that the processes share only once."""
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total / 1024**2


def follow_memory(nginx, url, pages, folder):
    command = list(map(str, ladon_crawl(url)))
    quarters = [[] for _ in range(4)]
    started = time.perf_counter()
    with psutil.Popen(command, cwd=folder, env=environment(), stdout=subprocess.DEVNULL) as crawl:
        while crawl.poll() is None:
            done = sum(hit.target.startswith("/api/items/") for hit in nginx.hits)
            if 0 < done < pages:
                quarters[4 * done // pages].append(megabytes(crawl))
            time.sleep(2)
    print(f"{pages} pages in {time.perf_counter() - started:.0f} s")
    check(folder / OUT, pages)
    print("| Quarter of the pages | Median MB | Most MB |\n|---|---|---|")
    for number, samples in enumerate(quarters, 1):
        print(f"| {number} | {statistics.median(samples):.0f} | {max(samples):.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", action="append", choices=CONTENDERS)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    for package in ("ladon", "ladon_scrapy"):  # as pip has done for the peer
        compileall.compile_dir(HERE.parent / package, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shop = Shop(folder / "site", options.pages, related=True)
        with shop.server() as nginx:
            url = shop.url_of(nginx, 0)
            if options.memory:
                follow_memory(nginx, url, options.pages, folder)
            else:
                names = options.only or list(CONTENDERS)
                time_each(names, url, options.pages, options.rounds, folder)


if __name__ == "__main__":
    main()
