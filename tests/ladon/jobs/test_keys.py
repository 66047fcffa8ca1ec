"""What a record is known by, and listings that give only what has changed."""

from datetime import UTC, datetime

import pytest
from bad_days import JOB, Api, Pages, Sync, changes, names, serve, shop, update
from feeding import read_any
from running import crawl
from trees import Listed

import ladon
from ladon import RunConfig, read_job, run_plugin
from ladon.jobs.reader import JobReader

TABLE = {"FEEDS": {"shop.sqlite": {}}}


def rows(site, **prices):
    listed = [{"name": name, "price": price} for name, price in prices.items()]
    return serve(site, {"/": {"roots": ["/list"]}, "/list": {"rows": listed}})


def priced(records):
    return sorted((record["name"], record["price"]) for record in records)


def test_rows_without_a_key_are_added_and_removed_and_the_summary_suggests_one(site):
    rows(site, pot=1, pan=1)
    update(Pages(site.url))
    rows(site, pan=2)
    result = update(Pages(site.url), max_gone=100)
    assert changes() == [("added", "pan", 2), ("removed", "pan", 1), ("removed", "pot", 1)]
    assert any("--key" in line for line in result.summary.lines())


def test_a_row_with_a_key_is_changed_and_has_one_row_in_a_table(site):
    rows(site, pot=1, pan=1)
    update(Pages(site.url, record_key="name"), TABLE)
    rows(site, pan=2)
    update(Pages(site.url, record_key="name"), TABLE)
    assert changes() == [("changed", "pan", 2), ("removed", "pot", 1)]
    assert priced(read_any("shop.sqlite")) == [("pan", 2), ("pot", 1)]


def test_a_key_that_is_added_later_finds_the_rows_that_a_table_has(site):
    rows(site, pot=1, pan=1)
    update(Pages(site.url), TABLE)
    rows(site, pot=1, pan=2)
    update(Pages(site.url), TABLE, key="name")
    assert changes() == [("changed", "pan", 2)]
    assert priced(read_any("shop.sqlite")) == [("pan", 2), ("pot", 1)]


def test_a_row_keeps_its_id_when_its_page_gains_another(site):
    rows(site, pot=1)
    update(Pages(site.url))
    rows(site, pot=1, pan=1)
    update(Pages(site.url))
    assert changes() == [("added", "pan", 1)]


def test_equal_rows_get_their_ids_back(site):
    ids = []
    for listed in (["a", "a", "b"], ["b", "c"], ["a", "b", "a"]):
        serve(site, {"/": {"roots": ["/list"]}, "/list": {"rows": [{"name": n} for n in listed]}})
        update(Pages(site.url), max_gone=100)
        with JobReader("job") as job:
            ids.append({record.id for record in job.stored_records()})
    assert ids[0] == ids[2] and len(ids[0]) == 3


SAME_SKU = [{"sku": 1, "size": "S", "n": 0}, {"sku": 1, "size": "L", "n": 1}]
SAME_SKU += [{"sku": 1, "size": "S", "n": 2}, {"size": "S", "n": 3}]


@pytest.mark.parametrize("job", [None, "job"])
def test_the_spider_keeps_the_first_record_of_a_key_and_fails_one_without(job):
    called = []
    plugin = Listed(SAME_SKU)
    plugin.concurrent = None
    result = crawl(plugin, {"JOBDIR": job}, key="sku,size", on_leaf=lambda r, _: called.append(r))
    assert result.records == called == SAME_SKU[:2]
    assert result.summary.facts()["repeats"] == 1
    assert result.summary.causes == {"MissingKeyError in key": 1}


@pytest.mark.parametrize("job", [None, "job"])
def test_so_does_the_library(job):
    called = []
    config = RunConfig(job_dir=job, key=("sku", "size"))
    result = run_plugin(Listed(SAME_SKU), None, config, lambda record, _: called.append(record))
    assert called == SAME_SKU[:2]
    assert "no value for its key 'sku'" in result.errors[0]


