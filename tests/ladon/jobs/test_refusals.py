"""Nothing from a refused or failed update is ever seen, or used later."""

import json
import sys
from pathlib import Path

import pytest
from bad_days import JOB, Pages, changes, names, shop, update
from feeding import read_any, sql
from forking import killed_after
from running import crawl, read_feed

from ladon import CheckFailedError, HttpClient, Ref, RunConfig, run_crawl
from ladon.jobs.job import Job
from ladon_scrapy.cli import main

FORTY = [f"n{n:02}" for n in range(40)]


@pytest.mark.parametrize("later", [{}, {"retry_failed": True}])
def test_a_run_after_a_refusal_does_not_publish_the_refused_rows(site, later):
    pages = shop(site, "abc")
    update(Pages(site.url))
    pages["/b"] = {"name": None}
    assert update(Pages(site.url), require="name").reason == "check_failed"
    result = crawl(Pages(site.url), JOB, **later)
    assert (result.reason, names(result.records), names()) == ("finished", [*"abc"], [*"abc"])


def test_a_maintenance_page_under_a_new_version_is_fetched_again_after_the_refusal(site):
    pages = shop(site, "ab")
    pages["/list"]["versions"] = {"/a": "1", "/b": "1"}
    update(Pages(site.url))
    pages["/list"]["versions"]["/a"] = "2"
    pages["/a"] = {"name": None}
    assert update(Pages(site.url), require="name").reason == "check_failed"
    pages["/a"] = {"name": "new a"}
    assert update(Pages(site.url), require="name").reason == "finished"
    assert names() == ["b", "new a"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("Back soon", "now is 'Back soon' in 75%"), (None, "is empty in 75% of the records")],
)
def test_a_field_that_collapses_is_refused_by_default(site, name, complaint):
    pages = shop(site, FORTY)
    update(Pages(site.url))
    pages |= {f"/{each}": {"name": name} for each in FORTY[:30]}
    result = update(Pages(site.url))
    assert result.reason == "check_failed" and complaint in result.summary.message
    assert names() == names(result.records) == FORTY


@pytest.mark.parametrize(("size", "ruined"), [(19, 19), (40, 20)])
def test_the_check_for_a_collapse_needs_20_records_and_over_half_of_them(site, size, ruined):
    pages = shop(site, FORTY[:size])
    update(Pages(site.url))
    pages |= {f"/{each}": {"name": "Back soon"} for each in FORTY[:ruined]}
    assert update(Pages(site.url)).reason == "finished"


def test_a_field_that_an_edit_renamed_has_not_collapsed(site):
    shop(site, FORTY)
    update(Pages(site.url))
    plugin = Pages(site.url)
    plugin.consume = lambda ref, client: {"title": plugin.get(client, ref.url)["name"]}
    assert update(plugin).summary.totals.update["changed"] == 40


def test_a_refused_run_can_be_looked_at_and_then_accepted_with_no_request(site):
    pages = shop(site, "abcd")
    update(Pages(site.url))
    pages["/list"] = {"leaves": ["/a", "/x"]}
    pages["/x"] = {"name": "x"}
    refused = update(Pages(site.url))
    assert refused.reason == "check_failed" and "--accept" in refused.summary.lines()[-1]
    expected = [("added", "x"), *(("removed", name) for name in "bcd")]
    assert main(["changes", "job", "--refused", "-O", "refused.jsonl"]) == 0
    assert (
        sorted((r["change"], r["record"]["name"]) for r in read_feed("refused.jsonl")) == expected
    )
    assert names() == [*"abcd"]
    site.hits.clear()
    accepted = update(Pages(site.url), accept=True)
    assert (accepted.reason, names(accepted.records), site.hits) == ("finished", [*"ax"], [])
    assert changes() == expected


def test_there_is_nothing_to_accept_or_show_unless_the_last_run_was_refused(site, capsys):
    shop(site, "a")
    assert "no job" in update(Pages(site.url), accept=True).summary.message
    update(Pages(site.url))
    assert "no refused run to accept" in update(Pages(site.url), accept=True).summary.message
    assert main(["changes", "job", "--refused", "-O", "refused.jsonl"]) == 1
    assert "no check refused" in capsys.readouterr().err


def test_the_library_accepts_too(site):
    shop(site, "ab")
    root, strict = Ref(site / "list"), {"job_dir": "job", "min_records": 3}
    with HttpClient() as client, pytest.raises(CheckFailedError):
        run_crawl(root, Pages(site.url), client, RunConfig(**strict))
    assert names() == []
    result = run_crawl(root, Pages(site.url), None, RunConfig(**strict, accept=True))
    assert (result.leaves_persisted, names()) == (2, ["a", "b"])


def test_a_refused_first_crawl_is_no_part_of_the_dataset(site):
    pages = shop(site, "ab")
    pages["/b"] = {"name": None}
    assert crawl(Pages(site.url), JOB, require="name").reason == "check_failed"
    assert names() == [] and not Path("out.jsonl").exists()
    pages["/b"] = {"name": "b"}
    assert names(crawl(Pages(site.url), JOB, require="name").records) == ["a", "b"]
    assert changes() == [("added", "a"), ("added", "b")]


