"""Each setting and component gives the same crawl under our spider as under a hand-written one.

test_differential.py runs this under pytest-twisted, which installs a reactor for its process.
"""

import asyncio

import pytest
import pytest_twisted
import recipes as r
from differential import PAGES, Case, compare, gzipped, observe, on_reactor
from scrapy import Request
from scrapy.exceptions import CloseSpider, DropItem
from sites import in_turn, redirect, reply


def chain(kind, components, first, **options):
    """The first component is the nearest to the spider, or the first to get an item."""
    step = 1 if kind == "ITEM_PIPELINES" else -1
    places = {component: first + step * n for n, component in enumerate(components)}
    return Case({kind: places, **options.pop("settings", {})}, **options)


def spider_side(*components, **options):
    return chain("SPIDER_MIDDLEWARES", components, 550, **options)


def downloader(*components, **options):
    return chain("DOWNLOADER_MIDDLEWARES", components, 540, **options)


def pipelines(*components, **options):
    return chain("ITEM_PIPELINES", components, 100, **options)


def extension(name, function):
    return Case({"EXTENSIONS": {r.with_hook(name, function): 0}})


def once(path, route):
    return lambda site: {path: in_turn(route, reply(PAGES[path]))}


def always(path, route):
    return lambda site: {path: route}


def without(end):
    return r.on_requests(lambda request, _: None if request.url.endswith(end) else request)


def refuses_input(end, error=r.IgnoreRequest):
    def hook(self, response):
        r.refuse(response.url.endswith(end), error)

    return r.with_hook("process_spider_input", hook)


def raises_on(name, error=KeyError):
    return r.on_items(lambda item, _: r.refuse(item["name"] == name, error) or item)


def checks_content_type(self, response):
    r.refuse(b"json" not in response.headers.get("Content-Type", b""))


def only_the_site(request, response):
    assert request.url.startswith("http://127.0.0.1:")
    return request if response is None or "/b/" not in request.url else None


def cache(**more):
    return lambda site, folder: {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(folder), **more}


def feed(name, **options):
    return lambda site, folder: {"FEEDS": {f"{folder}/{name}": options}}


def files(site, folder):
    wants = r.with_hook("process_item", lambda self, item: item | {"file_urls": [site / "file"]})
    forgets = r.with_hook("process_item", lambda self, item: item | {"files": len(item["files"])})
    order = {wants: 1, "scrapy.pipelines.files.FilesPipeline": 2, forgets: 3}
    return {"ITEM_PIPELINES": order, "FILES_STORE": str(folder / "files")}


BROKEN = always("/a/1", reply("not JSON"))
MOVED = always("/a/1", redirect("/moved"))
COOKIE = always("/", reply(PAGES["/"], headers={"Set-Cookie": "session=1"}))
REFERER = {"REFERER_ENABLED": True}
ELSEWHERE = always("/b", reply({"links": ["/b/1", "http://localhost:1/x"]}))
NO_A1 = r.on_items(lambda item, _: None if item["name"] in ("a1", "a3x") else item)
COPIES = r.on_items(lambda item, response: {**item, "url": response.url})
POLICY = "scrapy.extensions.httpcache.RFC2616Policy"
USER_AGENT = "scrapy.downloadermiddlewares.useragent.UserAgentMiddleware"
DEFAULT_HEADERS = "scrapy.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware"
REFRESH = reply(
    '<meta http-equiv="refresh" content="0; url=/moved">', headers={"Content-Type": "text/html"}
)


class SwitchesOff:
    def update_settings(self, settings):
        settings["DOWNLOADER_MIDDLEWARES"][USER_AGENT] = None


class Replaces:
    """As scrapy-poet does: it looks for the stock one's place."""

    def update_settings(self, settings):
        place = settings["DOWNLOADER_MIDDLEWARES_BASE"][USER_AGENT]
        own = r.with_hook("process_request", lambda _, request: request.headers.update({"A": "1"}))
        settings["DOWNLOADER_MIDDLEWARES"].update({USER_AGENT: None, own: place})


