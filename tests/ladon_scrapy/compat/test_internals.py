"""What we rely on in Scrapy beyond its documentation, and stock behaviour that we work around."""

import asyncio
import re

from running import REPO, crawl
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.http import Headers, Response
from scrapy.statscollectors import MemoryStatsCollector
from sites import reply
from trees import Listed

from ladon import HttpClient
from ladon_scrapy.compat import components, internals


def test_private_modules_are_imported_in_one_place():
    pattern = re.compile(r"^\s*from scrapy\S*\._|^\s*from scrapy\S* import .*\b_[a-z]", re.M)
    users = [
        path.parent.name
        for path in (REPO / "ladon_scrapy").rglob("*.py")
        if pattern.search(path.read_text())
    ]
    assert set(users) == {"compat"}


def test_the_methods_that_we_override_exist():
    assert callable(Crawler._update_logging) and callable(CookiesMiddleware._process_cookies)


def test_headers_are_a_dict_of_lists_under_their_first_spelling():
    lines = [(b"X-A", b"1"), (b"b", b"2"), (b"x-a", b"3")]
    ours = Headers()
    internals.put_raw_headers(ours, {b"X-A": [b"1", b"3"], b"b": [b"2"]})
    assert ours == Headers(lines) and internals.header(Headers(lines), b"x-a") == [b"1", b"3"]


def test_a_receiver_is_noticed():
    crawler = Crawler(Spider)

    def receiver():
        pass

    assert not internals.is_heard(crawler, signals.bytes_received)
    crawler.signals.connect(receiver, signals.bytes_received)
    assert internals.is_heard(crawler, signals.bytes_received)


def test_our_traffic_stats_equal_scrapys():
    request = Request(
        "http://a.test/b?c=d", method="POST", headers={"X-A": ["1", "22"]}, body=b"body"
    )
    response, found = Response(request.url, 404, {"X-B": "1"}, b"page"), []
    for cls in (DownloaderStats, components.TrafficStats):
        middleware = cls(stats := MemoryStatsCollector(Crawler(Spider)))
        middleware.process_request(request)
        middleware.process_response(request, response)
        found.append(stats.get_stats())
    assert found[0] == found[1]


def test_our_queue_keeps_priority_and_then_order():
    queue = components.PriorityQueue()
    for number, priority in enumerate([0, 2, 0, -1, 2]):
        queue.push(Request(f"http://a/{number}", priority=priority))
    assert [queue.pop().url[-1] for _ in range(len(queue))] == list("14023") and queue.pop() is None


def test_autothrottle_still_steers_our_slots(site):
    site.default = reply(delay=0.1)
    settings = {
        "AUTOTHROTTLE_ENABLED": True,
        "AUTOTHROTTLE_TARGET_CONCURRENCY": 1,
        "AUTOTHROTTLE_START_DELAY": 0.4,
    }
    crawl(Listed(range(4), lambda n, client: client.get(site / n).ok), settings)
    gaps = site.gaps()
    assert gaps[0] > 0.3 and min(gaps) > 0.05


def test_a_cookie_for_a_public_suffix_is_not_kept():
    sent = []

    class Answering:
        def process_request(self, request):
            sent.append(request.headers.get("Cookie"))
            return Response(
                request.url,
                headers={"Set-Cookie": ["wide=1; Domain=co.uk", "own=1; Domain=a.co.uk"]},
            )

    with HttpClient(settings={"DOWNLOADER_MIDDLEWARES": {Answering: 999}}) as client:
        for host in ("a.co.uk", "b.co.uk", "www.a.co.uk"):
            client.get(f"http://{host}/")
    assert sent == [None, None, b"own=1"]


def test_stock_scrapy_counts_a_record_that_its_feed_could_not_write():
    class Stock(Spider):
        name = "stock"

        async def start(self):
            yield {"a": len}

    quiet = {
        "TWISTED_REACTOR_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "COOKIES_ENABLED": False,
    }
    crawler = Crawler(Stock, quiet | {"FEEDS": {"out.jsonl": {"mode": "overwrite"}}})
    asyncio.run(crawler.crawl_async())
    assert [crawler.stats.get_value(k) for k in ("item_scraped_count", "finish_reason")] == [
        1,
        "finished",
    ]
