"""For random trees with random failures, every way of running agrees with a plain recursion."""

import asyncio
import random
import re
from contextlib import suppress

import pytest
from running import crawl

from ladon import (
    ChildListUnavailableError,
    Expansion,
    ExpansionNotReadyError,
    LeafUnavailableError,
    PartialExpansionError,
    RunConfig,
    async_run_plugin,
    execute_plan_sync,
    plan_crawl_sync,
    run_plugin,
)


class Random:
    """Everything about a node follows from the seed and its name."""

    name = "random"

    def __init__(self, seed, doomed=None):
        self.seed, self.doomed = seed, doomed
        self.concurrent = True if seed % 3 else None
        self.levels = self.dice("").randint(1, 3)
        self.limit = self.dice("limit").choice([0, 0, 1, 4])
        self.source, self.expanders, self.sink = self, [self] * self.levels, self

    def dice(self, ref):
        return random.Random(f"{self.seed} {ref}")

    def children(self, ref):
        return [f"{ref}/{n}" for n in range(self.dice(ref).randint(0 if ref else 3, 4))]

    def error(self, ref):
        depth, dice = ref.count("/"), self.dice(f"error {ref}")
        if ref == self.doomed:
            return ExpansionNotReadyError(ref)
        if depth < 2 or dice.random() > 0.2:
            return None
        leaf = depth > self.levels
        return dice.choice(
            [LeafUnavailableError, KeyError]
            if leaf
            else [PartialExpansionError, ChildListUnavailableError]
        )(ref)

    def discover(self, client):
        return self.children("")

    def expand(self, ref, client):
        if error := self.error(ref):
            raise error
        return Expansion(f"record {ref}", self.children(ref))

    def consume(self, ref, client):
        if error := self.error(ref):
            raise error
        return {"path": ref}


class AsyncRandom(Random):
    async def expand(self, ref, client):
        await asyncio.sleep(random.Random(ref).random() / 300)
        return super().expand(ref, client)

    async def consume(self, ref, client):
        await asyncio.sleep(random.Random(ref).random() / 300)
        return super().consume(ref, client)


def on_leaf(record, parent):
    assert parent == "record " + record["path"][:-2] or parent == record["path"]
    if record["path"].endswith("3"):
        raise OSError("full")


def by_recursion(plugin):
    """The saved paths, and for each root: consumed, persisted, failed and the errors."""

    def leaves(ref, errors):
        if ref.count("/") > plugin.levels:
            return [ref]
        if error := plugin.error(ref):
            errors.append(f"expander branch '{ref}': {error}")
            return []
        return [leaf for child in plugin.children(ref) for leaf in leaves(child, errors)]

    saved, roots = [], []
    for root in plugin.children(""):
        if root == plugin.doomed:
            break
        errors, before = [], len(saved)
        taken = leaves(root, errors)[: plugin.limit or None]
        for index, leaf in enumerate(taken):
            if error := plugin.error(leaf):
                errors.append(f"ref[{index}] consume failed: {error}")
            elif leaf.endswith("3"):
                errors.append(f"ref[{index}] callback failed: full")
            else:
                saved.append(leaf)
        failed = sum("consume failed" in error for error in errors)
        roots.append((len(taken) - failed, len(saved) - before, failed, tuple(errors)))
    return saved, roots


def facts(results):
    return [(r.leaves_consumed, r.leaves_persisted, r.leaves_failed, r.errors) for r in results]


def collecting(saved):
    return lambda record, other: on_leaf(record, other) or saved.append(record["path"])


@pytest.mark.parametrize("seed", range(25))
def test_all_ways_agree(seed, caplog):
    plugin, async_plugin = Random(seed), AsyncRandom(seed)
    expected, roots = by_recursion(plugin)
    config = RunConfig(plugin.limit, async_concurrency=1 + seed % 7)

    assert facts(run_plugin(plugin, None, config, collecting(saved := [])).results) == roots
    assert saved == expected

    result = asyncio.run(async_run_plugin(async_plugin, None, config, collecting(saved := [])))
    assert (facts(result.results), sorted(saved)) == (roots, expected)

    plans, save = (
        [plan_crawl_sync(root, plugin, None) for root in plugin.children("")],
        collecting(saved := []),
    )
    assert facts(execute_plan_sync(plan, plugin, None, config, save) for plan in plans) == roots
    assert saved == expected

    caplog.clear()
    arguments = {"leaf_limit": plugin.limit, "on_leaf": on_leaf, "min_records": 0}
    spider = crawl(async_plugin if seed % 2 else plugin, **arguments)
    planned = sum(consumed + failed for consumed, _, failed, _ in roots)
    assert spider.paths == expected
    assert spider.counts == (planned, len(expected), planned - len(expected), 0, 0)
    logged = [r.getMessage().split("\n")[0] for r in caplog.records if hasattr(r, "ref_index")]
    assert sorted(re.sub(r" \[/.*", "", line) for line in logged) == sorted(
        e for *_, errors in roots for e in errors
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_fatal_root_ends_every_way_at_the_same_place(seed):
    plugin = AsyncRandom(seed, doomed="/2")
    expected, _ = by_recursion(plugin)
    with suppress(ExpansionNotReadyError):
        asyncio.run(
            async_run_plugin(plugin, None, RunConfig(plugin.limit), collecting(saved := []))
        )
        pytest.fail("it did not end")
    spider = crawl(plugin, leaf_limit=plugin.limit, on_leaf=on_leaf)
    assert sorted(saved) == spider.paths == expected and spider.reason == "not_ready"
