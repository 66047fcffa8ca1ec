"""What is gone, what is kept, and listings that move."""

import os
import sqlite3
from contextlib import closing

import pytest
from bad_days import JOB, Pages, changes, names, serve, shop, update
from feeding import read_any
from forking import killed_after
from running import crawl
from trees import Listed

from ladon import HttpClient, Ref, RunConfig, run_plugin
from ladon.jobs.reader import JobReader


def paged(site, *pages, record=lambda number: None):
    """A listing whose pages have leaves with these letters."""
    found = {"/": {"roots": ["/page/0"]}}
    for number, letters in enumerate(pages):
        follow = [f"/page/{number + 1}"] if number + 1 < len(pages) else []
        leaves = [f"/{letter}" for letter in letters]
        found[f"/page/{number}"] = {"leaves": leaves, "follow": follow, "record": record(number)}
        found |= {f"/{letter}": {"name": letter} for letter in letters}
    return serve(site, found)


@pytest.mark.parametrize("status", [404, 410])
def test_a_leaf_that_is_gone_loses_its_record_and_is_reported(site, status):
    pages = shop(site, "abc")
    update(Pages(site.url))
    pages["/b"] = status
    assert (update(Pages(site.url)).reason, names()) == ("partial", ["a", "c"])
    with JobReader("job") as job:
        assert [(entry.ref, entry.status) for entry in job.failures()] == [(site / "b", status)]


def test_a_404_of_one_part_of_a_leaf_does_not_remove_it(site):
    pages = shop(site, "ab") | {"/stock": {}}
    serve(site, pages)
    plugin = Pages(site.url)
    plugin.consume = lambda ref, client: (
        plugin.get(client, ref.url) | plugin.get(client, site / "stock")
    )
    update(plugin)
    del pages["/stock"]
    assert (update(plugin).reason, names()) == ("partial", ["a", "b"])


def test_a_section_that_is_gone_takes_along_all_that_only_it_listed(site):
    def page(name, *links):
        return {"rows": [{"name": name}], "follow": list(links)}

    pages = {"/": {"roots": ["/home"]}, "/home": page("home", "/old", "/new")}
    pages |= {"/old": page("old", "/only", "/both"), "/new": page("new", "/both")}
    serve(site, pages := pages | {"/only": page("only"), "/both": page("both")})
    update(Pages(site.url))
    pages["/old"] = 410
    update(Pages(site.url))
    assert names() == ["both", "home", "new"]


def test_a_page_that_fails_keeps_what_it_linked_to_though_another_root_was_there_first(site):
    pages = {"/": {"roots": ["/a", "/b"]}, "/a": {"follow": ["/x"]}, "/b": {"follow": ["/x"]}}
    serve(site, pages := pages | {"/x": {"rows": [{"name": "x"}]}})
    update(Pages(site.url, concurrent=None))
    pages |= {"/a": {}, "/b": 500}
    for _ in range(2):
        update(Pages(site.url, concurrent=None), keep_going=True)
        assert names() == ["x"]


def test_entries_that_are_pushed_on_to_a_page_that_fails_stay(site):
    paged(site, "ab", "cd")
    update(Pages(site.url))
    paged(site, "xy", "ab", "cd")["/page/1"] = 500
    assert (update(Pages(site.url)).reason, names()) == ("partial", [*"abcdxy"])
    paged(site, "xy", "ac", "d")
    assert crawl(Pages(site.url), JOB, retry_failed=True).reason == "finished"
    assert names() == [*"acdxy"]


def test_rows_that_move_from_a_page_that_then_fails_are_not_doubled(site):
    def rows(letters, *follow):
        return {"rows": [{"name": letter} for letter in letters], "follow": list(follow)}

    pages = serve(site, {"/": {"roots": ["/1"]}, "/1": rows("ab", "/2"), "/2": rows("cd")})
    update(Pages(site.url))
    pages |= {"/1": rows("bc", "/2"), "/2": 500}
    update(Pages(site.url))
    assert (names(), changes()) == ([*"abcd"], [])
    pages["/2"] = rows("de")
    crawl(Pages(site.url), JOB, retry_failed=True)
    assert names() == [*"bcde"]