CASES = {
    # Settings of the stock spider middlewares
    "DEPTH_LIMIT": Case({"DEPTH_LIMIT": 1}),
    "DEPTH_PRIORITY": Case({"DEPTH_PRIORITY": 1}),
    "DEPTH_STATS_VERBOSE": Case({"DEPTH_STATS_VERBOSE": True}),
    "depth_reset": Case(meta={"depth_reset": True}),
    "URLLENGTH_LIMIT": Case(
        {"URLLENGTH_LIMIT": 60}, always("/b", reply({"links": ["/b/1", "/b/" + "x" * 60]}))
    ),
    "REFERER_ENABLED": Case(REFERER),
    "REFERRER_POLICY": Case(REFERER | {"REFERRER_POLICY": "origin"}),
    "Referrer-Policy header": Case(
        REFERER, always("/a", reply(PAGES["/a"], headers={"Referrer-Policy": "no-referrer"}))
    ),
    "Referer after a redirect": Case(REFERER, MOVED),
    "STICKY_META_KEYS": spider_side(r.MarksStart, settings={"STICKY_META_KEYS": ["mark"]}),
    # Spider middlewares: requests
    "edits start requests": spider_side(r.MarksStart),
    "adds items to the start": spider_side(r.AddsToStart),
    "filters the start request": spider_side(without("/")),
    "filters a root": spider_side(without("/a")),
    "filters a leaf": spider_side(without("/1")),
    "edits requests": spider_side(r.on_requests(lambda request, _: r.marked(request))),
    "rewrites URLs": spider_side(r.on_requests(lambda q, _: q.replace(url=q.url + "?v=2"))),
    "builds requests anew": spider_side(
        r.on_requests(lambda q, _: Request(q.url + "?n", q.callback))
    ),
    "allows only the site's URLs": spider_side(r.on_requests(only_the_site)),
    "judges requests by their page's body": spider_side(
        r.ObeysNofollow, routes=always("/a", reply(PAGES["/a"] | {"nofollow": True}))
    ),
    "adds a request with its own callback": spider_side(r.FetchesMore),
    "awaits a request": spider_side(r.AwaitsARequest),
    "retries a leaf": spider_side(r.RetriesUnlessData, routes=once("/a/1", reply("busy"))),
    "retries a root": spider_side(r.RetriesUnlessData, routes=once("/a", reply("busy"))),
    "retries the start": spider_side(r.RetriesUnlessData, routes=once("/", reply("busy"))),
    "retries in vain": spider_side(r.RetriesUnlessData, routes=always("/a/1", reply("busy"))),
    "retries beside a footer": spider_side(
        r.RetriesUnlessData, r.Footer, routes=once("/a/1", reply("busy"))
    ),
    # Spider middlewares: items
    "filters items": spider_side(NO_A1),
    "copies the response into items": spider_side(COPIES),
    "multiplies items": spider_side(r.Doubles),
    "adds an item before each response's": spider_side(r.Header),
    "adds an item after each response's": spider_side(r.Footer),
    "sorts between a header and a footer": spider_side(r.Header, r.Sorts, r.Footer),
    "filters under a footer": spider_side(without("/1"), NO_A1, r.Footer),
    "buffers, sorts and sums": spider_side(r.SortsAndSums),
    "sleeps": spider_side(r.Sleeps),
    "takes the spider": spider_side(r.TakesSpider),
    "is universal": spider_side(r.Universal),
    "holds items until idle": spider_side(r.UntilIdle),
    "comes from an add-on": Case({"ADDONS": {r.AddsAMiddleware: 1}}),
    # Spider middlewares: input and exceptions
    "counts its input": spider_side(
        r.with_hook("process_spider_input", lambda self, response: self.count(response.status))
    ),
    "checks Content-Type": spider_side(
        r.with_hook("process_spider_input", checks_content_type),
        routes=BROKEN,
        ignore=("spider_error", "spider_exceptions/"),
    ),
    "raises on input": spider_side(refuses_input("/a/1", KeyError), outcome="partial"),
    "handles an input error": spider_side(refuses_input("/a/1", KeyError), r.ReportsErrors),
    "a parser bug": Case(routes=BROKEN, outcome="partial"),
    "a parser bug under a header": spider_side(r.Header, routes=BROKEN, outcome="partial"),
    "handles a parser bug": spider_side(r.ReportsErrors, COPIES, routes=BROKEN),
    "handles a root's bug": spider_side(r.ReportsErrors, routes=always("/a", reply("not JSON"))),
    "catches a parser bug": spider_side(r.Catches, routes=BROKEN),
    "retries a parser bug": spider_side(r.RetriesErrors, routes=once("/a/1", reply("not JSON"))),
    "raises on output": spider_side(raises_on("a1"), outcome="partial"),
    "handles an output error": spider_side(raises_on("a3x"), r.ReportsErrors),
    # The downloader
    "USER_AGENT": Case({"USER_AGENT": "other"}),
    "DEFAULT_REQUEST_HEADERS": Case({"DEFAULT_REQUEST_HEADERS": {"X-Team": "data"}}),
    "a stock middleware switched off": Case({"DOWNLOADER_MIDDLEWARES": {USER_AGENT: None}}),
    "an add-on switches one off": Case({"ADDONS": {SwitchesOff: 1}}),
    "an add-on replaces one": Case({"ADDONS": {Replaces: 1}}),
    "default headers switched off": Case({"DOWNLOADER_MIDDLEWARES": {DEFAULT_HEADERS: None}}),
    "a meta refresh": Case({"METAREFRESH_ENABLED": True}, always("/a/1", REFRESH)),
    "cookies": Case(routes=COOKIE),
    "COOKIES_ENABLED": Case({"COOKIES_ENABLED": False, "USER_AGENT": "other"}, COOKIE),
    "compression": Case(routes=always("/a/1", gzipped(PAGES["/a/1"]))),
    "a redirect": Case(routes=MOVED),
    "REDIRECT_ENABLED": Case({"REDIRECT_ENABLED": False}, MOVED, outcome="partial"),
    "a 404": Case(routes=always("/a/1", reply(status=404)), outcome="partial"),
    "a 500 that passes": Case(routes=once("/a/1", reply(status=500))),
    "RETRY_ENABLED": Case(
        {"RETRY_ENABLED": False}, once("/a/1", reply(status=500)), outcome="partial"
    ),
    "RETRY_TIMES": Case({"RETRY_TIMES": 1}, always("/a/1", reply(status=500)), outcome="partial"),
    "RETRY_HTTP_CODES": Case({"RETRY_HTTP_CODES": [418]}, once("/a/1", reply(status=418))),
    "DOWNLOAD_MAXSIZE": Case(
        {"DOWNLOAD_MAXSIZE": 200}, always("/a/1", reply("x" * 300)), outcome="partial"
    ),
    "ROBOTSTXT_OBEY": Case(
        {"ROBOTSTXT_OBEY": True},
        always("/robots.txt", reply("User-agent: *\nDisallow: /a/1")),
        outcome="partial",
    ),
    "allowed_domains": Case(
        routes=ELSEWHERE,
        attributes={"allowed_domains": ["127.0.0.1"]},
        outcome="partial",
        ignore=("scheduler/", "offsite/domains"),
    ),
    "custom_settings": Case(attributes={"custom_settings": {"DEPTH_LIMIT": 1}}),
    "http_user": Case(meta={"http_user": "u", "http_pass": "p"}),
    "HTTPCACHE_ENABLED": Case(cache(), runs=2),
    "HTTPCACHE_POLICY": Case(
        cache(HTTPCACHE_POLICY=POLICY),
        always("/a/1", reply(PAGES["/a/1"], headers={"Cache-Control": "max-age=600"})),
        runs=2,
    ),
    "answers a request": downloader(r.Answers),
    "sends a POST": downloader(r.Posts),
    "retries a response": downloader(r.RetriesEmptyPages, routes=once("/a/1", reply())),
    "ignores a request": downloader(
        r.with_hook("process_request", lambda self, request: r.refuse(request.url.endswith("/a")))
    ),
    "ignores a response": downloader(
        r.with_hook(
            "process_response",
            lambda self, request, response: r.refuse(request.url.endswith("/1")) or response,
        )
    ),
    # Signals
    "request_scheduled": extension(
        "request_scheduled", lambda self, request: r.refuse(request.url.endswith("/2"))
    ),
    "response_received": extension("response_received", lambda self: self.count("responses")),
    "headers_received": extension("headers_received", lambda self: self.count("heads")),
    "spider_idle": extension("spider_idle", lambda self: self.count("idle")),
    # Pipelines and feeds
    "edits items": pipelines(r.with_hook("process_item", lambda self, item: item | {"n": 1})),
    "drops items": pipelines(r.Dedupes),
    "drops every item": pipelines(
        r.with_hook("process_item", lambda s, item: r.refuse(1, DropItem))
    ),
    "raises on an item": pipelines(
        r.with_hook(
            "process_item", lambda s, item: r.refuse(item["name"] == "a1", OSError) or item
        ),
        outcome="partial",
    ),
    "opens and closes": pipelines(r.OpensAndCloses),
    "downloads": Case(lambda site, _: {"ITEM_PIPELINES": {r.Downloads: 1}, "SITE": site.url}),
    "FilesPipeline": Case(files, ignore=("file_",)),
    "a feed's fields": Case(feed("out.csv", format="csv", fields={"name": "Name"})),
    "a feed in batches": Case(feed("out-%(batch_id)d.json", format="json", batch_item_count=2)),
    "a feed named by an attribute": Case(
        feed("out-%(region)s.xml", format="xml"), attributes={"region": "eu"}
    ),
}
# These write the rows of the plain crawl, in another format.
SAME_ROWS = ("a feed in batches", "a feed named by an attribute")


