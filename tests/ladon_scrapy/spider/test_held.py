"""Whatever spider middlewares do with records, each leaf is counted and each record saved once."""

import json
import random
from pathlib import Path

import pytest
import recipes
from running import crawl, environment, finish, read_feed, start, until
from scrapy import Request
from scrapy.exceptions import CloseSpider
from shuffling import KINDS, Plugin, chain, expected, parts_by_leaf, settings_of
from sites import reply
from trees import Listed

from ladon_scrapy.spider import held

slow = pytest.mark.slow


def wanted_of(steps, leaves):
    parts = {leaf: expected(steps, leaf) for leaf in range(leaves)}
    saved = {leaf: names for leaf, names in parts.items() if names}
    failed = sum(names is None for names in parts.values())
    return saved, (leaves, len(saved), failed, leaves - len(saved) - failed, 0)


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=slow) for n in range(10, 80))]
)
def test_random_middlewares(site, seed):
    steps, called = chain(seed), []
    settings = settings_of(steps) | {"JOBDIR": "job" if seed % 2 else None}
    result = crawl(Plugin(site.url, 40), settings, on_leaf=lambda record, _: called.append(record))
    saved, counts = wanted_of(steps, 40)
    assert (parts_by_leaf(result.records), result.counts) == (saved, counts), steps
    assert len(called) == len(set(map(str, called)))


@pytest.mark.parametrize("seed", range(2))
@slow
def test_each_record_once_after_kills(site, seed):
    """Every chain here holds items back."""
    kinds = (*KINDS, "batch", "window")
    seed = [n for n in range(100) if {"batch", "window"} & {s.kind for s in chain(n, kinds)}][seed]
    Path("project.py").write_text(
        "from ladon_scrapy.settings import *\nfrom shuffling import chain, settings_of\n"
        f"globals().update(settings_of(chain({seed}, {kinds})))\nAUTOTHROTTLE_ENABLED = False"
    )
    site.default = reply(delay=0.01)
    arguments = json.dumps({"url": site.url, "leaves": 600})
    words = ["scrapy", "crawl", "ladon", "-a", "plugin=shuffling:Plugin", "-s", "JOBDIR=job"]
    words += ["-a", f"plugin_args={arguments}", "-O", "out.jsonl"]
    env = environment(SCRAPY_SETTINGS_MODULE="project")
    env["PYTHONPATH"] += ":."
    for _ in range(2):
        enough = len(site.hits) + random.Random(seed).randint(120, 170)
        process = start(*words, env=env, stderr=None)
        until(lambda: len(site.hits) >= enough)  # noqa: B023
        process.kill()
        assert finish(process).returncode == -9
    finish(start(*words, env=env))
    saved, counts = wanted_of(chain(seed, kinds), 600)
    assert parts_by_leaf(read_feed("out.jsonl")) == saved
    summary = json.loads(Path("job/summary.json").read_text())
    assert tuple(summary[n] for n in ("planned", "saved", "failed", "dropped", "pending")) == counts


@pytest.mark.parametrize("job", [None, "job"])
def test_a_leafs_records_are_saved_together_or_not_at_all(job):
    def consume(ref, client):
        yield {"leaf": ref}
        yield {"leaf": len if ref == "b" else ref}

    result = crawl(Listed("abc", consume), {"JOBDIR": job})
    assert result.counts == (3, 2, 1, 0, 0)
    assert sorted(row["leaf"] for row in result.records) == ["a", "a", "c", "c"]


@pytest.mark.parametrize("kind", ["idle", "filter"])
def test_past_the_limit_leaves_stop_waiting_and_no_record_is_lost(site, kind, monkeypatch):
    monkeypatch.setattr(held, "MOST_WAITING", 60)
    steps, counts = chain(0, [kind])[:1], []

    def look(self):
        counts.append(self.crawler.spider.run.counts())

    settings = settings_of(steps) | {"EXTENSIONS": {recipes.with_hook("spider_idle", look): 0}}
    result = crawl(Plugin(site.url, 600), settings)
    assert parts_by_leaf(result.records) == wanted_of(steps, 600)[0]
    assert 0 < counts[0].pending <= 60 and result.counts[4] == 0


def holding(count, copy=False):
    """A middleware that always has the latest ``count`` items, and gives the last at the end."""

    class Window(recipes.Component):
        async def process_spider_output(self, response, result):
            async for item in result:
                self.kept.append(item)
                while len(self.kept) > (0 if item["value"] == "last" else count):
                    oldest = self.kept.pop(0)
                    yield dict(oldest) if copy else oldest

    return Window


def raising_on(value):
    return recipes.on_items(
        lambda item, _: recipes.refuse(item["value"] == value, KeyError) or item
    )


def values(result):
    return sorted(row["value"] for row in result.records)


def test_an_exception_on_a_released_item_fails_only_its_own_leaf():
    middlewares = {holding(3): 2, raising_on("b"): 1}
    result = crawl(Listed(["a", "b", "c", "last"]), {"SPIDER_MIDDLEWARES": middlewares})
    assert (values(result), result.stats["ladon/failed"]) == (["a", "c", "last"], 1)


