"""What other packages read in our settings, and settings that must not be passed over."""

import logging
import re

import pytest
from running import REPO, crawl, run
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.extensions.feedexport import BlockingFeedStorage
from scrapy.squeues import LifoMemoryQueue
from sites import reply
from trees import Listed, Tree, plant

from ladon_scrapy import LadonSpider


def test_our_middlewares_are_found_by_the_stock_classes():
    class Bound(LadonSpider):
        allowed_domains = ["127.0.0.1"]

    crawler = crawl(Listed("a"), spider=Bound).crawler
    stock = (CookiesMiddleware, HttpCompressionMiddleware, OffsiteMiddleware, RedirectMiddleware)
    for found in map(crawler.get_downloader_middleware, stock):
        assert type(found).__module__.startswith("ladon_scrapy.")


def test_the_retried_statuses_are_a_list_of_integers():
    statuses = crawl(Listed("a")).crawler.settings.get("RETRY_HTTP_CODES")
    assert statuses == [408, 429, *range(500, 600)] and 503 in statuses


@pytest.mark.parametrize("job", [None, "job"])
def test_a_feed_with_no_mode_on_a_storage_that_cannot_append(job):
    stored = []

    class LikeS3(BlockingFeedStorage):
        supported_modes = frozenset({"create", "overwrite"})

        def __init__(self, uri, *, feed_options):
            assert feed_options["mode"] == "overwrite"

        def _store_in_thread(self, file):
            with file:
                file.seek(0)
                stored.append(file.read())

    feeds = {"FEEDS": {"s3://bucket/a.jsonl": {"format": "jsonlines"}}, "JOBDIR": job}
    assert crawl(Listed("ab"), feeds | {"FEED_STORAGES": {"s3": LikeS3}}).reason == "finished"
    assert [len(data.splitlines()) for data in stored] == [2]


def test_a_projects_memory_queue_holds_the_requests(site):
    pushed = []

    class Queue(LifoMemoryQueue):
        def push(self, request):
            pushed.append(request.url)
            super().push(request)

    plant(site, 1, 1)
    assert crawl(Tree(site.url), {"SCHEDULER_MEMORY_QUEUE": Queue}).reason == "finished"
    assert site / "0/0" in pushed


def test_logparsers_lines_are_there_when_asked_for(site, caplog):
    caplog.set_level(logging.INFO)
    plant(site, 1, 1)
    site.routes["/0/0"] = reply({"path": "/0/0"}, delay=0.15)
    crawl(Tree(site.url), {"LOGSTATS_INTERVAL": 0.05})
    assert re.search(r"Crawled [1-9] pages \(at \d+ pages/min\), scraped \d items", caplog.text)


@pytest.mark.parametrize("name", ["DOWNLOADER", "ITEM_PROCESSOR"])
def test_a_component_that_must_be_ours_is_named_even_if_an_add_on_chose_it(name, caplog):
    class Addon:
        def update_settings(self, settings):
            settings.set(name, "project.Own", "addon")

    assert crawl(Listed("a"), {"ADDONS": {Addon: 1}}).reason == "finished"
    assert f"own {name}, not project.Own" in caplog.text


class OwnOffsite(OffsiteMiddleware):
    pass


def test_what_has_no_effect_is_named(caplog):
    settings = {
        "RESPONSE_MAX_ACTIVE_SIZE": 1,
        "SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleFifoDiskQueue",
        "DUPEFILTER_CLASS": "scrapy.dupefilters.BaseDupeFilter",
    }
    own = {"DOWNLOADER_MIDDLEWARES": {OwnOffsite: 60}}
    assert crawl(Listed("a"), settings | own).reason == "finished"
    for name in [*settings, OwnOffsite]:
        assert f"{name} has no effect" in caplog.text


@pytest.mark.slow
def test_the_start_up_log_is_no_longer_than_a_stock_projects(tmp_path):
    def start_up(*words, cwd):
        quiet = ["-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"]
        log = run("scrapy", "crawl", *words, "-O", tmp_path / "out.jsonl", *quiet, cwd=cwd).stderr
        return log[: log.index("Spider opened")]

    run("scrapy", "startproject", "stock", ".")
    spider = "import scrapy\nclass Empty(scrapy.Spider): name = 'empty'"
    (tmp_path / "stock/spiders/empty.py").write_text(spider)
    ours = start_up("ladon", "-a", "plugin=ladon_scrapy.demo:DemoPlugin", cwd=REPO)
    assert ours.count("\n") <= start_up("empty", cwd=tmp_path).count("\n")
    assert "555" not in re.sub(r"0x\w+", "", ours)
