import asyncio
import contextvars
import gc
import json
import logging
import threading
import weakref

import pytest
from sites import reply
from trees import AsyncTree, Listed, Node, Tree, plant

import ladon
from ladon import (
    AssetDownloadError,
    AsyncHttpClient,
    ChildListUnavailableError,
    CrawlPlan,
    Expansion,
    ExpansionNotReadyError,
    HttpClient,
    LeafUnavailableError,
    PartialExpansionError,
    Ref,
    RunConfig,
    async_run_crawl,
    async_run_plugin,
    execute_plan,
    execute_plan_sync,
    plan_crawl,
    plan_crawl_sync,
    run_crawl,
    run_plugin,
)


class Script:
    """Two expander levels of two children each. ``errors`` maps a ref to what it raises."""

    name = "script"

    def __init__(self, errors=None, roots=("r",)):
        self.source, self.expanders, self.sink = self, [self, self], self
        self.errors, self.roots, self.calls = errors or {}, roots, []

    def visit(self, ref):
        self.calls.append(ref)
        if ref in self.errors:
            raise self.errors[ref]

    def discover(self, client):
        return self.roots

    def expand(self, ref, client):
        self.visit(ref)
        return Expansion(ref.upper(), [f"{ref}0", f"{ref}1"])

    def consume(self, ref, client):
        self.visit(ref)
        return f"record {ref}"


def test_a_sync_run_is_one_call_at_a_time_in_order_on_the_callers_thread():
    plugin, got = Script(roots=["a", "b"]), []

    def on_leaf(record, parent):
        got.append((record, parent, threading.current_thread()))

    result = run_plugin(plugin, None, RunConfig(leaf_limit=3), on_leaf)

    assert " ".join(plugin.calls) == "a a0 a1 a00 a01 a10 b b0 b1 b00 b01 b10"
    assert got[2] == ("record a10", "A1", threading.current_thread())
    assert (result.top_refs, result.leaves_consumed, result.leaves_persisted) == (("a", "b"), 6, 6)
    assert [each.record for each in result.results] == ["A", "B"]


@pytest.mark.parametrize(
    ("ref", "error", "text"),
    [
        ("r1", PartialExpansionError, "expander branch 'r1': why"),
        ("r1", ChildListUnavailableError, "expander branch 'r1': why"),
        ("r10", LeafUnavailableError, "ref[2] consume failed: why"),
        ("r10", ZeroDivisionError, "ref[2] consume failed: why"),
    ],
)
def test_errors_that_a_run_survives(ref, error, text):
    raised = error("why")
    result = run_plugin(Script({ref: raised}), None, RunConfig())
    assert result.errors == (f"top_ref[0]: {text}",)
    assert (result.leaves_consumed, result.leaves_failed) == ((2, 0) if ref == "r1" else (3, 1))
    (failure,) = result.results[0].failures
    assert (failure.ref, failure.exception) == (ref, raised)


@pytest.mark.parametrize(
    ("ref", "error"),
    [
        *[
            ("r", e)
            for e in (ExpansionNotReadyError, PartialExpansionError, ChildListUnavailableError)
        ],
        *[("r1", e) for e in (ExpansionNotReadyError, LeafUnavailableError, KeyError)],
        *[
            ("r01", e)
            for e in (ExpansionNotReadyError, PartialExpansionError, ChildListUnavailableError)
        ],
        *[("r01", e) for e in (AssetDownloadError, KeyboardInterrupt, asyncio.CancelledError)],
    ],
)
def test_errors_that_end_a_run_come_out_unchanged(ref, error):
    plugin = Script({ref: (raised := error("why"))})
    with pytest.raises(error) as caught:
        run_crawl("r", plugin, None, RunConfig())
    assert caught.value is raised and plugin.calls[-1] == ref


def test_a_callback_that_raises_leaves_its_leaf_consumed_but_not_persisted(caplog):
    result = run_crawl(
        "r", Script(), None, RunConfig(), lambda record, _: 1 / (record != "record r01")
    )
    assert (result.leaves_consumed, result.leaves_persisted, result.leaves_failed) == (4, 3, 0)
    assert result.errors == ("ref[1] callback failed: division by zero",)
    (record,) = caplog.records
    facts = (record.name, record.plugin, record.ref_index, record.error, record.error_type)
    assert facts == ("ladon.runner", "script", 1, "division by zero", "ZeroDivisionError")
    assert "[r01]" in record.getMessage() and "Traceback" in record.getMessage()


def test_plan_then_execute(caplog):
    plugin = Script({"r0": PartialExpansionError("gap"), "r11": LeafUnavailableError("gone")})
    plan = plan_crawl_sync("r", plugin, None)
    assert plan == CrawlPlan("R", ("r10", "r11"), ("expander branch 'r0': gap",))
    assert plugin.calls == ["r", "r0", "r1"]
    got, progress = [], []

    def on_progress(done, total):
        progress.append((done, total))
        raise RuntimeError("a broken progress bar")

    result = execute_plan_sync(
        plan, plugin, None, RunConfig(), lambda *pair: got.append(pair), on_progress
    )

    assert (got, progress) == ([("record r10", "r10")], [(1, 2), (2, 2)])
    assert result.errors == (*plan.errors, "ref[1] consume failed: gone")
    assert result.record == "R" and "a broken progress bar" in caplog.text


