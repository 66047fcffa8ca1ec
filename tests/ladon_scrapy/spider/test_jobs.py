import asyncio
import json
import os
import random
import resource
import signal
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import make_dataclass
from pathlib import Path

import killing
import pytest
import trees
from running import (
    crawl,
    finish,
    read_feed,
    run,
    scrapy_crawl,
    start,
    tree_arguments,
    tree_flags,
    until,
)
from sites import reply
from trees import AsyncTree, Listed, Tree, plant

from ladon import (
    AsyncHttpClient,
    CrawlPlan,
    Expansion,
    HttpClient,
    JobError,
    Ref,
    RunConfig,
    async_run_plugin,
    execute_plan_sync,
    run_plugin,
)
from ladon.jobs.reader import JobReader

JOB = {"JOBDIR": "job", "RETRY_TIMES": 0}


def status():
    with JobReader("job") as job:
        return job.status()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_kills_at_any_moment_leave_every_feed_as_an_uninterrupted_run_does(site, tmp_path, seed):
    expected = killing.uninterrupted(site, tmp_path / "calm")
    assert len(expected["whole.csv"]) == 400 == len(expected["added.xml"]) - 1
    feeds, landed = killing.kill_until_done(site, tmp_path / "killed", random.Random(seed))
    assert feeds == expected and landed.total() >= 4
    assert killing.called_back(tmp_path / "killed") == expected["whole.csv"].keys()


def test_work_is_committed_even_while_the_next_leaf_is_slow(site):
    plant(site, 1, 6)
    site.routes["/0/5"] = reply(delay=60)
    code = "from ladon import *; from trees import Tree\n"
    code += f"run_plugin(Tree('{site.url}'), HttpClient(), RunConfig(job_dir='job'))"
    process = start(sys.executable, "-c", code)
    until(lambda: site.to("/0/5"))
    until(lambda: status()["saved"] == 5)
    assert status()["outcome"] == "running"
    assert "in use by a running process" in crawl(Tree(site.url), JOB).summary.message
    process.kill()
    finish(process)
    assert status()["outcome"] == "killed"
    site.routes.clear()
    site.hits.clear()
    assert len(crawl(Tree(site.url), JOB).paths) == 6 and site.paths == ["/0/5"]


@pytest.mark.slow
@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGINT] * 2, [signal.SIGTERM]])
def test_a_signal_leaves_the_rest_pending_and_says_how_to_resume(site, signals):
    expected = plant(site, 1, 30)
    site.routes |= {
        "/0/8": reply(delay=60),
        "/0/20": reply(status=429, headers={"Retry-After": 200}),
    }
    words = [*tree_arguments(site), "-s", "JOBDIR=job", "-o", "a.csv", "-o", "a.json"]
    process = scrapy_crawl(*words, launch=start)
    until(lambda: site.to("/0/20"))
    for number in signals:
        process.send_signal(number)
        time.sleep(0.1)
    result = finish(process, timeout=20)
    assert result.returncode == 1 and "run the same command again" in result.stderr
    assert "Traceback" not in result.stderr
    facts = status()
    assert (facts["outcome"], facts["failed"]) == ("interrupted", 0)
    assert 0 < facts["saved"] == len(read_feed("a.csv")) == 30 - facts["pending"]
    site.routes.clear()
    assert scrapy_crawl(*words).returncode == 0
    for name in ("a.csv", "a.json"):
        assert sorted(row["path"] for row in read_feed(name)) == sorted(expected)


def test_a_record_whose_file_a_second_ctrl_c_dropped_is_not_saved(site):
    site.routes["/file"] = reply(delay=60)
    Path("mine.py").write_text(
        f"import trees\nplugin = trees.Listed([{{'file_urls': ['{site.url}/file']}}])"
    )
    files = 'ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1}'
    words = ["ladon", "run", "--plugin", "mine:plugin", "-s", files, "-s", "FILES_STORE=files"]
    words += ["--job", "job", "-O", "out.jsonl"]
    process = start(*words)
    until(lambda: site.to("/file"))
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    assert finish(process, timeout=20).returncode != 0 and read_feed("out.jsonl") == []
    site.routes.clear()
    assert run(*words).returncode == 0 and len(read_feed("out.jsonl")[0]["files"]) == 1


def test_the_ledger_and_retrying_only_what_failed(site):
    expected = plant(site, 2, 2, 2)
    site.routes |= {
        "/0/1": reply(status=404),
        "/1/0/1": reply(status=503),
        "/1/1/0": reply("not JSON"),
    }
    settings = {"JOBDIR": "job", "LADON_CLIENT": {"backoff_base_seconds": 0}}
    assert crawl(Tree(site.url, 2), settings).counts == (6, 4, 2, 0, 0)
    with JobReader("job") as job:
        branch, busy, bug = sorted(job.failures(), key=lambda entry: entry.ref)
    assert (branch.ref, branch.path, branch.stage, branch.status) == (
        site / "0/1",
        [site / "0"],
        "expand",
        404,
    )
    assert (busy.path, busy.status, busy.attempts) == ([site / "1", site / "1/0"], 503, 3)
    assert bug.error_type == "JSONDecodeError" and "trees.py" in bug.traceback
    site.routes.clear()
    site.hits.clear()

    again = crawl(Tree(site.url, 2), settings)
    assert (again.reason, again.counts, site.hits) == ("partial", (6, 4, 2, 0, 0), [])

    retried = crawl(Tree(site.url, 2), settings, retry_failed="1")
    assert (retried.reason, retried.paths) == ("finished", expected)
    assert sorted(site.paths) == ["/0/1", "/0/1/0", "/0/1/1", "/1/0/1", "/1/1/0"]


