"""What a job costs: beside no job, for an update of an unchanged site, and after many updates."""

import argparse
import json
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import manuals
from harness import BIN, check, ladon_run, measure, unthrottled
from server import serving

OUT = "out.jsonl"
_DAILY = """
import sys
from ladon import Expansion, Ref, RunConfig, run_plugin

class Window:
    name, concurrent = "window", True

    def __init__(self):
        self.source, self.expanders, self.sink = self, [self], self

    def discover(self, client):
        return ["all"]

    def expand(self, ref, client):
        numbers = range(1000 * day, 1000 * day + 3000)
        return Expansion(None, [Ref(f"http://127.0.0.1/{n}", version=1) for n in numbers])

    def consume(self, ref, client):
        return {"url": ref.url, "text": "x" * 200}

for day in range(*map(int, sys.argv[1:])):
    result = run_plugin(Window(), None, RunConfig(job_dir="job", update=True))
    assert not day or (result.update["added"], result.update["removed"]) == (1000, 1000)
"""


def finished(command, folder):
    run = measure(command, folder)
    assert not run.code, run.log[-3000:]
    return run


def overhead(rounds, count=100_000):
    """Small JSON leaves into a JSON Lines feed, with a job and without, in turns."""
    times = {"no job": [], "a job": []}
    with serving(roots=10, leaves=count // 10) as url:
        for _ in range(rounds):
            for name, more in [("no job", []), ("a job", ["--job", "job"])]:
                with tempfile.TemporaryDirectory() as folder:
                    times[name].append(finished(ladon_run(url, "-O", OUT, *more), folder).seconds)
                    check(Path(folder, OUT), count)
    for name, seconds in times.items():
        print(f"{count:,} leaves, {name}: {', '.join(f'{each:.1f}' for each in seconds)} s")
    extra = statistics.median(job / plain - 1 for plain, job in zip(*times.values(), strict=True))
    print(f"a job takes {extra:.0%} more time")


def links(rounds, copies=6):
    """`ladon crawl` of the manuals as Markdown, and then its update with nothing changed."""
    with tempfile.TemporaryDirectory() as root:
        with ProcessPoolExecutor(1) as pool:
            pages = len(pool.submit(manuals.build_site, Path(root), copies).result())
        with manuals.Nginx(root, server="gzip_static on; tcp_nodelay on;") as nginx:
            words = [BIN / "ladon", "crawl", f"{nginx.url}/", "--job", "job", "--update", "-O", OUT]
            for _ in range(rounds):
                with tempfile.TemporaryDirectory() as folder:
                    crawl = finished([*words, *unthrottled(32)], folder)
                    before = len(nginx.hits)
                    update = finished([*words, *unthrottled(32)], folder)
                    summary = json.loads(Path(folder, "job/summary.json").read_text())
                    assert not summary["added"] + summary["changed"] + summary["removed"], summary
                statuses = dict(Counter(hit.status for hit in nginx.hits[before:]))
                print(
                    f"{summary['records']:,} records of {pages:,} pages: the crawl "
                    f"{crawl.seconds:.1f} s, the update {update.seconds:.1f} s "
                    f"({update.seconds / crawl.seconds:.0%}), with the statuses {statuses}"
                )


def days(rounds):
    """3,000 live leaves, of which 1,000 are replaced each day. It makes no request."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "daily.py").write_text(_DAILY)
        for first, last in [(0, 10), (10, 20), (20, 190), (190, 200)]:
            run = finished([BIN / "python", "daily.py", first, last], folder)
            size = Path(folder, "job/journal.sqlite").stat().st_size
            seconds = run.seconds / (last - first)
            print(f"days {first + 1} to {last}: {seconds:.3f} s each, then {size / 1e6:.2f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, links, days)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for chosen in options.only or parts:
        parts[chosen](options.rounds)
