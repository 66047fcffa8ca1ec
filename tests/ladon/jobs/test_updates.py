"""What an update asks for, what it keeps, and the checks that can refuse it."""

import random
from dataclasses import field, make_dataclass
from pathlib import Path

import pytest
import trees
from changing import KINDS, Adapter, Shop, pairs
from running import crawl, read_feed, run, tree_flags
from sites import redirect, reply
from trees import Listed, Tree, plant

from ladon import CheckFailedError, HttpClient, Ref, RunConfig, read_job, run_plugin
from ladon_scrapy.cli import main

JOB = {"JOBDIR": "job", "RETRY_TIMES": 0}


def test_what_each_kind_of_leaf_costs(site):
    shop = Shop(site, random.Random(1))
    crawl(Adapter(site.url), JOB | {"FEEDS": {"log.jsonl": {}}})
    before = shop.expected()
    site.hits.clear()
    shop.prices[6] = shop.prices[7] = shop.stock[3] = 5
    result = crawl(adapter := Adapter(site.url), JOB | {"FEEDS": {"log.jsonl": {}}}, update="1")
    asked = {int(path[7:]) for path in site.paths if path.startswith("/price/")}
    assert asked == set(range(1, 19)) - {12, 18}
    always = {n for n in range(1, 19) if KINDS[n % 6] in ("plain", "two requests")}
    assert set(adapter.parsed) == always | {6, 7}
    assert result.summary.totals.update == {
        "added": 0,
        "changed": 3,
        "removed": 0,
        "requests_saved": 2,
    }
    assert pairs(read_feed("log.jsonl")) == sorted({*before, *shop.expected()})
    crawl(adapter := Adapter(site.url), JOB, update="all")
    assert len(adapter.parsed) == 18


def test_a_failed_leaf_keeps_its_records_and_nothing_under_a_failed_branch_is_gone(site):
    shop = Shop(site, random.Random(1))
    before = pairs(crawl(Adapter(site.url), JOB).records)
    first = next(n for n in shop.shelves["b"] if KINDS[n % 6] == "plain")
    shop.broken, shop.prices[first] = {"/a/1", "/news/1", f"/price/{first}"}, 9
    result = crawl(Adapter(site.url), JOB, update="1")
    assert (result.reason, result.counts[-1], pairs(result.records)) == ("partial", 0, before)
    shop.broken = set()
    assert (
        pairs(crawl(Adapter(site.url), JOB, retry_failed="1").records) == shop.expected() != before
    )


def test_a_refresh_knows_a_leaf_that_has_moved_to_the_next_page(site):
    class Unkeyed(Adapter):
        def expand(self, ref, client):
            found = super().expand(ref, client)
            return type(found)(None, [Ref(r.url, r.raw) for r in found.child_refs], found.follow)

    shop = Shop(site, random.Random(1))
    crawl(Unkeyed(site.url), JOB)
    shop.shelves["a"].insert(0, 20)
    shop.prices[20] = 1
    del shop.shelves["b"][0]
    crawl(adapter := Unkeyed(site.url), JOB, refresh="1")
    assert adapter.parsed == [20]


def test_a_304_from_another_url_says_nothing(site):
    def page(text):
        fresh = reply(text, headers={"Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"})
        return lambda call: (reply(status=304) if call.headers["If-Modified-Since"] else fresh)(
            call
        )

    site.routes |= {"/a": page("old"), "/b": page("new")}
    plugin = Listed("a", lambda ref, client: client.get(site / "a?k=SECRET").value.decode())
    with HttpClient() as client:
        for expected in ("old", "old", "new"):
            if expected == "new":
                site.routes["/a"] = redirect("/b")
            run_plugin(plugin, client, RunConfig(job_dir="job", update=True))
            assert list(read_job("job")) == [expected]
    assert [bool(hit.headers["If-Modified-Since"]) for hit in site.to("/a")] == [
        False,
        True,
        True,
        False,
    ]
    assert not any(b"SECRET" in path.read_bytes() for path in Path("job").iterdir())


@pytest.mark.parametrize("job", [None, "job"])
def test_a_broken_listing_fails_the_check_and_replaces_nothing(site, job):
    plant(site, 1, 4)
    words = ["ladon", "run", *tree_flags(site), "-O", "a.jsonl", "-O", "a.csv"]
    words += ["--job", job, "--update"] if job else []
    assert run(*words).returncode == 0
    before = [Path(name).read_bytes() for name in ("a.jsonl", "a.csv")]
    site.routes["/0"] = reply({"path": "/0", "children": []})
    result = run(*words)
    assert result.returncode == 4 and "min_records is 1" in result.stderr
    assert [Path(name).read_bytes() for name in ("a.jsonl", "a.csv")] == before
    assert not job or len(list(read_job(job))) == 4


def test_max_gone_holds_until_it_is_raised():
    crawl(Listed("abcd"), JOB)
    refused = crawl(Listed("ax"), JOB, update="1")
    assert refused.reason == "check_failed" and "3 of 4 records are gone" in refused.summary.message
    assert (
        [row["value"] for row in refused.records]
        == list("abcd")
        == [r["value"] for r in read_job("job")]
    )
    assert [r["value"] for r in crawl(Listed("ax"), JOB, update="1", max_gone="75%").records] == [
        "a",
        "x",
    ]
    assert sorted(r["value"] for r in crawl(Listed("axb"), JOB, update="1").records) == list("abx")