async def an_async_function(a, b):
    pass


def test_wrong_use_is_named():
    empty, plan = Script(), CrawlPlan(None, ("a",), ())
    empty.expanders = []
    for call, error, text in [
        (
            lambda: run_crawl("r", empty, None, RunConfig()),
            ValueError,
            "has no expanders configured",
        ),
        (lambda: run_plugin(object(), None, RunConfig()), TypeError, "object is not a plugin"),
        (lambda: run_plugin(AsyncTree(""), None, RunConfig()), TypeError, "ladon.async_runner"),
        (
            lambda: run_plugin(Script(), None, RunConfig(), an_async_function),
            TypeError,
            "on_leaf is async",
        ),
        (
            lambda: run_plugin(Script(), None, RunConfig(), lambda a, b: an_async_function(a, b)),
            TypeError,
            "async",
        ),
        (
            lambda: run_plugin(Script(), None, RunConfig(), lambda record: 0),
            TypeError,
            "record, parent_record",
        ),
        (
            lambda: run_plugin(Script(), AsyncHttpClient(), RunConfig()),
            TypeError,
            "needs an HttpClient",
        ),
        (
            lambda: asyncio.run(async_run_plugin(Tree(""), AsyncHttpClient(), RunConfig())),
            TypeError,
            "sync plugin",
        ),
        (
            lambda: execute_plan_sync(plan, Script(), None, RunConfig(), None, an_async_function),
            TypeError,
            "on_progress",
        ),
        (
            lambda: run_plugin(Script(roots="abc"), None, RunConfig()),
            TypeError,
            "list of refs, got str",
        ),
        (lambda: RunConfig(async_concurrency=0), ValueError, "async_concurrency"),
        (lambda: RunConfig(sync_concurrency=0), ValueError, "sync_concurrency"),
        (lambda: plan.limited_to(0), ValueError, "positive integer"),
    ]:
        with pytest.raises(error, match=text):
            call()


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_real_clients_give_the_expected_records_under_jitter(site, levels):
    expected = plant(site, *[3] * (levels + 1), jitter=0.01)
    got = {"sync": [], "async": []}

    async def main():
        async with AsyncHttpClient() as client:
            await async_run_plugin(
                AsyncTree(site.url, levels),
                client,
                RunConfig(),
                lambda r, p: got["async"].append((r, p)),
            )
            plan = await plan_crawl(Ref(site / "1"), AsyncTree(site.url, levels), client)
        # As in a notebook: a sync runner inside a running loop.
        with HttpClient() as client:
            run_plugin(
                Tree(site.url, levels),
                client,
                RunConfig(sync_concurrency=8),
                lambda r, p: got["sync"].append((r, p)),
            )
        return plan

    plan = asyncio.run(main())

    assert [leaf.url for leaf in plan.leaves] == [site.url + p for p in expected if p[1] == "1"]
    for pairs in got.values():
        assert sorted(pairs, key=str) == [(Node(path), Node(path[:-2])) for path in expected]


def test_sync_concurrency_overlaps_calls_and_keeps_context_variables(site):
    site.default, mark = reply("x", delay=0.1), contextvars.ContextVar("mark")

    def consume(ref, client):
        before = mark.get()
        mark.set(ref)
        client.get(site / ref)
        assert mark.get() == ref and before

    mark.set("the caller's")
    with HttpClient() as client:
        result = run_plugin(Listed("abcdefgh", consume), client, RunConfig(sync_concurrency=4))
    assert (result.errors, site.most_at_once, mark.get()) == ((), 4, "the caller's")


def test_a_slot_covers_the_callback_and_no_task_waits_per_leaf():
    busy, most = set(), {"busy": 0, "tasks": 0}

    async def consume(ref, client):
        busy.add(ref)
        most.update(
            busy=max(most["busy"], len(busy)), tasks=max(most["tasks"], len(asyncio.all_tasks()))
        )
        return ref

    async def on_leaf(record, ref):
        await asyncio.sleep(0)
        busy.remove(record)

    plan = CrawlPlan(None, tuple(range(3000)), ())
    result = asyncio.run(
        execute_plan(plan, Listed([], consume), None, RunConfig(async_concurrency=7), on_leaf)
    )
    assert (result.leaves_persisted, most) == (3000, {"busy": 7, "tasks": 8})


