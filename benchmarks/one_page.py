"""Processor time for one page of the manuals: Page's ways to read it, and bare parsel."""

import random
import sys
import time
from pathlib import Path

from harness import HERE
from manuals import MANUALS
from parsel import Selector

sys.path.append(str(HERE / "contenders"))
from manual_work import TEXT_NODES, WHOLE_TEXT, row_of

from ladon import Ok
from ladon_scrapy import Page

URL = "http://127.0.0.1/page.html"
META = {"url": URL, "headers": {"Content-Type": "text/html; charset=utf-8"}}
WAYS = {
    "parsel": lambda body: row_of(URL, Selector(body=body, type="html"), TEXT_NODES),
    "Page.css": lambda body: row_of(URL, Page(Ok(body, META)), TEXT_NODES),
    "Page.extract": lambda body: {"url": URL, **Page(Ok(body, META)).extract(**TEXT_NODES)},
    "whole text": lambda body: Page(Ok(body, META)).extract(**WHOLE_TEXT),
}


def main(rounds=3):
    bodies = [page.read_bytes() for home in MANUALS.values() for page in Path(home).rglob("*.html")]
    seconds = dict.fromkeys(WAYS, 0.0)
    dice = random.Random(0)
    for body in bodies * rounds:  # page by page, so that a slow spell hits all alike
        rows = {}
        for name, way in dice.sample([*WAYS.items()], len(WAYS)):
            started = time.process_time()
            rows[name] = way(body)
            seconds[name] += time.process_time() - started
        assert rows["parsel"] == rows["Page.css"] == rows["Page.extract"]
    print(f"{len(bodies):,} pages of {sum(map(len, bodies)) // len(bodies) // 1000} KB on average")
    for name, total in seconds.items():
        print(f"  {name:<14}{1000 * total / rounds / len(bodies):.2f} ms")


if __name__ == "__main__":
    main()
