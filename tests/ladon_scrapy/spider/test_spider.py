import asyncio
import json
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from running import crawl, read_feed, scrapy_crawl, tree_arguments, until
from scrapy import Request, signals
from scrapy.exceptions import DropItem, IgnoreRequest
from scrapy.http import Response
from sites import reply
from trees import AsyncTree, Listed, Node, Stages, Tree, plant

from ladon import CrawlPlan, Expansion, ExpansionNotReadyError, Ref
from ladon_scrapy import LadonSpider


@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("plugin", [Tree, AsyncTree])
def test_exactly_the_expected_records_under_jitter(site, plugin, levels):
    expected, pairs = plant(site, *[3] * (levels + 1), jitter=0.02), []

    async def on_leaf(record, parent):
        pairs.append((record, parent))

    result = crawl(
        plugin, plugin_args=json.dumps({"url": site.url, "levels": levels}), on_leaf=on_leaf
    )

    assert (result.reason, result.paths) == ("finished", expected)
    assert result.counts == (len(expected), len(expected), 0, 0, 0)
    assert sorted(pairs, key=str) == [(Node(path), Node(path[:-2])) for path in expected]
    assert 1 < site.most_at_once <= 8
    assert result.stats["scheduler/dequeued"] == len(site.paths) == len(set(site.paths))
    assert result.stats["response_received_count"] == len(site.hits)


def test_robots_and_autothrottle_are_on_by_default(site):
    plant(site, 1, 3)
    site.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /0/1")
    arguments = tree_arguments(site)[:-2]
    result = scrapy_crawl(*arguments, "-s", "AUTOTHROTTLE_DEBUG=1", "-O", "out.jsonl")
    assert result.returncode == 1 and "robots.txt disallows" in result.stderr
    assert "partial: 3 planned = 2 saved + 1 failed + 0 dropped + 0 pending" in result.stderr
    assert (
        "[scrapy.extensions.throttle] INFO: slot:" in result.stderr
        and "DEBUG:" not in result.stderr
    )
    assert len(read_feed("out.jsonl")) == 2 and "/0/1" not in site.paths


def test_no_leaf_starts_before_its_root_and_all_earlier_ones_are_expanded(site):
    plant(site, 3, 2, 2)
    before_the_answer = []

    def answer_last(call):
        until(lambda: site.to("/0/0/0") and site.to("/2/1"))
        time.sleep(0.2)  # for a leaf that should not start
        before_the_answer.extend(site.paths)
        reply({"path": "/1/1", "children": ["/1/1/0"]})(call)

    site.routes["/1/1"] = answer_last
    assert crawl(Tree(site.url, 2)).reason == "finished"
    assert {path[:2] for path in before_the_answer if path.count("/") == 3} == {"/0"}


def test_the_look_ahead_is_bounded():
    expanded, seen = [], []

    class Wide(Listed):
        def discover(self, client):
            return range(600)

        def expand(self, ref, client):
            expanded.append(ref)
            return Expansion(None, ["http://a/"] * 1000)

    async def consume(ref, client):
        if not seen:
            await asyncio.sleep(0.2)
            seen.append(len(expanded))
        raise ExpansionNotReadyError

    crawl(Wide([], consume))
    assert 50 <= seen[0] <= 50 + 256


def test_other_peoples_components_see_the_crawl(site):
    expected, seen = plant(site, 2, 2), Counter()

    class Downloader:
        def process_request(self, request, spider):
            request.headers["X-Theirs"] = spider.name

        async def process_response(self, request, response):
            seen["responses"] += 1
            return response

    class SpiderSide:
        def process_spider_input(self, response):
            seen["inputs"] += response.url.startswith("http")

        async def process_spider_output(self, response, result):
            async for item in result:
                seen[type(item).__name__] += 1
                yield item

    class Pipeline:
        def process_item(self, item):
            return {"path": item.path, "stamp": 1}

    settings = {
        "DOWNLOADER_MIDDLEWARES": {Downloader: 543},
        "SPIDER_MIDDLEWARES": {SpiderSide: 543},
    }
    result = crawl(Tree(site.url), settings | {"ITEM_PIPELINES": {Pipeline: 300}})

    assert seen == {"responses": 8, "inputs": 7, "Node": 4, "Request": 6}
    assert sorted(result.records, key=str) == [{"path": path, "stamp": 1} for path in expected]
    assert {hit.headers["X-Theirs"] for hit in site.hits} == {"ladon"}