@pytest.fixture(scope="module")
def plain():
    return {}


@pytest.mark.parametrize("name", ["nothing", *CASES])
@pytest_twisted.ensureDeferred
async def test_both_spiders_agree(name, new_site, plain):
    shown = await on_reactor(compare(CASES.get(name, Case()), new_site))
    if name == "nothing":
        plain |= shown
        assert (shown["requests"].total(), shown["items"].total()) == (9, 7)
    elif plain:
        assert (shown == plain) == (name in SAME_ROWS), "the case must change the crawl"


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case({"CLOSESPIDER_ITEMCOUNT": 1}), "closespider_itemcount"),
        (Case({"CLOSESPIDER_PAGECOUNT": 2}), "closespider_pagecount"),
        (Case({"CLOSESPIDER_ERRORCOUNT": 1}), "closespider_errorcount"),
        (spider_side(raises_on("a2", CloseSpider)), "refused"),
    ],
)
@pytest_twisted.ensureDeferred
async def test_both_spiders_stop_for_the_same_reason(case, reason, new_site):
    """What else is under way at a stop is a matter of timing, for any spider."""
    many = reply({"links": [f"/b/{n}" for n in range(500)]})
    case.routes = lambda site: BROKEN(site) | {"/b": many}
    sides = asyncio.gather(*(observe(case, new_site(), side) for side in ("theirs", "ours")))
    assert [c.stats.get_value("finish_reason") for _, c in await on_reactor(sides)] == [reason] * 2
