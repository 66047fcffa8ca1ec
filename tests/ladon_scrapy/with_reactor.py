"""Run by test_clients.py under pytest-twisted, which installs a reactor for its whole process."""

import logging

import pytest_twisted
from running import FAST, read_feed
from scrapy.crawler import CrawlerRunner
from scrapy.utils.log import configure_logging
from trees import Tree, plant

from ladon import HttpClient
from ladon_scrapy import LadonSpider


def test_a_client_beside_the_reactor_leaves_scrapys_logging_alone(site):
    configure_logging({"LOG_FILE": "host.log"})
    handlers = logging.root.handlers[:]
    with HttpClient() as client:
        assert client.get(site / "a").value == b"/a"
    assert logging.root.handlers == handlers


@pytest_twisted.inlineCallbacks
def test_the_spider_on_the_reactor(site):
    expected = plant(site, 2, 3)
    yield CrawlerRunner({"FEEDS": {"out.jsonl": {}}, **FAST}).crawl(
        LadonSpider, plugin=Tree(site.url)
    )
    assert sorted(record["path"] for record in read_feed("out.jsonl")) == expected