@pytest.mark.parametrize("job", [None, "job"])
def test_every_fate_of_a_record_is_counted(job, caplog):
    class SpiderSide:
        async def process_spider_output(self, response, result):
            async for item in result:
                if item["value"] == "middleware bug":
                    raise KeyError("in the middleware")
                for _ in range({"filtered": 0, "doubled": 2}.get(item["value"], 1)):
                    yield item

    class Pipeline:
        async def process_item(self, item):
            await asyncio.sleep(0.01)
            if item["value"] == "dropped":
                raise DropItem("unwanted")
            if item["value"] == "pipeline bug":
                raise KeyError("in the pipeline")
            return {"forgotten": None, "unwritable": {"value": len}}.get(item["value"], item)

    called = []

    def on_leaf(record, parent):
        called.append(record)
        assert record != "callback bug"

    failing = ["middleware bug", "pipeline bug", "forgotten", "unwritable", "callback bug"]
    leaves = ["first", "filtered", "doubled", "dropped", *failing, "last"]
    settings = {
        "SPIDER_MIDDLEWARES": {SpiderSide: 1},
        "ITEM_PIPELINES": {Pipeline: 1},
        "JOBDIR": job,
    }

    result = crawl(Listed(leaves), settings, on_leaf=on_leaf)

    assert (result.reason, result.counts) == ("partial", (10, 3, 5, 2, 0))
    assert sorted(record["value"] for record in result.records) == [
        "doubled",
        "doubled",
        "first",
        "last",
    ]
    assert called.count("doubled") == 1 and "dropped" not in called
    assert all(f"[{leaf}]" in caplog.text for leaf in failing) and "in process_item" in caplog.text


@pytest.mark.parametrize("hook", ["open_spider", "close_spider"])
def test_a_pipeline_that_fails_to_open_or_close_is_fatal(hook):
    pipeline = type("Pipeline", (), {hook: lambda self: 1 / 0})
    result = crawl(Listed("a"), {"ITEM_PIPELINES": {pipeline: 1}})
    assert result.reason == "fatal" and "ZeroDivisionError" in result.summary.message


def test_a_spider_middleware_that_reads_no_output_does_not_hang_the_run(site):
    class Deaf:
        async def process_spider_output(self, response, result):
            return
            yield

    plugin = Listed("ab", lambda ref, client: client.get(site / ref).value)
    result = crawl(plugin, {"SPIDER_MIDDLEWARES": {Deaf: 1}})
    assert (result.reason, result.counts, len(site.paths)) == ("finished", (2, 0, 0, 2, 0), 2)


class Loses:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        crawler.signals.connect(self.scheduled, signals.request_scheduled)
        return self

    def scheduled(self, request):
        if request.url.endswith("/0/0"):
            raise IgnoreRequest

    def process_request(self, request):
        if request.url.endswith("/0/1"):
            return Request(request.url + "/anew")
        if request.url.endswith("/0/2"):
            raise IgnoreRequest("not wanted")
        if request.url.endswith("/0/3"):
            return request.replace(url=request.url[:-4] + "/0/1/anew", dont_filter=False)
        if request.url.endswith("/0/6"):
            return Request(request.url + "/elsewhere", callback=lambda response: None)
        if request.url.endswith("/0/4"):
            return Request(request.url[:-1] + "moved", meta=request.meta)
        return (
            Response(request.url, body=b'{"path": "made up"}')
            if request.url.endswith("5")
            else None
        )


def test_no_call_hangs_whatever_a_middleware_does(site, caplog):
    plant(site, 1, 7)
    result = crawl(Tree(site.url), {"DOWNLOADER_MIDDLEWARES": {Loses: 1}})
    assert (result.counts, result.paths) == ((7, 3, 1, 3, 0), ["/0/1/anew", "/0/moved", "made up"])
    assert caplog.text.count("failed: the request was lost inside Scrapy") == 1


def test_calls_under_gather_in_a_constructor_and_from_a_thread(site, caplog):
    class Plugin(Listed):
        def __init__(self, client):
            super().__init__([client.post(site / "login").value.decode()], self)

        async def consume(self, ref, client):
            return {
                "path": ref,
                "n": len(await asyncio.gather(*(client.get(site / n) for n in range(30)))),
            }

    class Derived(Plugin):
        def __init__(self, **options):
            super().__init__(**options)

    assert crawl(Derived).records == [{"path": "/login", "n": 30}]
    threaded = Listed(
        [site.url], lambda ref, client: ThreadPoolExecutor(1).submit(client.get, ref).result()
    )
    assert (
        crawl(threaded).counts == (1, 0, 1, 0, 0) and "thread of the adapter's own" in caplog.text
    )


@pytest.mark.parametrize(
    ("error", "reason"), [("ExpansionNotReadyError", "not_ready"), ("ValueError", "fatal")]
)
def test_a_fatal_error_is_told_apart_and_keeps_what_came_before(site, error, reason):
    plant(site, 3, 2)
    site.routes["/1"] = reply({"raise": error})
    result = crawl(Tree(site.url))
    assert (result.reason, result.paths, result.summary.roots_left) == (reason, ["/0/0", "/0/1"], 2)
    assert ("Traceback" in result.summary.message) == (reason == "fatal")


def test_sys_exit_in_a_stage_or_a_callback_is_no_clean_end():
    def leave(value, _):
        return sys.exit(0) if value == "b" else value

    for result in (crawl(Listed("ab", leave)), crawl(Listed("ab"), on_leaf=leave)):
        assert (result.reason, result.records) == ("fatal", [{"value": "a"}])


