"""The Python and PostgreSQL manuals behind nginx, crawled by their links and saved as Markdown.

It needs Debian's nginx-light, python3.11-doc and postgresql-doc-15.
"""

import argparse
import compileall
import contextlib
import json
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import BIN, HERE, measure, peer, unthrottled
from manuals import OUT, WIDTH, Nginx, RunFailed, build_site, page_name


def ladon_crawl(*more, url):
    return [BIN / "ladon", "crawl", url, "-O", OUT, *unthrottled(WIDTH), *more]


def script(name, url):
    return [peer(name) / "python", HERE / f"contenders/corpus_{name}.py", url, WIDTH, OUT]


OURS = {
    "ladon crawl": ladon_crawl,
    "ladon crawl, 2 workers": partial(ladon_crawl, "--workers", 2),
    "ladon crawl, job": partial(ladon_crawl, "--job", "job"),
}
PEERS = {
    "Crawlee": partial(script, "crawlee"),
    "Scrapling": partial(script, "scrapling"),
    "Crawl4AI": partial(script, "crawl4ai"),
}
CONTENDERS = OURS | PEERS


def check(path, url, pages):
    """The megabytes of Markdown, if every page is there once, and nearly all have some."""
    with path.open(encoding="utf-8") as file:
        rows = [(row["url"], len(row["markdown"] or "")) for row in map(json.loads, file)]
    found = sorted(page_name(page.removeprefix(url)) for page, _ in rows)
    wanted = sorted(pages)
    if found != wanted:
        odd = sorted(set(found) ^ set(wanted))[:5]
        raise RunFailed(f"gave {len(found):,} records for {len(wanted):,} pages; see {odd}")
    if (empty := sum(not length for _, length in rows)) > len(rows) / 20:
        raise RunFailed(f"gave no Markdown for {empty:,} pages")
    return sum(length for _, length in rows) / 1e6


def run_once(name, url, pages):
    with tempfile.TemporaryDirectory() as folder:
        result = measure(CONTENDERS[name](url=url), folder)
        if result.code:
            raise RunFailed(f"failed:\n{result.log[-3000:]}")
        return result.seconds, check(Path(folder, OUT), url, pages)


def report(results, count):
    medians = {name: statistics.median(t for t, _ in runs) for name, runs in results.items()}
    fastest_peer = min((medians[name] for name in PEERS if name in medians), default=None)
    print(f"  {'':<24}{'runs':>5}{'seconds':>9}{'(min-max)':>16}{'pages/s':>9}{'MB of text':>12}")
    for name, runs in results.items():
        times = [seconds for seconds, _ in runs]
        spread = f"({min(times):.2f}-{max(times):.2f})"
        ratio = f"{fastest_peer / medians[name]:>8.1f}x the fastest peer" if fastest_peer else ""
        print(
            f"  {name:<24}{len(runs):>5}{medians[name]:>9.2f}{spread:>16}"
            f"{count / medians[name]:>9,.0f}{runs[0][1]:>12.1f}{ratio}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CONTENDERS, metavar="CONTENDER")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-rounds", type=int, default=1, help="a peer's run takes a minute")
    parser.add_argument("--copies", type=int, default=1, help="of each manual")
    options = parser.parse_args()
    results = {name: [] for name in CONTENDERS if not options.only or name in options.only}
    failures = []
    for package in ("ladon", "ladon_scrapy"):  # as pip has done for the peers
        compileall.compile_dir(HERE.parent / package, quiet=1)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with ProcessPoolExecutor(1) as pool:
            pages = list(pool.submit(build_site, root, options.copies).result())
        nginx = stack.enter_context(Nginx(root, server="gzip_static on; tcp_nodelay on;"))
        for turn in range(options.rounds):  # interleaved, so that a slow spell hits all alike
            for name in list(results):
                if name in PEERS and turn >= options.peer_rounds:
                    continue
                try:
                    results[name].append(run_once(name, f"{nginx.url}/", pages))
                except RunFailed as error:
                    failures.append(f"{name} {error}")
                    del results[name]
    print(
        f"{len(pages):,} pages, {os.cpu_count()} cores, {WIDTH} requests at once, "
        "whole-process times, median"
    )
    report(results, len(pages))
    if failures:
        raise SystemExit("\n\n".join(failures))


if __name__ == "__main__":
    main()