def test_leaves_under_way_finish_before_a_fatal_error_and_no_new_one_starts(caplog):
    started, saved = [], []

    async def consume(ref, client):
        started.append(ref)
        await asyncio.sleep(0.05 * (ref != 1))
        if ref in (1, 2):
            raise (AssetDownloadError if ref == 1 else LeafUnavailableError)("no")
        return ref

    run = async_run_crawl(
        "r",
        Listed(range(9), consume),
        None,
        RunConfig(async_concurrency=3),
        lambda r, _: saved.append(r),
    )
    with pytest.raises(AssetDownloadError):
        asyncio.run(run)
    assert (sorted(started), saved, caplog.records[0].name) == (
        [0, 1, 2],
        [0],
        "ladon.async_runner",
    )


def test_cancellation_stops_a_run_even_if_a_stage_swallows_it():
    saved = []

    async def consume(ref, client):
        try:
            await asyncio.sleep(60)
        except BaseException:
            return "half a record"

    async def main():
        run = async_run_plugin(
            Listed(range(99), consume), None, RunConfig(), lambda *a: saved.append(a)
        )
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run, 0.05)
        return len(asyncio.all_tasks())

    assert (asyncio.run(main()), saved) == (1, [])


def test_a_failure_does_not_keep_its_page_alive():
    class Page:
        pass

    pages = []

    def consume(ref, client):
        page = Page()
        pages.append(weakref.ref(page))
        raise ValueError

    logging.disable()
    try:
        result = run_plugin(Listed("a", consume), None, RunConfig())
    finally:
        logging.disable(logging.NOTSET)
    gc.collect()
    assert result.leaves_failed == 1 and pages[0]() is None


@pytest.mark.parametrize(
    ("use", "is_data"),
    [
        (lambda get: get("missing").value, False),
        (lambda get: (get("missing").meta["url"], get("broken").ok), False),
        (lambda get: get("missing").meta["status_code"], True),
        (lambda get: get("missing").meta.get("status_code"), True),
        (lambda get: dict(get("missing").meta)["status_code"] == 404, True),
        (lambda get: {**get("missing").meta}["status_code"] in {404, 410}, True),
        (lambda get: json.dumps(get("missing").meta, default=str), False),
        (lambda get: f"{dict(get('missing').meta)}", False),
        (lambda get: (get("missing").value, get("fine").value), True),
        (lambda get: (get("fine").value, get("forbidden").value), False),
        (lambda get: (get("fine").value, get("forbidden").ok), True),
        (
            lambda get: (
                get("fine").value,
                (page := get("forbidden")).value,
                page.meta["status_code"],
            ),
            True,
        ),
        (lambda get: "no request at all", True),
    ],
)
def test_an_error_page_is_not_data(site, use, is_data):
    site.routes |= {"/missing": reply("Not found", 404), "/broken": reply("Oops", 500)}
    site.routes["/forbidden"] = reply("Log in", 403)
    with HttpClient() as client:
        result = run_plugin(
            Listed("a", lambda ref, c: use(lambda path: c.get(site / path))), client, RunConfig()
        )
    assert (result.leaves_consumed, result.leaves_failed) == (is_data, not is_data)
    for failure in result.results[0].failures:
        assert type(failure.exception) is LeafUnavailableError
        assert "HTTP" in str(failure) and site.url in str(failure)


def test_an_error_page_is_no_list_of_children(site):
    class Careless(Script):
        def expand(self, ref, client):
            client.get(site / ref)
            return super().expand(ref, client)

    site.routes["/r1"] = reply(status=404)
    with HttpClient() as client:
        (error,) = run_crawl("r", Careless(), client, RunConfig()).errors
        assert error.startswith("expander branch 'r1': HTTP 404")
        with pytest.raises(ladon.ChildListUnavailableError, match="HTTP 404"):
            run_crawl("r1", Careless(), client, RunConfig())


def test_each_runner_logs_that_it_started_and_finished(caplog):
    caplog.set_level(logging.INFO)
    plugin, config = Script({"r00": LeafUnavailableError()}), RunConfig()
    plan = plan_crawl_sync("r", plugin, None)
    for runner, arguments in [
        (run_crawl, ("r", plugin, None, config)),
        (async_run_crawl, ("r", plugin, None, config)),
        (run_plugin, (plugin, None, config)),
        (async_run_plugin, (plugin, None, config)),
        (plan_crawl_sync, ("r", plugin, None)),
        (plan_crawl, ("r", plugin, None)),
        (execute_plan_sync, (plan, plugin, None, config)),
        (execute_plan, (plan, plugin, None, config)),
    ]:
        caplog.clear()
        if asyncio.iscoroutine(result := runner(*arguments)):
            asyncio.run(result)
        first, last = (record for record in caplog.records if record.levelno == logging.INFO)
        assert (first.message, last.message) == (
            f"{runner.__name__} started",
            f"{runner.__name__} finished",
        )
        assert (
            first.name == last.name == runner.__module__ and first.plugin == last.plugin == "script"
        )
        assert first.ref == ("r" if arguments[0] == "r" else None) and last.leaf_count == 4
        counts = (last.leaves_consumed, last.leaves_persisted, last.leaves_failed)
        assert counts == ((3, 3, 1) if config in arguments else (0, 0, 0))