def test_a_leaf_whose_callback_failed_is_not_done(site):
    expected, seen = plant(site, 1, 3), []
    assert crawl(Tree(site.url), JOB, on_leaf=lambda record, _: 1 / (record.path != "/0/1")).counts[
        1:3
    ] == (2, 1)
    assert crawl(Tree(site.url), JOB, on_leaf=lambda *pair: seen.append(pair)).paths == expected
    assert seen == [(trees.Node("/0/1"), trees.Node("/0"))]


def test_equal_refs_are_separate_leaves(site):
    plant(site, 2)
    for root in ("/0", "/1"):
        site.routes[root] = reply({"path": root, "children": ["/x", "/x"]})
    for refresh in ("0", "1"):
        assert crawl(Tree(site.url), JOB, refresh=refresh).paths == ["/x"] * 4
    assert len(site.to("/x")) == 4


def test_refresh_consumes_what_is_new_and_counts_what_is_gone(site):
    expected = plant(site, 2, 3, 2)
    crawl(Tree(site.url, 2), JOB)
    site.routes |= {
        "/0/0": reply({"path": "/0/0", "children": ["/0/0/new", "/0/0/1"]}),
        "/0/1": reply(status=404),
        "/1": reply({"path": "/1", "children": ["/1/2", "/1/0"]}),
    }
    site.hits.clear()

    result = crawl(Tree(site.url, 2), JOB, refresh="1")

    assert (result.stats["ladon/new"], result.stats["ladon/gone"]) == (1, 3)
    assert [path for path in site.paths if path.count("/") == 3] == ["/0/0/new"]
    assert (result.reason, result.paths) == ("partial", sorted([*expected, "/0/0/new"]))
    site.routes.clear()
    back = crawl(Tree(site.url, 2), JOB, refresh="1")
    assert (back.reason, back.summary.totals.leaves, back.paths) == (
        "finished",
        (0, 1),
        result.paths,
    )


def test_refresh_knows_a_ref_whose_raw_has_moved_but_not_one_that_shares_its_url():
    def leaves(day, *pages):
        return [
            Ref("http://a/1", {"seen": day}),
            *(Ref("http://a/api", {"page": p}) for p in pages),
        ]

    config = RunConfig(job_dir="job", refresh=True)
    run_plugin(Listed(leaves(1, 1, 2)), None, config)
    got = []
    result = run_plugin(
        Listed(leaves(2, 2, 3)), None, config, lambda record, _: got.append(record.raw)
    )
    assert (got, result.leaves_new, result.leaves_gone) == ([{"page": 3}], 1, 1)


def test_leaf_limit_holds_across_runs(site):
    plant(site, 2, 5)
    for _ in range(2):
        assert crawl(Tree(site.url), JOB, leaf_limit="2").counts == (4, 4, 0, 0, 0)
    site.routes["/0"] = reply({"path": "/0", "children": ["/0/1", "/0/2", "/0/3"]})
    assert crawl(Tree(site.url), JOB, leaf_limit="2", refresh="1").counts == (5, 5, 0, 0, 0)


def test_feeds_that_are_added_deleted_or_shared_between_runs(site):
    expected = plant(site, 1, 4)
    site.routes["/0/3"] = reply(status=404)
    feeds = {"shared.jsonl": {}, "deleted.csv": {}, "edited.json": {"mode": "overwrite"}}
    crawl(Tree(site.url), JOB | {"FEEDS": feeds})
    os.remove("deleted.csv")
    Path("edited.json").write_text("[]")
    with open("shared.jsonl", "a") as file:
        file.write('{"path": "theirs"}\n')
    site.routes.clear()
    crawl(Tree(site.url), JOB | {"FEEDS": feeds | {"late.xml": {}}}, retry_failed="1")
    for name in (*feeds, "late.xml"):
        assert sorted(row["path"] for row in read_feed(name)) == expected + ["theirs"] * (
            name[0] == "s"
        )


def test_a_feed_is_rewritten_for_other_options_and_refused_if_it_has_shrunk():
    plugin = Listed("ab", lambda ref, client: {"a": ref, "b": 1})
    crawl(plugin, JOB)
    assert crawl(plugin, JOB | {"FEED_EXPORT_FIELDS": "a"}).records == [{"a": "a"}, {"a": "b"}]
    Path("out.jsonl").write_text("{}\n")
    assert "has shrunk" in crawl(plugin, JOB | {"FEEDS": {"out.jsonl": {}}}).summary.message