def test_a_leaf_whose_late_item_fails_has_none_of_its_items_in_the_feed():
    def consume(ref, client):
        yield from [ref] if ref == "last" else ["early", "late"]

    middlewares = {holding(1): 2, raising_on("late"): 1}
    result = crawl(Listed(["a", "last"], consume), {"SPIDER_MIDDLEWARES": middlewares})
    assert (values(result), result.stats["ladon/failed"]) == (["last"], 1)


def test_the_callback_gets_each_held_record_once():
    called, leaves = [], ["a", "b", "c", "last"]
    settings = {"SPIDER_MIDDLEWARES": {holding(2): 1}}
    crawl(Listed(leaves), settings, on_leaf=lambda record, _: called.append(record))
    assert sorted(called) == leaves


@pytest.mark.parametrize("job", [None, "job"])
def test_held_items_that_come_out_as_copies_are_saved_once(job, caplog):
    leaves = ["a", "b", "c", "last"]
    settings = {"SPIDER_MIDDLEWARES": {holding(2, copy=True): 1}, "JOBDIR": job}
    result = crawl(Listed(leaves), settings, on_leaf=lambda record, _: None)
    assert (result.reason, values(result)) == ("finished", leaves)
    assert "the callback was called for neither" in caplog.text


def test_copies_that_come_out_before_the_input_is_read_are_saved():
    class OnePassLate(recipes.Component):
        async def process_spider_output(self, response, result):
            while self.kept:
                yield dict(self.kept.pop())
            async for item in result:
                if item["value"] == "last":
                    yield item
                else:
                    self.kept.append(item)

    plugin = Listed(["a", "b", "last"])
    plugin.concurrent = False
    assert values(crawl(plugin, {"SPIDER_MIDDLEWARES": {OnePassLate: 1}})) == ["a", "b", "last"]


@pytest.mark.parametrize("doubt", ["copies", "too many"])
def test_a_stopped_job_loses_no_held_record_that_cannot_be_followed(site, doubt, monkeypatch):
    step = chain(0, ["window"])[0]
    if doubt == "copies":
        due = step.due
        monkeypatch.setattr(step, "due", lambda self: [dict(item) for item in due(self)])
    else:
        monkeypatch.setattr(held, "MOST_WAITING", 1)
    settings = settings_of([step]) | {"JOBDIR": "job"}

    stops = [23]

    class Stops(Plugin):
        concurrent = False

        def consume(self, ref, client):
            if ref in stops:
                raise CloseSpider(f"stopped at {stops.pop()}")
            return super().consume(ref, client)

    reasons = [crawl(Stops(site.url, 40), settings).stats["finish_reason"] for _ in range(2)]

    assert reasons == ["stopped at 23", "finished"]
    parts = parts_by_leaf(read_feed("out.jsonl"))
    assert {leaf: sorted(set(parts[leaf])) for leaf in parts} == wanted_of([step], 40)[0]


def test_after_a_stop_a_leaf_with_rows_in_the_feed_is_saved(site):
    class Filters:
        async def process_spider_output(self, response, result):
            async for element in result:
                if isinstance(element, Request) or not element["part"]:
                    yield element

    settings = {
        "SPIDER_MIDDLEWARES": {Filters: 1},
        "CLOSESPIDER_ITEMCOUNT": 5,
    }
    result = crawl(Plugin(site.url, 2000), settings)
    assert result.reason == "closespider_itemcount" and result.counts[1] == len(result.records) >= 5


def test_a_request_that_is_held_back_and_released_is_reported(site):
    class Delays(recipes.Component):
        async def process_spider_output(self, response, result):
            async for element in result:
                if isinstance(element, Request) and element.url.endswith("/1"):
                    self.kept.append(element)
                    continue
                yield element
                while self.kept:
                    yield self.kept.pop()

    result = crawl(Plugin(site.url, 9), {"SPIDER_MIDDLEWARES": {Delays: 1}})
    assert result.reason == "fatal" and "held back the request" in result.summary.message


def test_a_middleware_sees_a_pages_requests_one_at_a_time(site):
    """A chosen difference: it cannot sort them, or keep only the first few."""
    sizes = []

    class Counts:
        async def process_spider_output(self, response, result):
            elements = [element async for element in result]
            sizes.append(sum(isinstance(element, Request) for element in elements))
            for element in elements:
                yield element

    crawl(Plugin(site.url, 6), {"SPIDER_MIDDLEWARES": {Counts: 1}})
    assert (max(sizes), sum(sizes)) == (1, 4)


def test_the_duplicate_filter_lets_an_adapter_ask_twice(site):
    """A chosen difference: each call gets its response."""
    result = crawl(Listed([site / "a"] * 2, lambda ref, client: client.get(ref).value.decode()))
    assert result.records == [{"value": "/a"}] * 2 and site.paths == ["/a"] * 2