@pytest.mark.parametrize("job", [JOB, {}])
def test_a_listing_that_gains_an_entry_between_its_pages_doubles_nothing(site, job):
    paged(site, "ab", "bc", "d")
    assert names(crawl(Pages(site.url), job).records) == [*"abcd"]


def test_equal_refs_under_different_records_are_different_leaves(site):
    paged(site, "ab", "bc", record=str)
    assert names(crawl(Pages(site.url)).records) == [*"abbc"]


@pytest.mark.parametrize("record", [lambda number: None, str])
@pytest.mark.parametrize("steps", [2, 3, 4])
def test_a_listing_that_shifts_between_a_kill_and_the_resume(site, steps, record):
    def run(step=lambda: None):
        with HttpClient() as client:
            plugin = Pages(site.url, concurrent=None)
            run_plugin(plugin, client, RunConfig(job_dir="job"), lambda *_: step())

    paged(site, "cd", "ab", record=record)
    assert killed_after(steps, run)
    paged(site, "ef", "cd", "ab", record=record)
    run()
    assert names() == [*"abcdef"]


def test_a_leaf_that_moves_past_the_limit_and_comes_back_is_fetched_again(site):
    pages = shop(site, "abcd")
    for order in ("abcd", "dabc", "abcd"):
        pages["/list"] = {"leaves": [f"/{name}" for name in order]}
        update(Pages(site.url), leaf_limit=3)
        assert names() == sorted(order[:3])


def test_under_unique_a_listing_that_becomes_empty_loses_its_records(site):
    pages = shop(site, "abc")
    pages |= {"/": {"roots": ["/other", "/list"]}, "/other": {"leaves": ["/a", "/x"]}}
    pages["/x"] = {"name": "x"}
    update(Pages(site.url), unique=True)
    pages["/other"] = {"leaves": []}
    update(Pages(site.url), unique=True)
    assert (names(), changes()) == ([*"abc"], [("removed", "x")])


def test_a_leaf_that_goes_and_comes_back_has_one_row_in_a_table_that_is_added_to(site):
    pages = shop(site, "abc")
    for listed, b in [("abc", "b"), ("ac", "b"), ("ac", "b"), ("abc", "new b")]:
        pages |= {"/list": {"leaves": [f"/{name}" for name in listed]}, "/b": {"name": b}}
        update(Pages(site.url), {"FEEDS": {"shop.sqlite": {}}})
    assert names(read_any("shop.sqlite")) == ["a", "c", "new b"]


def test_a_dead_host_among_the_roots_is_in_the_failures_and_keeps_its_records(site, other):
    shop(site, "a")
    shop(other, "bcdefghi")
    leaves = [Ref(site / "a"), *(Ref(other / name) for name in "bcdefghi")]
    plugin = Listed(leaves, lambda ref, client: Pages("").get(client, ref.url))
    settings = {"LADON_OUTAGE_PATIENCE": 0.2, "RETRY_TIMES": 1, "CONCURRENT_REQUESTS": 1}
    settings["LADON_CLIENT"] = {"backoff_base_seconds": 0}
    update(plugin, settings)
    other.stop()
    result = update(plugin, settings)
    assert (result.reason, names()) == ("partial", [*"abcdefghi"]) and result.summary.postponed
    with JobReader("job") as job:
        assert sorted(entry.ref for entry in job.failures()) == [ref.url for ref in leaves[1:]]


def test_a_job_follows_its_live_data_through_many_updates():
    sizes = []
    for day in range(40):
        leaves = [Ref(f"http://a/{n}", version=1) for n in range(100 * day, 100 * day + 300)]
        plugin = Listed(leaves, lambda ref, client: {"name": ref.url, "text": "x" * 200})
        run_plugin(plugin, None, RunConfig(job_dir="job", update=True))
        sizes.append(os.path.getsize("job/journal.sqlite"))
    assert len(names()) == 300 and sizes[-1] <= 1.1 * sizes[9]
    with closing(sqlite3.connect("job/journal.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM records").fetchone() == (400,)