def test_a_feed_that_fails_costs_the_job_nothing():
    assert (
        crawl(Listed("abc"), JOB | {"FEEDS": {"/dev/full": {"format": "json"}}}).reason == "fatal"
    )
    assert len(crawl(Listed("abc"), JOB).records) == 3


def test_the_library_resumes_through_the_same_journal(site):
    plant(site, 2, 3)
    site.routes["/0/1"] = reply(status=404)
    config, seen = RunConfig(job_dir="job"), []

    def interrupt(record, parent):
        seen.append(record.path)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with HttpClient() as client:
        calm = run_plugin(Tree(site.url), client, RunConfig())
        with pytest.raises(KeyboardInterrupt):
            run_plugin(Tree(site.url), client, config, interrupt)
        site.hits.clear()
        assert run_plugin(Tree(site.url), client, config, interrupt) == calm
    assert site.paths == ["/1/0", "/1/1", "/1/2"]

    async def main():
        async with AsyncHttpClient() as client:
            return await async_run_plugin(
                AsyncTree(site.url), client, RunConfig(job_dir="async job")
            )

    assert asyncio.run(main()) == calm
    site.hits.clear()
    assert asyncio.run(main()) == calm and not site.hits


def test_a_plan_is_a_job_too():
    plan, config, progress = CrawlPlan("top", tuple("abc"), ()), RunConfig(job_dir="job"), []
    execute_plan_sync(plan, Listed([]), None, config, lambda record, ref: 1 / (ref != "b"))
    result = execute_plan_sync(
        plan, Listed([]), None, config, on_progress=lambda *p: progress.append(p)
    )
    assert (result.record, result.leaves_persisted, progress) == ("top", 3, [(3, 3)])
    with pytest.raises(JobError, match="its roots"):
        execute_plan_sync(plan.limited_to(2), Listed([]), None, config)


def dump():
    with closing(sqlite3.connect("job/journal.sqlite")) as db:
        return list(db.iterdump())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"plugin": "trees:AsyncTree"}, "its plugin is tree (trees:Tree)"),
        ({"plugin_args": {"url": "http://127.0.0.1:1"}}, "its plugin_args"),
        ({"leaf_limit": "1"}, "its leaf_limit is 0, not 1"),
        ({"ref": "http://127.0.0.1:1"}, "its roots"),
        ({"shard": "1/2"}, "its shard"),
        ({}, "trees:Node has changed its fields"),
    ],
)
def test_another_crawl_is_refused_and_the_job_left_intact(site, change, cause, monkeypatch):
    plant(site, 1, 2)
    usual = {"plugin": "trees:Tree", "plugin_args": json.dumps({"url": site.url})}
    crawl(settings=JOB, **usual)
    before = dump(), Path("out.jsonl").read_bytes(), len(site.hits)
    if not change:
        monkeypatch.setattr(trees, "Node", make_dataclass("Node", ["path", "more"]))
    result = crawl(settings=JOB, **usual | change)
    assert result.reason == "bad_usage" and cause in result.summary.message
    assert (dump(), Path("out.jsonl").read_bytes(), len(site.hits)) == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: b"no database" * 99, "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:70_000] + bytes(60_000) + data[130_000:], "damaged"),
        (lambda data: data[:63] + b"\x7f" + data[64:], "newer Ladon"),
    ],
)
def test_a_damaged_or_newer_journal_is_refused_and_left_alone(damage, cause):
    crawl(Listed("ab"), JOB)
    path = Path("job/journal.sqlite")
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert cause in crawl(Listed("ab"), JOB).summary.message and path.read_bytes() == damaged


def test_a_full_disk_stops_the_job_which_then_resumes(site):
    expected = plant(site, 1, 300, delay=0.02)
    words = ["ladon", "run", *tree_flags(site), "--job", "job", "-O", "out.jsonl"]
    result = run(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)
    )
    assert (
        result.returncode == 1
        and "is the disk full" in result.stderr
        and "Traceback" not in result.stderr
    )
    assert f"leaves_persisted  {status()['saved']}\n" in result.stdout
    assert run(*words).returncode == 0
    assert sorted(row["path"] for row in read_feed("out.jsonl")) == sorted(expected)


def test_what_cannot_be_stored_is_named():
    result = crawl(Listed(["a", Ref("http://a/", {"f": len})]), JOB)
    assert (
        result.reason == "fatal"
        and "the ref http://a/: cannot store a builtins.builtin" in result.summary.message
    )
    assert crawl(Listed("ab", lambda ref, _: len if ref == "a" else ref), JOB).counts == (
        2,
        1,
        1,
        0,
        0,
    )
    assert crawl(Listed("ab"), JOB).counts == (2, 2, 0, 0, 0)


def test_a_wide_root_resumes_page_by_page():
    class Wide(Listed):
        def expand(self, ref, client):
            return Expansion(None, range(4500))

    got = []

    def stop_once(record, _):
        got.append(record)
        if len(got) == 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_plugin(Wide([]), None, RunConfig(job_dir="job"), stop_once)
    assert run_plugin(Wide([]), None, RunConfig(job_dir="job"), stop_once).leaves_persisted == 4500
    assert got == [*range(100), *range(99, 4500)]
