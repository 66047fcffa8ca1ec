"""Many small sites in one ``ladon crawl --refs`` at default settings. One in fifty is dead."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BIN, HERE, measure

sys.path.append(str(HERE.parent / "tests/support"))
from many_sites import many_sites


def crawl(sites, folder, flags):
    """The run's measure, if it saved each live page once and lists each dead site."""
    Path(folder, "sites.txt").write_text("\n".join(sites.urls))
    words = ["crawl", "--refs", "sites.txt", "--job", "job", "-O", "out.jsonl", *flags]
    result = measure([BIN / "ladon", *words], folder)
    if result.code != 2:
        raise SystemExit(f"exit code {result.code}:\n{result.log[-3000:]}")
    with Path(folder, "out.jsonl").open() as file:
        saved = sorted(json.loads(line)["url"] for line in file)
    if saved != sorted(sites.page_urls):
        raise SystemExit(f"saved {len(saved):,} records for {len(sites.page_urls):,} pages")
    listed = subprocess.check_output([BIN / "ladon", "failures", "job", "--json"], cwd=folder)
    if missing := [url for url in sites.dead_urls if url.encode() not in listed]:
        raise SystemExit(f"`ladon failures` omits {len(missing)} dead sites, such as {missing[0]}")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", default=["500x5", "2000x5", "2000x20"], metavar="SITESxPAGES"
    )
    options, flags = parser.parse_known_args()
    print(f"{'sites':>6}{'dead':>6}{'pages':>8}{'seconds':>9}{'MB':>6}")
    for size in options.sizes:
        count, pages = map(int, size.split("x"))
        with many_sites(count, pages) as sites, tempfile.TemporaryDirectory() as folder:
            result = crawl(sites, folder, flags)
        dead, saved = len(sites.dead_urls), len(sites.page_urls)
        print(f"{count:>6,}{dead:>6}{saved:>8,}{result.seconds:>9.1f}{result.megabytes:>6.0f}")


if __name__ == "__main__":
    main()
