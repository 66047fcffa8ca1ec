"""One site, a hand-written spider and the equivalent adapter, and what each crawl shows."""

import asyncio
import gzip
import json
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import scrapy
from itemadapter import ItemAdapter
from running import read_feed
from scrapy import signals
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.http import Response
from sites import reply
from twisted.internet.defer import Deferred

from ladon import ChildListUnavailableError, Expansion, LeafUnavailableError
from ladon_scrapy import LadonSpider

# Where the defaults differ, this project has chosen.
PROJECT = {
    "AUTOTHROTTLE_ENABLED": False,
    "DEFAULT_REQUEST_HEADERS": {"Accept": "application/json"},
    "LADON_OUTAGE_PATIENCE": 0,  # or a 500 would make us ask whether the host is down
    "LOG_LEVEL": "INFO",
    "LOG_VERSIONS": [],
    "REFERER_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
    "TELNETCONSOLE_ENABLED": False,
    "USER_AGENT": "project",
}
PAGES = {
    "/": {"links": ["/a", "/b"]},
    **{f"/{shelf}": {"links": [f"/{shelf}/{n}" for n in (1, 2, 3)]} for shelf in "ab"},
    **{f"/{shelf}/{n}": {"names": [f"{shelf}{n}"]} for shelf in "ab" for n in (1, 2)},
    "/a/3": {"names": ["a3z", "a3x", "a3y"]},
    "/b/3": {"names": []},
}
_META = ("depth", "is_start_request", "redirect_urls", "retry_times", "mark")
_STATS = (
    "custom/",
    "deltafetch/",
    "depth/",
    "downloader/request_count",
    "downloader/request_method_count/",
    "downloader/response_count",
    "downloader/response_status_count/",
    "file_",
    "httpcache/",
    "httpcompression/response_count",
    "item_dropped",
    "item_scraped_count",
    "offsite/",
    "request_depth",
    "response_received_count",
    "retry/count",
    "robotstxt/forbidden",
    "scheduler/enqueued",
    "scrapy-zyte-api/success",
    "spider_exceptions/",
    "urllength/",
)
_OWN_HEADERS = ("host", "accept-encoding", "connection", "content-length")


def on_reactor(coroutine):
    return Deferred.fromFuture(asyncio.ensure_future(coroutine))


def serve(site):
    site.routes |= {path: reply(page) for path, page in PAGES.items()}
    site.default = lambda call: reply({"names": [call.hit.path]})(call)


def gzipped(page):
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    return reply(gzip.compress(json.dumps(page).encode()), headers=headers)


class HandWritten(scrapy.Spider):
    name = "shop"
    request_meta = {}

    def request(self, path, callback):
        url = path if "://" in path else self.url + path
        return scrapy.Request(url, callback, meta=deepcopy(self.request_meta))

    async def start(self):
        yield self.request("/", self.home)

    def home(self, response):
        for link in json.loads(response.body)["links"]:
            yield self.request(link, self.shelf)

    def shelf(self, response):
        for link in json.loads(response.body)["links"]:
            yield self.request(link, self.product)

    def product(self, response):
        for name in json.loads(response.body)["names"]:
            yield {"name": name}


class Adapter:
    name = "shop"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders, self.sink = url, self, [self], self

    def page(self, path, client, unavailable=ChildListUnavailableError):
        result = client.get(path if "://" in path else self.url + path)
        if not result.ok or result.meta["status_code"] != 200:
            raise unavailable(path)
        return json.loads(result.value)

    def discover(self, client):
        return self.page("/", client)["links"]

    def expand(self, ref, client):
        return Expansion(None, self.page(ref, client)["links"])

    def consume(self, ref, client):
        for name in self.page(ref, client, LeafUnavailableError)["names"]:
            yield {"name": name}


class Ours(LadonSpider):
    name = "shop"