def test_what_may_be_empty_and_the_other_checks():
    def price(n, client):
        return {"n": n, "price": n or None, "share": 1 / (n - 9)}

    assert crawl(Listed([])).reason == "check_failed"
    assert (
        crawl(Listed([]), min_records="0").reason
        == crawl(Listed([]), shard="1/2").reason
        == "finished"
    )
    assert (
        crawl(Listed([None])).reason
        == crawl(Listed("a"), plan_out="plan.jsonl").reason
        == "finished"
    )
    assert (
        crawl(Listed([]), plan_out="none.jsonl").reason == "check_failed"
        and not Path("none.jsonl").exists()
    )
    assert crawl(Listed(range(4), price), require="n, price:75").reason == "finished"
    assert (
        "price has a value in 3 of 4"
        in crawl(Listed(range(4), price), require="price").summary.message
    )
    assert crawl(Listed([9, 9, 1], price), max_failures="2").reason == "partial"
    stopped = crawl(Listed([9] * 2000, price), max_failures="2")
    assert stopped.reason == "check_failed" and stopped.counts[-1] > 1000
    assert run_plugin(Listed([]), None, RunConfig()).errors == ()
    with pytest.raises(CheckFailedError, match="min_records is 3"):
        run_plugin(Listed("ab"), None, RunConfig(min_records=3))


def test_empty_and_emptier_fields_are_named(capsys):
    def consume(filled):
        return lambda n, client: {"n": n, "never": " ", "price": n if n < filled else None}

    assert crawl(Listed(range(10), consume(10))).summary.facts()["suspect_fields"] == {
        "never": "is empty in all 10 records"
    }
    crawl(Listed(range(10), consume(9)), JOB)
    line = "the field price is empty in 80% of the records, up from 10%"
    assert line in crawl(Listed(range(10), consume(2)), JOB, update="1").summary.lines()
    assert main(["status", "job"]) == 0
    assert line.removeprefix("the field ") in capsys.readouterr().out
    assert "up from 10%" in Path("job/summary.json").read_text()


def test_a_job_survives_a_new_field_or_says_how_to_go_on(site, monkeypatch):
    def edit(*fields):
        cls = make_dataclass("Node", fields, module="trees", frozen=True)
        monkeypatch.setattr(trees, "Node", cls)

    plant(site, 1, 2)
    crawl(Tree(site.url), JOB)
    edit("path", ("tags", list, field(default_factory=list)))
    feeds = {"FEEDS": {"new.jsonl": {}}}
    assert crawl(Tree(site.url), JOB | feeds).reason == "finished"
    assert [row["tags"] for row in read_feed("new.jsonl")] == [[], []]
    edit("place")
    assert "--update all" in crawl(Tree(site.url), JOB).summary.message
    assert sorted(row["place"] for row in crawl(Tree(site.url), JOB, update="all").records) == [
        "/0/0",
        "/0/1",
    ]
    assert crawl(Tree(site.url), JOB).reason == "finished"


def test_changes_levels_and_arrow(site):
    plant(site, 2, 2, 2)
    crawl(Tree(site.url, 2), JOB)
    site.routes |= {
        "/0/0/0": reply({"path": "/0/0/changed"}),
        "/1": reply({"path": "/1", "children": ["/1/0"]}),
    }
    crawl(Tree(site.url, 2), JOB, update="1")
    assert main(["changes", "job", "-O", "changes.jsonl"]) == 0
    assert sorted(read_feed("changes.jsonl"), key=str) == [
        {"change": "changed", "record": {"path": "/0/0/changed"}, "before": {"path": "/0/0/0"}},
        *({"change": "removed", "record": {"path": f"/1/1/{n}"}} for n in range(2)),
    ]
    above = {None: ""}
    for level, size in [("1", 2), ("2", 3), ("sink", 6)]:
        assert main(["export", "job", "--level", level, "-O", "level.jsonl"]) == 0
        rows = read_feed("level.jsonl")
        assert len(rows) == size
        assert all(above[row["_parent_id"]] == row["path"].rpartition("/")[0] for row in rows)
        above = {row["_id"]: row["path"] for row in rows}
    assert main(["export", "job", "--level", "3", "-O", "level.jsonl"]) == 1
    assert read_job("job").to_arrow().to_pylist() == list(read_job("job"))


def test_an_update_that_is_refused_before_any_request_leaves_nothing_to_resume(site, caplog):
    plant(site, 1, 2)
    crawl(Tree(site.url), JOB)
    Path("folder.jsonl").mkdir()
    refused = crawl(Tree(site.url), JOB | {"FEEDS": {"folder.jsonl": {}}}, update="1")
    assert refused.reason == "bad_usage"
    site.hits.clear()
    assert crawl(Tree(site.url), JOB).reason == "finished"
    assert "/0/0" not in site.paths and "resuming" not in caplog.text