def test_a_record_key_must_name_fields():
    plugin = Listed("a")
    plugin.record_key = 5
    assert "record_key must be a field's name" in crawl(plugin).summary.message


def test_a_repeat_takes_over_when_the_first_record_of_its_key_goes(site):
    pages = shop(site, "ab")
    pages |= {"/a": {"name": "x", "price": 1}, "/b": {"name": "x", "price": 2}}
    for listed, price in [("ab", 1), ("ab", 1), ("b", 2), ("ab", 1), ("ba", 2)]:
        pages["/list"] = {"leaves": [f"/{n}" for n in listed], "versions": {"/a": 1, "/b": 1}}
        update(Pages(site.url, concurrent=None), key="name")
        assert priced(read_job("job")) == [("x", price)]


def test_a_resumed_crawl_knows_the_keys_of_its_earlier_runs():
    def interrupt(record, parent):
        if record["n"] == 1:
            raise KeyboardInterrupt

    config = RunConfig(job_dir="job", key=("sku", "size"))
    with pytest.raises(KeyboardInterrupt):
        run_plugin(Listed(SAME_SKU), None, config, interrupt)
    run_plugin(Listed(SAME_SKU), None, config)
    assert list(read_job("job")) == SAME_SKU[:2]


@pytest.mark.parametrize("flag", ["update", "refresh"])
def test_an_incremental_api_adds_and_changes_and_removes_nothing(site, flag):
    api = Api(site)
    for day in [dict.fromkeys("abcde", 1), {"b": 2}, {}, {"f": 1}]:
        api.set(**day)
        assert crawl(Sync(site.url), JOB | TABLE, **{flag: True}).reason == "finished"
    expected = [(name, 2 if name == "b" else 1) for name in "abcdef"]
    assert priced(read_job("job")) == priced(read_any("shop.sqlite")) == expected
    assert api.asked[0] == 0 and api.asked == sorted(set(api.asked))


def test_without_a_key_an_incremental_page_s_one_row_does_not_replace_yesterday_s(site):
    api = Api(site)
    for name in "abc":
        api.set(**{name: 1})
        update(Sync(site.url, None))
    assert names() == [*"abc"]


def test_last_update_is_the_start_of_the_last_run_with_no_failure(site):
    api = Api(site)
    api.set(a=1)
    before = datetime.now(UTC).timestamp()
    update(Sync(site.url))
    api.set(b=1, c=1, d=1)
    api.is_down = True
    assert update(Sync(site.url)).reason == "partial"
    api.is_down = False
    update(Sync(site.url))
    assert before <= api.asked[1] == api.asked[2] and names() == [*"abcd"]
    assert ladon.last_update() is None


def test_update_all_lists_everything_and_so_finds_what_an_incremental_api_has_deleted(site):
    api = Api(site)
    api.set(a=1, b=1, c=1)
    update(Sync(site.url))
    del api.items["b"]
    update(Sync(site.url), update="all")
    assert (api.asked, names()) == ([0, 0], ["a", "c"])


def test_an_incremental_listing_still_loses_a_leaf_that_is_gone(site):
    pages = shop(site, "abc")
    update(Pages(site.url, incremental=True))
    pages |= {"/list": {"leaves": ["/b"]}, "/b": 410}
    update(Pages(site.url, incremental=True))
    assert names() == ["a", "c"]


def test_a_leaf_is_the_same_under_an_incremental_listing_whose_address_changes(site):
    pages = shop(site, "ab")
    update(Pages(site.url))
    pages |= {"/": {"roots": ["/since-monday"]}, "/since-monday": {"leaves": ["/b"]}}
    pages["/b"] = {"name": "new b"}
    update(Pages(site.url, incremental=True))
    assert (names(), changes()) == (["a", "new b"], [("changed", "new b")])


@pytest.mark.slow
def test_last_update_reaches_workers(site):
    api = Api(site)
    api.set(a=1)
    for _ in range(2):
        result = update("bad_days:Sync", plugin_args={"url": site.url}, workers=2)
        assert result.reason == "finished"
    assert api.asked[0] == 0 < api.asked[1]