@dataclass
class Case:
    settings: object = field(default_factory=dict)
    """A dict, or a function of the site and a folder that returns one. ``...`` unsets a name."""
    routes: object = None
    """A function of the site that returns routes to add."""
    attributes: dict = field(default_factory=dict)
    meta: dict = field(default_factory=dict)
    runs: int = 1
    outcome: str = "finished"
    ignore: tuple = ()
    """The headers, signals and stats that are left out of the comparison."""


class Observer:
    def __init__(self, crawler):
        self.seen = []
        self._handlers = {
            name: self._handler(name)
            for name in ("item_scraped", "item_dropped", "item_error", "spider_error")
        }
        for name, handler in self._handlers.items():
            crawler.signals.connect(handler, getattr(signals, name))

    def _handler(self, name):
        def handler(response, item=None):
            facts = [name, item and ItemAdapter(item).asdict()]
            if isinstance(response, Response):
                meta = {key: response.meta[key] for key in _META if key in response.meta}
                facts += [response.url, response.status, meta, response.request.priority]
                facts += ["cached" in response.flags]
            self.seen.append(facts)

        return handler


async def observe(case, site, side):
    """Crawl with one of the two spiders. Returns what it showed, and the last crawler."""
    serve(site)
    site.routes |= case.routes(site) if case.routes else {}
    (folder := Path(side).resolve()).mkdir()
    chosen = case.settings(site, folder) if callable(case.settings) else case.settings
    feed = {f"{folder}/out.jsonl": {"format": "jsonlines"}}
    settings = {k: v for k, v in (PROJECT | {"FEEDS": feed} | chosen).items() if v is not ...}
    if side == "ours":
        base, arguments = Ours, {"plugin": Adapter(site.url), "min_records": 0}
        settings["LADON_REQUEST_META"] = case.meta
    else:
        base, arguments = HandWritten, {"url": site.url, "request_meta": case.meta}
    shown = {"signals": [], "stats": []}
    for _ in range(case.runs):
        runner = AsyncCrawlerRunner(settings)
        crawler = runner.create_crawler(type("Shop", (base,), dict(case.attributes)))
        observer = Observer(crawler)
        await asyncio.wait_for(runner.crawl(crawler, **arguments), 60)
        shown["signals"] += [facts for facts in observer.seen if facts[0] not in case.ignore]
        stats = crawler.stats.get_stats().items()
        shown["stats"] += [
            s for s in stats if s[0].startswith(_STATS) and not s[0].startswith(case.ignore)
        ]
    left_out = (*_OWN_HEADERS, *case.ignore)
    shown["requests"] = [
        [hit.method, hit.target, hit.body.decode(), headers_of(hit, left_out)] for hit in site.hits
    ]
    shown["items"] = [row for path in folder.glob("out*") for row in read_feed(path)]
    return {
        kind: Counter(json.dumps(row, sort_keys=True).replace(site.host, "SITE") for row in rows)
        for kind, rows in shown.items()
    }, crawler


def headers_of(hit, left_out):
    return {k.lower(): v for k, v in hit.headers.items() if k.lower() not in left_out}


async def compare(case, new_site):
    """Run both spiders side by side, each on a copy of the site. Returns what they agree on."""
    (theirs, _), (ours, crawler) = await asyncio.gather(
        observe(case, new_site(), "theirs"), observe(case, new_site(), "ours")
    )
    summary, stats = crawler.spider.run.summary, crawler.stats.get_stats()
    differences = [
        f"{kind}, only {side}: {row} x {count}"
        for kind in theirs
        for side, one, other in (("Scrapy", theirs, ours), ("ours", ours, theirs))
        for row, count in (one[kind] - other[kind]).items()
    ]
    assert not differences, "\n".join([*differences, str(summary.message)])
    assert stats["finish_reason"] == case.outcome, summary.message
    if case.outcome in ("finished", "partial"):
        assert stats["ladon/pending"] == 0
    return ours