def test_a_stop_leaves_unfinished_leaves_pending(site):
    plant(site, 1, 40)
    site.routes["/0/0"] = reply(delay=60)

    class Stubborn(Stages):
        def consume(self, ref, client):
            try:
                return super().consume(ref, client)
            except BaseException:
                return Node("made up")

    plugin = Tree(site.url)
    plugin.sink = Stubborn(site.url)
    result = crawl(plugin, {"CLOSESPIDER_ITEMCOUNT": 5})
    planned, saved, failed, _, pending = result.counts
    assert (result.reason, planned, failed, pending) == ("closespider_itemcount", 40, 0, 40 - saved)
    assert 5 <= saved == len(result.paths) < 40 and "made up" not in result.paths


def test_the_dry_pass_and_its_execution(site):
    expected, got = plant(site, 2, 2, 3), []
    site.routes["/1/1"] = reply(status=404)
    Path("out.jsonl").write_text("kept\n")

    dry = crawl(Tree(site.url, 2), plan_out="plan.jsonl", leaf_limit="5")

    wanted = expected[:5] + expected[6:9]
    plan = CrawlPlan.load("plan.jsonl")
    assert plan.leaves == tuple(Ref(site.url + path) for path in wanted)
    assert (dry.reason, len(plan.errors), Path("out.jsonl").read_text()) == ("partial", 1, "kept\n")
    assert not set(site.paths) & set(expected)
    site.hits.clear()

    done = crawl(
        AsyncTree(site.url, 2), plan="plan.jsonl", on_planned_leaf=lambda *pair: got.append(pair)
    )

    assert done.paths == sorted(site.paths) == wanted and done.reason == "partial"
    assert sorted(got, key=str) == [(Node(path), Ref(site.url + path)) for path in wanted]


def test_given_roots_are_strings_unless_the_expander_asks_for_refs(site):
    plant(site, 9, 1)
    kinds = []

    class Plain(Stages):
        def expand(self, ref, client):
            kinds.append((isinstance(ref, str), ref.url == str(ref)))
            return super().expand(ref, client)

    class Typed(Plain):
        def expand(self, ref: Ref[int], client):
            return super().expand(ref, client)

    Path("roots.txt").write_bytes(f"\ufeff{site.url}/3 \r\n\r\n# a note\r\n\t{site.url}/5".encode())
    plugin = Tree(site.url)
    plugin.expanders = [Plain(site.url)]
    assert crawl(plugin, refs="roots.txt").paths == ["/3/0", "/5/0"]
    plugin.expanders = [Typed(site.url)]
    assert crawl(plugin, ref=site / "7").paths == ["/7/0"]
    assert kinds == [(True, True), (True, True), (False, True)] and "/" not in site.paths


def test_shards_are_disjoint_and_complete_whatever_the_order_of_discovery(site):
    expected = plant(site, 12, 2)
    shares = []
    for k in (1, 2, 3):
        site.routes["/"] = reply({"children": [f"/{(n * 5 + k) % 12}" for n in range(12)]})
        shares += crawl(Tree(site.url), shard=f"{k}/3").paths
    assert sorted(shares) == sorted(expected)
    crawl(Tree(site.url), plan_out="plan.jsonl")
    shares = [crawl(Tree(site.url), plan="plan.jsonl", shard=f"{k}/5").paths for k in range(1, 6)]
    assert sorted(p for share in shares for p in share) == sorted(expected) and set(
        map(len, shares)
    ) == {4, 5}


def test_a_subclass_binds_a_plugin_to_a_name(site):
    expected, called = plant(site, 1, 2), threading.Event()

    class Shop(LadonSpider):
        name = "shop"
        plugin = Tree
        plugin_args = {"url": site.url}
        on_leaf = lambda record, parent: called.set()  # noqa: E731

    assert crawl(None, spider=Shop, _job="1", _version="2").paths == expected and called.is_set()


def test_request_meta_and_a_handler_of_the_users_own(site):
    class Handler:
        lazy = True

        async def download_request(self, request):
            return Response(request.url, body=json.dumps({"path": request.meta["mark"]}).encode())

        async def close(self):
            pass

    settings = {
        "DOWNLOAD_HANDLERS": {"http": Handler},
        "LADON_REQUEST_META": '{"mark": "m"}',
        "ROBOTSTXT_OBEY": False,
    }
    assert (
        crawl(Listed([site / "a", site / "b"], Stages("")), settings).paths == ["m", "m"]
        and not site.hits
    )


def test_switching_off_a_stock_middleware_switches_off_ours(site):
    plant(site, 1, 1)
    off = {"scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None}
    assert crawl(Tree(site.url), {"DOWNLOADER_MIDDLEWARES": off}).paths == ["/0/0"]
    assert not site.to("/robots.txt")
