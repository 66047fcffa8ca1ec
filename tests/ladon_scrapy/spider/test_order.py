"""An adapter gets the order that it declares, and a plain loop's if it declares nothing."""

import asyncio
import json
import os
import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import stateful
from running import crawl, finish, read_feed, start
from sites import reply
from trees import Listed, Tree, plant

from ladon import (
    AsyncHttpClient,
    Expansion,
    HttpClient,
    RunConfig,
    async_run_plugin,
    run_plugin,
)


def by_plain_loop(plugin):
    """With requests, and none of our engine."""
    with requests.Session() as session:
        client = SimpleNamespace(get=lambda url: SimpleNamespace(value=session.get(url).content))
        records = []
        for root in plugin.discover(client):
            refs = [root]
            for expander in plugin.expanders:
                refs = [child for ref in refs for child in expander.expand(ref, client).child_refs]
            records += [plugin.consume(ref, client) for ref in refs]
    plugin.db.close()
    os.remove("adapter.db")
    assert len(records) >= 3 and {record["state"][-2] for record in records} == {"ann"}
    return records


@pytest.mark.parametrize("seed", range(12))
def test_random_stateful_adapters_give_a_plain_loops_records(site, seed):
    stateful.serve(site, seed)
    expected = by_plain_loop(stateful.Stateful(site.url, seed, counts_leaves=True))
    assert crawl(stateful.Stateful(site.url, seed, counts_leaves=True)).records == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_so_does_their_job_if_it_is_killed_and_resumed(site, seed):
    stateful.serve(site, seed)
    expected, dice = by_plain_loop(stateful.Stateful(site.url, seed)), random.Random(seed)
    total, arguments = len(site.hits), json.dumps({"url": site.url, "seed": seed})
    words = ["ladon", "run", "--plugin", "stateful:Stateful", "--plugin-args", arguments]
    words += ["-s", "AUTOTHROTTLE_ENABLED=0", "--job", "job", "-O", "out.jsonl"]
    codes = []
    for moment in (dice.randint(total // 2, total), dice.randint(3, 5), None):
        site.hits.clear()
        stateful.serve(site, seed, lambda: len(site.hits) == moment and process.kill())  # noqa: B023
        codes.append(finish(process := start(*words)).returncode)
    assert codes == [-9, -9, 0] and read_feed("out.jsonl") == expected


def test_a_resume_consumes_only_what_is_not_saved_and_a_finished_job_asks_for_nothing(site):
    plugin, job = Tree(site.url), {"JOBDIR": "job"}
    plugin.concurrent, expected = None, plant(site, 2, 2)
    crawl(plugin, job, on_leaf=lambda record, _: 1 / (record.path != "/1/0"))
    for paths in (["/", "/0", "/1", "/1/0"], []):
        site.hits.clear()
        assert crawl(plugin, job).paths == expected and site.paths == paths


class Watched:
    """Three levels of two, which notes the order of its calls and which of them overlapped."""

    name = "watched"

    def __init__(self, url, is_async=False, **declared):
        self.url, self.order, self.open, self.overlaps = url, [], Counter(), set()
        self.concurrent = declared.get("plugin")
        self.source = SimpleNamespace(discover=self.wrap(None, lambda _: list("ab"), is_async))
        *self.expanders, self.sink = (
            SimpleNamespace(
                concurrent=declared.get(name),
                expand=self.wrap(
                    name, lambda ref: Expansion(None, [ref + "0", ref + "1"]), is_async
                ),
                consume=self.wrap(name, str, is_async),
            )
            for name in ("first", "second", "third", "sink")
        )

    def wrap(self, name, result, is_async):
        def enter(ref):
            self.order += [ref] * (name is not None)
            self.overlaps |= {frozenset([name, other]) for other in +self.open}
            self.open[name] += 1

        def plain(*args):
            enter(args[0])
            args[-1].get(self.url)
            self.open[name] -= 1
            return result(args[0])

        async def awaiting(*args):
            enter(args[0])
            await args[-1].get(self.url)
            self.open[name] -= 1
            return result(args[0])

        return awaiting if is_async else plain


def by_runner(plugin, is_async, concurrent=False):
    async def main():
        async with AsyncHttpClient() as client:
            await async_run_plugin(plugin, client, RunConfig(concurrent=concurrent))

    if is_async:
        return asyncio.run(main())
    with HttpClient() as client:  # in an async runner, since sync_concurrency declares the sink
        return asyncio.run(async_run_plugin(plugin, client, RunConfig(concurrent=concurrent)))


IN_ORDER = (
    "{0} {0}0 {0}1 {0}00 {0}01 {0}10 {0}11 {0}000 {0}001 {0}010 {0}011 {0}100 {0}101 {0}110 {0}111"
)


@pytest.mark.parametrize("through_spider", [True, False])
@pytest.mark.parametrize(
    ("is_async", "declared", "flag", "overlapping"),
    [
        (False, {}, False, ""),
        (True, {}, False, "sink"),
        (False, {"second": True}, False, "second"),
        (False, {"first": True, "sink": True}, False, "first sink"),
        (True, {"sink": False}, False, ""),
        (True, {"plugin": False}, True, ""),
        (False, {"plugin": True}, False, "first second third sink"),
        (True, {"third": False}, True, "first second sink"),
    ],
)
def test_what_overlaps(site, through_spider, is_async, declared, flag, overlapping):
    plugin = Watched(site.url, is_async, **declared)
    crawl(plugin, concurrent=flag) if through_spider else by_runner(plugin, is_async, flag)
    assert {name for pair in plugin.overlaps if len(pair) == 1 for name in pair} == set(
        overlapping.split()
    )
    expected = f"{IN_ORDER.format('a')} {IN_ORDER.format('b')}".split()
    if declared.get("plugin", flag):
        assert sorted(plugin.order) == sorted(expected) and max(map(len, plugin.overlaps)) == 2
    else:
        assert all(len(pair) == 1 for pair in plugin.overlaps)
        assert plugin.order == (
            ["a", "b", *expected[1:15], *expected[16:]] if "first" in declared else expected
        )


def test_sync_concurrency_declares_the_sink_alone(site):
    with HttpClient() as client:
        run_plugin(plugin := Watched(site.url), client, RunConfig(sync_concurrency=4))
    assert plugin.overlaps == {frozenset(["sink"])}


@pytest.mark.parametrize("declared", [None, False])
def test_a_crawl_that_waits_says_once_how_to_speed_it_up(site, caplog, declared):
    site.default = reply(delay=0.1)
    plugin = Listed(range(18), lambda n, client: client.get(site / n).ok)
    plugin.concurrent = declared
    crawl(plugin)
    assert caplog.text.count("`concurrent = True` on the plugin, or add -a") == (declared is None)


def test_a_sink_that_must_run_alone_is_refused_on_workers():
    plugin = Listed("a")
    plugin.sink.concurrent = False
    assert "cannot run on workers" in crawl(plugin, workers="2").summary.message
    assert not Path("out.jsonl").exists()


def test_child_refs_may_be_a_generator_that_calls_the_client(site):
    class Lazy(Listed):
        def expand(self, ref, client):
            return Expansion(None, (client.get(site / n).value.decode() for n in "ab"))

    assert crawl(Lazy([])).records == [{"value": "/a"}, {"value": "/b"}]


def test_a_rust_panic_fails_only_its_leaf():
    panic = type("PanicException", (BaseException,), {})

    def consume(ref, client):
        if ref == "b":
            raise panic("index out of bounds")
        return ref

    result = crawl(Listed("abc", consume), {"JOBDIR": "job"})
    assert (result.reason, result.counts) == ("partial", (3, 2, 1, 0, 0))
