"""The spider among Scrapy's own runners, commands, stats and jobs."""

import json
import logging
import signal
import sys
from pathlib import Path

import pytest
import recipes
from running import (
    crawl,
    environment,
    finish,
    read_feed,
    run,
    scrapy_crawl,
    start,
    tree_arguments,
    until,
)
from scrapy.statscollectors import MemoryStatsCollector
from sites import reply
from trees import Listed, Tree, plant

from ladon import read_job

slow = pytest.mark.slow

SCRIPT = """
import sys
import scrapy
from scrapy import crawler
from scrapy.utils.log import configure_logging
from scrapy.utils.reactor import install_reactor
from trees import Tree
from ladon_scrapy import LadonSpider

kind, url, *reactor = sys.argv[1:]

class Other(scrapy.Spider):
    name, start_urls = "other", [url + "/0"]

    def parse(self, response):
        yield response.json()

settings = {"FEEDS": {"%(name)s.jsonl": {"format": "jsonlines"}}, "LOG_LEVEL": "INFO"}
settings |= {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
if reactor:
    settings["TWISTED_REACTOR"] = reactor[0]
if kind == "CrawlerRunner":
    install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
    configure_logging(settings)
runner = getattr(crawler, kind)(settings)
runner.crawl(LadonSpider, plugin=Tree(url))
runner.crawl(Other)
if kind == "CrawlerRunner":
    from twisted.internet import reactor
    runner.join().addBoth(lambda _: reactor.stop())
    reactor.run()
else:
    runner.start()
"""


def script(*words):
    Path("script.py").write_text(SCRIPT)
    return run(sys.executable, "script.py", *words)


@pytest.mark.parametrize(
    "kind",
    [
        "CrawlerProcess",
        *(pytest.param(k, marks=slow) for k in ("CrawlerRunner", "AsyncCrawlerProcess")),
    ],
)
def test_a_script_runs_it_beside_another_spider(site, kind):
    expected = plant(site, 2, 2)
    result = script(kind, site.url)
    assert result.returncode == 0 and "] ERROR" not in result.stderr, result.stderr
    assert sorted(row["path"] for row in read_feed("ladon.jsonl")) == expected
    assert [row["path"] for row in read_feed("other.jsonl")] == ["/0"]


@slow
def test_another_reactor_is_refused_by_the_settings_name(site):
    plant(site, 1, 1)
    result = script("CrawlerProcess", site.url, "twisted.internet.selectreactor.SelectReactor")
    assert "set TWISTED_REACTOR to" in result.stderr and "Traceback" not in result.stderr, (
        result.stderr
    )
    assert site.paths == ["/0"] and len(read_feed("other.jsonl")) == 1


def test_a_parser_bug_is_counted_as_scrapys_are_and_its_traceback_logged_once(site, caplog):
    caplog.set_level(logging.INFO)
    plugin = Listed([site / n for n in range(2000)], lambda ref, client: client.get(ref).nothing)
    result = crawl(plugin, {"CLOSESPIDER_ERRORCOUNT": 3})
    failed = result.counts[2]
    assert result.reason == "closespider_errorcount" and 3 <= failed < 500
    assert result.stats["spider_exceptions/AttributeError"] == failed
    assert result.stats["log_count/ERROR"] >= failed and caplog.text.count("Traceback") == 1


def test_stats_whose_counters_only_rise(site):
    class Rising(MemoryStatsCollector):
        def inc_value(self, key, count=1, start=0):
            assert count >= 0, key
            super().inc_value(key, count, start)

    expected = plant(site, 2, 2)
    result = crawl(Tree(site.url), {"STATS_CLASS": Rising})
    assert (result.reason, result.paths) == ("finished", expected)


def test_spider_state_is_kept_in_the_job():
    def count_runs(self):
        state = self.crawler.spider.state
        state["runs"] = state.get("runs", 0) + 1

    settings = {"JOBDIR": "job", "EXTENSIONS": {recipes.with_hook("spider_idle", count_runs): 1}}
    states = [crawl(Listed("a"), settings).crawler.spider.state for _ in range(2)]
    assert states == [{"runs": 1}, {"runs": 2}]


def test_an_argument_for_a_feeds_name():
    feeds = {"FEEDS": {"%(region)s.jsonl": {"format": "jsonlines"}}}
    assert crawl(Listed("a"), feeds, region="eu").reason == "finished"
    assert read_feed("eu.jsonl") == [{"value": "a"}]


class ObjectId:
    def __str__(self):
        return "65a1"


@pytest.mark.parametrize("feeds", [{}, {"FEEDS": {}}])
def test_a_job_keeps_an_id_that_a_pipeline_added(feeds):
    inserts = recipes.with_hook("process_item", lambda self, item: item | {"_id": ObjectId()})
    result = crawl(Listed("ab"), {"JOBDIR": "job", "ITEM_PIPELINES": {inserts: 1}} | feeds)
    assert (result.reason, result.counts) == ("finished", (2, 2, 0, 0, 0))
    assert feeds or [row["_id"] for row in result.records] == ["65a1"] * 2


