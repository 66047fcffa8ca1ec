"""Scrapy's retry settings, stats and subclasses, with our middleware in the stock one's place."""

import pytest
from running import crawl
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.settings import default_settings
from sites import in_turn, reply, reset
from trees import Listed
from ways import by_sync_client

from ladon_scrapy.middlewares.retry import BackoffRetryMiddleware
from ladon_scrapy.middlewares.robots import RobotsMiddleware

PLAIN = {"LADON_CLIENT": {"backoff_base_seconds": 0}, "LADON_OUTAGE_PATIENCE": 0}


class Banned(Exception):
    pass


class BansTwice:
    def process_request(self, request):
        if request.meta.get("retry_times", 0) < 2:
            raise Banned


class AsPost:
    def process_request(self, request):
        return request.replace(method="POST", body=b"render") if request.method == "GET" else None


class OwnRetries(RetryMiddleware):
    pass


def test_ours_are_found_by_the_stock_classes():
    crawler = crawl(Listed(["leaf"]), {"RETRY_TIMES": 4, "RETRY_HTTP_CODES": [418]}).crawler
    retry = crawler.get_downloader_middleware(RetryMiddleware)
    assert isinstance(retry, BackoffRetryMiddleware)
    assert (retry.max_retry_times, retry.retry_http_codes) == (4, {418})
    assert isinstance(crawler.get_downloader_middleware(RobotsTxtMiddleware), RobotsMiddleware)


@pytest.mark.parametrize(
    ("exceptions", "bans_retried", "resets_retried"),
    [
        ([*default_settings.RETRY_EXCEPTIONS, Banned], True, True),
        (default_settings.RETRY_EXCEPTIONS, False, True),
        ([Banned], True, False),
    ],
)
def test_retry_exceptions(site, exceptions, bans_retried, resets_retried):
    settings = {"RETRY_EXCEPTIONS": exceptions, "RETRY_TIMES": 2}
    banning = settings | {"DOWNLOADER_MIDDLEWARES": {BansTwice: 600}}
    assert by_sync_client(lambda s: s.get(site / "a"), banning).ok == bans_retried
    site.default = in_turn(reset, reply("fine"))
    assert by_sync_client(lambda s: s.get(site / "a"), settings).ok == resets_retried


def test_a_get_that_a_middleware_sends_as_a_post_is_retried(site):
    site.default = in_turn(reply(status=503), reply("fine"))
    settings = {"DOWNLOADER_MIDDLEWARES": {AsPost: 725}}
    assert by_sync_client(lambda s: s.get(site / "a"), settings, retries=1).value == b"fine"
    assert [hit.method for hit in site.hits] == ["POST"] * 2


@pytest.mark.parametrize("stock", [550, None], ids=["beside ours", "in place of ours"])
def test_a_projects_own_retry_middleware_sends_a_post_once(site, stock):
    site.default = reply(status=503)
    settings = {"DOWNLOADER_MIDDLEWARES": {RetryMiddleware: stock, OwnRetries: 551}}
    by_sync_client(lambda s: (s.post(site / "post"), s.get(site / "get")), settings, retries=2)
    assert site.paths == ["/post", "/get", "/get", "/get"]


@pytest.mark.parametrize(
    ("settings", "meta", "priorities"),
    [
        ({}, {}, [0, -1, -2]),
        ({"RETRY_PRIORITY_ADJUST": 5}, {"max_retry_times": 3}, [0, 5, 10, 15]),
        ({}, {"priority_adjust": 2, "max_retry_times": None}, [0, 2, 4]),
        ({}, {"max_retry_times": 0}, [0]),
    ],
)
def test_priorities_limits_and_stats_are_scrapys(site, settings, meta, priorities):
    site.default, seen = reply(status=503), []

    class Spy:
        def process_request(self, request):
            seen.append(request.priority)

    settings = settings | {"DOWNLOADER_MIDDLEWARES": {Spy: 900}, "ROBOTSTXT_OBEY": False}
    leaves = Listed(["leaf"], lambda ref, client: client.get(site / "a", meta=meta).ok)
    stats = crawl(leaves, PLAIN | settings).stats

    assert seen == priorities and stats["retry/max_reached"] == 1
    retries = stats.get("retry/count", 0)
    assert retries == len(seen) - 1 == stats.get("retry/reason_count/503 Service Unavailable", 0)