def test_a_feed_that_got_part_of_a_refused_first_crawl_gets_no_row_twice(site):
    pages = shop(site, "abc")
    pages["/c"] = {"name": None}
    settings = JOB | {"FEEDS": {"log.jsonl": {}, "all.sqlite": {"mode": "overwrite"}}}
    stopping = Pages(site.url, concurrent=None)
    stopping.consume = lambda ref, client: (
        sys.exit() if ref.url.endswith("c") else stopping.get(client, ref.url)
    )
    assert crawl(stopping, settings).reason == "fatal"
    assert names(read_feed("log.jsonl")) == ["a", "b"]
    assert crawl(Pages(site.url), settings, require="name").reason == "check_failed"
    pages |= {"/list": {"leaves": ["/a", "/c"]}, "/c": {"name": "c"}}
    assert crawl(Pages(site.url), settings, require="name").reason == "finished"
    assert names(read_feed("log.jsonl")) == ["a", "b", "c"]
    assert names(read_any("all.sqlite")) == ["a", "c"]


def test_after_a_failed_load_the_next_update_is_a_new_one_and_the_table_catches_up(site):
    pages = shop(site, "abc")
    feeds = {"FEEDS": {"shop.sqlite": {"mode": "overwrite"}}}
    update(Pages(site.url), feeds)
    trigger = "CREATE TRIGGER no BEFORE INSERT ON records WHEN new.name = 'd' "
    sql("shop.sqlite", trigger + "BEGIN SELECT raise(FAIL, 'no'); END")
    pages |= {"/list": {"leaves": ["/b", "/c", "/d"]}, "/d": {"name": "d"}}
    assert update(Pages(site.url), feeds).reason == "fatal"
    sql("shop.sqlite", "DROP TRIGGER no")
    pages["/c"] = {"name": "new c"}
    assert update(Pages(site.url), feeds).reason == "finished"
    assert names(read_any("shop.sqlite")) == ["b", "d", "new c"]


@pytest.mark.parametrize("first_day", [{"update": True}, {}])
def test_a_root_that_was_fatal_once_is_forgotten_when_it_is_no_longer_listed(site, first_day):
    pages = shop(site, "a")
    pages["/"] = {"roots": ["/list", "/dead"]}
    assert crawl(Pages(site.url), JOB, **first_day).reason == "fatal"
    assert update(Pages(site.url)).reason == "fatal"
    pages["/"] = {"roots": ["/list"]}
    site.hits.clear()
    assert (update(Pages(site.url)).reason, names(), site.to("/dead")) == ("finished", ["a"], [])


def test_the_update_after_one_that_max_failures_stopped_starts_anew(site):
    pages = shop(site, "abc")
    update(Pages(site.url))
    pages |= {"/a": 500, "/b": 500}
    assert update(Pages(site.url), max_failures=1).reason == "check_failed"
    pages |= {"/a": {"name": "new a"}, "/b": {"name": "b"}}
    assert update(Pages(site.url), max_failures=1).reason == "finished"
    assert names() == ["b", "c", "new a"]


def test_an_update_that_max_failures_stopped_loses_nothing_if_it_is_accepted(site):
    pages = shop(site, "abc")
    update(Pages(site.url, concurrent=None))
    pages |= {"/a": {"name": "new a"}, "/b": 500, "/c": {"name": "new c"}}
    assert update(Pages(site.url, concurrent=None), max_failures=0).reason == "check_failed"
    assert update(Pages(site.url, concurrent=None), max_failures=0, accept=True).reason == "partial"
    assert names() == ["b", "c", "new a"]
    crawl(Pages(site.url, concurrent=None), JOB)
    assert names() == ["b", "new a", "new c"]


def test_an_interrupted_update_is_resumed_and_says_when_it_began(site):
    pages = shop(site, "abc")
    update(Pages(site.url, concurrent=None))
    pages |= {f"/{name}": {"name": name.upper()} for name in "abc"}
    plugin = Pages(site.url, concurrent=None)
    stopped = update(plugin, {"CLOSESPIDER_ITEMCOUNT": 1})
    assert stopped.reason == "closespider_itemcount" and names() == [*"abc"]
    resumed = update(plugin := Pages(site.url, concurrent=None))
    assert "/a" not in plugin.parsed and names() == [*"ABC"]
    assert any("resumed the update that began at 20" in line for line in resumed.summary.lines())


def test_changes_that_a_killed_run_published_are_shown_after_the_next(site):
    pages = shop(site, "ab")
    update(Pages(site.url))
    pages["/a"] = {"name": "new a"}

    def die_before_the_end(step):
        Job.close = lambda *arguments: step()
        update(Pages(site.url))

    assert killed_after(1, die_before_the_end)
    update(Pages(site.url))
    assert changes() == [("changed", "new a")]
    assert json.loads(Path("job/summary.json").read_text())["changed"] == 0
