"""On random graphs with cycles, repeats and failures, every reachable node is recorded once."""

import asyncio
import random
import time
from collections import Counter

import pytest
from forking import killed_after
from running import crawl

from ladon import Expansion, Ref, RunConfig, async_run_plugin, read_job, run_plugin
from ladon.engine import following, keys


class Graph:
    """Pages link to pages, hold rows, and list items that other pages list too."""

    name = "graph"

    def __init__(self, seed, step=lambda: None):
        self.seed, self.step, self.calls = seed, step, Counter()
        self.concurrent = [True, True, None][seed % 3]
        self.source, self.expanders, self.sink = self, [self], self

    def page(self, n):
        """Whether it is broken; its links, its items and its number of rows."""
        dice = random.Random(f"{self.seed} {n}")
        links = [dice.randrange(30) for _ in range(dice.randint(1 + (n < 3), 3))]
        items = [dice.randrange(40) for _ in range(dice.randrange(4))]
        return n >= 3 and dice.random() < 0.15, links, items, dice.randrange(3)

    def discover(self, client):
        return [f"http://a/{n}" for n in range(3)]

    def expand(self, ref, client):
        self.step()
        time.sleep(0.0005)
        self.calls[n := int(str(ref).partition("#")[0][9:])] += 1
        is_broken, links, items, rows = self.page(n)
        if is_broken:
            raise KeyError(n)
        leaves = [Ref(f"http://a/item/{i}?from={n}", i, key=i) for i in items] + [
            Ref("own", -n - 1)
        ]
        follow = [Ref(f"http://a/{link}#from-{n}") for link in links]
        return Expansion(n, leaves, follow, [{"path": f"row {n}.{i}"} for i in range(rows)])

    def consume(self, ref, client):
        self.step()
        for i in range(ref.raw % 3):
            yield {"path": f"item {ref.raw}.{i}"}
        if ref.raw % 7 == 0:
            raise ValueError("after its rows, none of which may be saved")

    def expected(self, max_depth=None):
        depths, paths = dict.fromkeys(range(3), 0), set()
        for n in (queue := list(depths)):
            is_broken, links, items, rows = self.page(n)
            if is_broken:
                continue
            paths |= {f"row {n}.{i}" for i in range(rows)}
            paths |= {f"item {k}.{i}" for k in (*items, -n - 1) if k % 7 for i in range(k % 3)}
            for link in links:
                if link not in depths and depths[n] != max_depth:
                    depths[link] = depths[n] + 1
                    queue.append(link)
        return sorted(paths), set(depths)


class AsyncGraph(Graph):
    async def expand(self, ref, client):
        await asyncio.sleep(random.random() / 500)
        return super().expand(ref, client)

    async def consume(self, ref, client):
        await asyncio.sleep(random.random() / 500)
        for record in super().consume(ref, client):
            yield record


def by_sync_runner(seed, step):
    run_plugin(Graph(seed, step), None, RunConfig(job_dir="job"))


def by_async_runner(seed, step):
    asyncio.run(async_run_plugin(AsyncGraph(seed, step), None, RunConfig(job_dir="job")))


def by_spider(seed, step):
    crawl((AsyncGraph if seed % 2 else Graph)(seed, step), {"JOBDIR": "job"})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("way", [by_sync_runner, by_async_runner, by_spider])
def test_through_random_kills(way, seed):
    dice, (expected, _) = random.Random(seed), Graph(seed).expected()
    kills = [killed_after(dice.randint(3, 25), lambda step: way(seed, step)) for _ in range(3)]
    way(seed, lambda: None)
    assert any(kills) and sorted(record["path"] for record in read_job("job")) == expected


@pytest.mark.parametrize("seed", range(9))
def test_without_a_job_and_with_a_frontier_that_overflows_to_disk(seed, monkeypatch):
    if seed > 5:
        monkeypatch.setattr(following, "_IN_MEMORY", 1)
        monkeypatch.setattr(keys, "_IN_MEMORY", 4)
    plugin = AsyncGraph(seed)
    (expected, pages), result = plugin.expected(), crawl(plugin)
    assert result.paths == expected and plugin.calls == Counter(pages)
    assert result.summary.counts.failed_branches == sum(plugin.page(n)[0] for n in pages)
    assert result.counts[-1] == 0


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 6, 7])
def test_max_depth_counts_the_shortest_way_whatever_order_pages_come_in(seed):
    class FromOneRoot(AsyncGraph):
        def discover(self, client):
            return ["http://a/99"]

        def page(self, n):
            return (False, [0, 1, 2], [], 0) if n == 99 else super().page(n)

    plugin = FromOneRoot(seed)
    (_, pages), (_, further) = plugin.expected(2), plugin.expected(3)
    result = crawl(plugin, max_depth="3")
    assert plugin.calls == Counter({99, *pages})
    assert result.summary.cut_off == len(further - pages)
