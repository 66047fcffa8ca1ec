"""Ways to run the product: the spider in this process, or a command in a process of its own."""

import asyncio
import csv
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from scrapy.crawler import Crawler

from ladon_scrapy.spider.spider import LadonSpider

REPO = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
FAST = {"AUTOTHROTTLE_ENABLED": False}


@dataclass
class Crawl:
    crawler: Crawler

    @property
    def summary(self):
        return self.crawler.spider.run.summary

    @property
    def stats(self):
        return self.crawler.stats.get_stats()

    @property
    def counts(self):
        """planned, saved, failed, dropped, pending"""
        names = ("planned", "saved", "failed", "dropped", "pending")
        return tuple(self.stats[f"ladon/{name}"] for name in names)

    @property
    def reason(self):
        assert self.stats["finish_reason_error"] == (self.stats["finish_reason"] != "finished")
        return self.stats["finish_reason"]

    @property
    def records(self):
        return read_feed("out.jsonl")

    @property
    def paths(self):
        return sorted(record["path"] for record in self.records)


def crawl(plugin, settings=None, spider=LadonSpider, **arguments):
    """Run the spider on a real engine. Its feed is out.jsonl, unless the settings name others."""
    usual = {"TWISTED_REACTOR_ENABLED": False, "LOG_VERSIONS": [], **FAST}
    usual["FEEDS"] = {"out.jsonl": {"format": "jsonlines", "mode": "overwrite"}}
    crawler = Crawler(spider, usual | (settings or {}))
    asyncio.run(asyncio.wait_for(crawler.crawl_async(plugin=plugin, **arguments), 100))
    return Crawl(crawler)


def read_feed(name):
    path = Path(name)
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    if path.suffix == ".xml":
        return [{f.tag: f.text for f in item} for item in ElementTree.parse(path).getroot()]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, strict=True))


def environment(**more):
    paths = {"PYTHONPATH": str(REPO / "tests/support"), "PATH": f"{BIN}:{os.environ['PATH']}"}
    return os.environ | paths | more


def start(*words, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen(list(map(str, words)), env=env or environment(), **options)


def finish(process, timeout=100):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*words, **options):
    return finish(start(*words, **options))


def scrapy_crawl(*words, launch=run):
    env = environment(SCRAPY_SETTINGS_MODULE="ladon_scrapy.settings")
    return launch("scrapy", "crawl", "ladon", *words, env=env)


def tree_flags(site, levels=1, plugin="trees:Tree"):
    """The flags of `ladon run` for a planted site."""
    arguments = json.dumps({"url": site.url, "levels": levels})
    return ["--plugin", plugin, "--plugin-args", arguments, "-s", "AUTOTHROTTLE_ENABLED=0"]


def tree_arguments(site, levels=1):
    """The same for `scrapy crawl`."""
    arguments = json.dumps({"url": site.url, "levels": levels})
    return [
        "-a",
        "plugin=trees:Tree",
        "-a",
        f"plugin_args={arguments}",
        "-s",
        "AUTOTHROTTLE_ENABLED=0",
    ]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value