def test_with_no_feed_a_job_takes_any_object_that_a_pipeline_added():
    inserts = recipes.with_hook("process_item", lambda self, item: item | {"row": object()})
    result = crawl(Listed("a"), {"JOBDIR": "job", "ITEM_PIPELINES": {inserts: 1}, "FEEDS": {}})
    assert result.reason == "finished"
    assert list(read_job("job")) == [{"value": "a", "row": "<object>"}]


def test_a_job_keeps_an_id_that_the_callback_added():
    plugin = Listed("a", lambda ref, client: {"name": ref})
    result = crawl(plugin, {"JOBDIR": "job"}, on_leaf=lambda row, _: row.update(_id=ObjectId()))
    assert (result.reason, result.records) == ("finished", [{"name": "a", "_id": "65a1"}])


def test_the_callback_is_the_last_pipeline_in_the_start_up_log(caplog):
    caplog.set_level(logging.INFO)
    order = []
    theirs = recipes.with_hook("process_item", lambda self, item: order.append("theirs") or item)
    crawl(Listed("a"), {"ITEM_PIPELINES": {theirs: 1000}}, on_leaf=lambda *_: order.append("ours"))
    (line,) = [text for text in caplog.messages if text.startswith("Enabled item pipelines")]
    assert line.endswith("'ladon_scrapy.spider.pipelines.CallbackPipeline']")
    assert order == ["theirs", "ours"]


def test_items_that_a_middleware_adds_to_a_constructors_request_are_saved(site):
    class Connects:
        name = "connects"

        def __init__(self, client):
            client.get(site / "hello")
            vars(self).update(vars(Listed("a")))

    result = crawl(Connects, {"SPIDER_MIDDLEWARES": {recipes.AddsToStart: 1}})
    assert result.reason == "finished" and {"name": "before the start"} in result.records


@pytest.mark.parametrize("job", [None, "job"])
def test_with_no_feed_the_last_pipeline_may_return_nothing(job):
    stores = recipes.with_hook("process_item", lambda self, item: None)
    result = crawl(Listed("ab"), {"JOBDIR": job, "ITEM_PIPELINES": {stores: 1}, "FEEDS": {}})
    assert (result.reason, result.counts) == ("finished", (2, 2, 0, 0, 0))


@pytest.mark.parametrize("job", [None, "job"])
@pytest.mark.parametrize("path", ["/", "/0", "/0/1", "/0/1/0"])
def test_a_filtered_request_leaves_the_run_clean(site, path, job):
    kept = [leaf for leaf in plant(site, 2, 2, 2) if not leaf.startswith(path)]
    filters = recipes.on_requests(lambda q, _: None if q.url == site.url + path else q)
    for _ in range(2 if job else 1):
        result = crawl(Tree(site.url, 2), {"JOBDIR": job, "SPIDER_MIDDLEWARES": {filters: 1}})
        dropped = int(path == "/0/1/0")
        assert (result.reason, result.paths) == ("finished", kept)
        assert result.counts == (len(kept) + dropped, len(kept), 0, dropped, 0)
    assert path not in site.paths and len(site.paths) == len(set(site.paths))


@slow
def test_scrapys_other_commands(site):
    plant(site, 1, 1)
    env = environment(SCRAPY_SETTINGS_MODULE="ladon_scrapy.settings")
    off = ["-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"]

    def scrapy(*words):
        result = run("scrapy", *words, *off, env=env)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    for spider in ([], ["--spider", "ladon"]):
        assert scrapy("shell", *spider, site / "0", "-c", "response.status").stdout == "200\n"
        fetched = scrapy("fetch", *spider, site / "0")
        assert json.loads(fetched.stdout or "{}").get("path") == "/0", fetched.stderr
    assert "use `ladon try`" in scrapy("parse", "--spider", "ladon", site / "0").stderr
    assert scrapy("check").returncode == 0


@pytest.mark.parametrize(
    "name", ["out.csv", *(pytest.param(n, marks=slow) for n in ("out.json", "out.parquet"))]
)
def test_a_hangup_stops_the_run_and_keeps_its_rows(site, name):
    plant(site, 1, 50)
    site.routes["/0/7"] = reply(delay=60)
    process = scrapy_crawl(
        *tree_arguments(site), "-O", name, "-s", "LADON_SUMMARY_FILE=s.json", launch=start
    )
    until(lambda: len(site.paths) == 52)
    process.send_signal(signal.SIGHUP)
    result, summary = finish(process), json.loads(Path("s.json").read_text())
    assert (result.returncode, summary["outcome"]) == (1, "interrupted"), result.stderr
    assert len(read_feed(name)) == summary["saved"] == 49
