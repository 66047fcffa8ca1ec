"""How well and how fast Ladon and its peers find the main content and metadata of labelled pages.

PAGES is an xz-compressed file with a JSON object on each line: ``set`` ("mixed" or "news"),
``url``, ``html`` and ``content``, and where they are labelled, ``title``, ``author`` and
``published``. The pages belong to their publishers, so they are no part of this project.
"""

import argparse
import json
import lzma
import re
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from statistics import mean, median
from urllib.parse import urlsplit

from harness import HERE, measure, peer

NAMES = ("ladon", "trafilatura", "crawl4ai", "scrapling")
FACTS = ("title", "author", "published")
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
_DESTINATION = r"\((?:<[^>\n]*>[^)\n]*|(?:[^()\\\n]|\\.|\([^()\n]*\))*+)\)"
_IMAGE = re.compile(rf"!\[(?:[^\]\\]|\\.)*+\]{_DESTINATION}")
_END_OF_LINK = re.compile(rf"\]{_DESTINATION}")


def words_of(markdown):
    """The words that a reader sees, so none of a link's address or an image."""
    text = _END_OF_LINK.sub(" ", _IMAGE.sub(" ", markdown)).replace(r"\_", "_")
    words = (word.strip("_") for word in re.findall(r"\w+", text))
    return [word for word in words if word]


def word_f1(page, result):
    found = Counter(word.lower() for word in words_of(result["markdown"]))
    wanted = Counter(word.lower() for word in words_of(page["content"]))
    both = found.total() + wanted.total()
    return 2 * (found & wanted).total() / both if both else 1


def runs_of_four(markdown):
    words = words_of(markdown)
    starts = range(max(len(words) - 3, 1)) if words else ()
    return Counter(tuple(words[start : start + 4]) for start in starts)


def shingle_f1(pairs):
    precisions = []
    recalls = []
    for page, result in pairs:
        found = runs_of_four(result["markdown"])
        wanted = runs_of_four(page["content"])
        shared = (found & wanted).total()
        recalls.append(shared / wanted.total())
        if found:
            precisions.append(shared / found.total())
    precision = mean(precisions)
    recall = mean(recalls)
    return 2 * precision * recall / (precision + recall)


def comparable(fact, value):
    text = " ".join((value or "").lower().split())
    return text[:10] if fact == "published" else text


def share_right(pairs, fact):
    right = [
        comparable(fact, result["metadata"][fact]) == comparable(fact, page[fact])
        for page, result in pairs
        if page.get(fact) and result["metadata"]
    ]
    return f"{mean(right):.2f}" if right else ""


def scores(pairs):
    mixed = [(page, result) for page, result in pairs if page["set"] == "mixed"]
    news = [(page, result) for page, result in pairs if page["set"] == "news"]
    return [
        f"{mean(word_f1(*pair) for pair in mixed):.3f}",
        f"{shingle_f1(news):.3f}",
        *(share_right(mixed, fact) for fact in FACTS),
    ]


def is_held_out(number, page):
    """A quarter of the sites, which no rule of Ladon's was fitted to."""
    site = urlsplit(page["url"] or "").hostname or str(number)
    return zlib.crc32(site.encode()) % 4 == 0


def run(name, pages):
    python = sys.executable if name == "ladon" else peer(name) / "python"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.jsonl")
        command = [python, HERE / "contenders/content_extractors.py", name, pages, out]
        ran = measure(command, folder, CRAWL4_AI_BASE_DIRECTORY=folder, **OFFLINE)
        if ran.code:
            sys.exit(f"{name} failed:\n{ran.log[-2000:]}")
        with out.open() as lines:
            return [json.loads(line) for line in lines]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", metavar="PAGES", type=Path)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--runs", type=int, default=1, help="the time is their median")
    arguments = parser.parse_args()
    with lzma.open(arguments.pages) as lines:
        pages = [json.loads(line) | {"html": None} for line in lines]

    results = {}
    milliseconds = {name: [] for name in arguments.only}
    for _ in range(arguments.runs):
        for name in arguments.only:
            results[name] = run(name, arguments.pages.resolve())
            milliseconds[name].append(1000 * mean(each["seconds"] for each in results[name]))

    print("| extractor | pages | mixed | news | title | author | published | ms a page |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.only:
        pairs = list(zip(pages, results[name], strict=True))
        held_out = [pair for number, pair in enumerate(pairs) if is_held_out(number, pair[0])]
        time = f"{median(milliseconds[name]):.2f}"
        for row in (
            [name, f"all {len(pairs)}", *scores(pairs), time],
            [name, f"{len(held_out)} held out", *scores(held_out), ""],
        ):
            print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
