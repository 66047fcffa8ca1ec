"""Pagination, keys, sinks that yield, roots that fail, and logins."""

import asyncio
import json
import os
from dataclasses import dataclass
from itertools import count

import pytest
from running import crawl
from sites import reply
from trees import Listed, Tree, plant

from ladon import (
    AsyncHttpClient,
    CrawlPlan,
    Expansion,
    ExpansionNotReadyError,
    HttpClient,
    Ref,
    RunConfig,
    SessionExpiredError,
    async_run_plugin,
    plan_crawl_sync,
    run_plugin,
)
from ladon.jobs.reader import JobReader
from ladon.networking.tracker import report_gap


class Listing(Listed):
    """Pages of three leaves, each of which links to the next and to the first."""

    def __init__(self, pages, concurrent=True):
        super().__init__([], self)
        self.pages, self.concurrent, self.calls = pages, concurrent, []

    def discover(self, client):
        return [0]

    def expand(self, page, client):
        self.calls.append(page)
        follow = [0, page + 1] if page + 1 < self.pages else []
        return Expansion(page, [f"{page}.{n}" for n in range(3)], follow=follow)

    def consume(self, ref, client):
        self.calls.append(ref)
        return {"path": ref}


def test_an_undeclared_listing_is_taken_page_by_page():
    plugin, pairs = Listing(2, None), []
    crawl(plugin, on_leaf=lambda record, page: pairs.append((record["path"], page)))
    assert plugin.calls == [0, "0.0", "0.1", "0.2", 1, "1.0", "1.1", "1.2"] and pairs[3] == (
        "1.0",
        1,
    )


@pytest.mark.parametrize("concurrent", [True, None])
def test_leaf_limit_ends_the_following(concurrent):
    plugin = Listing(10**9, concurrent)
    result = crawl(plugin, leaf_limit="5")
    assert (result.reason, result.paths) == ("finished", ["0.0", "0.1", "0.2", "1.0", "1.1"])
    assert 2 not in plugin.calls


def test_leaves_do_not_wait_for_followed_pages():
    consumed = asyncio.Event()

    class Slow(Listing):
        async def expand(self, page, client):
            if page == 1:
                await consumed.wait()
            return Expansion(page, [page], follow=[1, 2])

        def consume(self, ref, client):
            return consumed.set() if ref == 2 else ref

    run = async_run_plugin(Slow(0), None, RunConfig())
    assert asyncio.run(asyncio.wait_for(run, 10)).leaves_consumed == 3


def test_endless_links_say_what_to_set_and_max_depth_says_what_it_cut_off(caplog):
    crawl(Listing(300))
    assert caplog.text.count("set max_depth") == 1
    result = crawl(Listing(10**9), {"JOBDIR": "job"}, max_depth="1")
    assert len(result.paths) == 6 and "refs that max_depth cut off: 1" in result.summary.lines()
    deeper = Listing(10**9)
    assert len(crawl(deeper, {"JOBDIR": "job"}, max_depth="2").paths) == 9 and 1 not in deeper.calls


def test_max_depth_counts_the_steps_of_each_ref():
    links = {
        "a": [Ref("moved", steps=0), Ref("far", steps=2)],
        "moved": [Ref("b")],
        "b": [Ref("c")],
    }
    expanded = []

    class Pages(Listed):
        def discover(self, client):
            return [Ref("a")]

        def expand(self, ref, client):
            expanded.append(ref)
            return Expansion(None, follow=links.get(ref.url, ()))

    run_plugin(Pages([]), None, RunConfig(max_depth=1))
    assert expanded == [Ref("a"), Ref("moved"), Ref("b")]


def test_one_url_followed_with_another_raw_is_not_dropped_in_silence(caplog):
    class Cursor(Listed):
        def discover(self, client):
            return [Ref("http://a/graphql", 0)]

        def expand(self, ref, client):
            return Expansion(None, records=[1], follow=[Ref(ref.url, ref.raw + 1)])

    run_plugin(Cursor([]), None, RunConfig())
    assert "give each Ref a `key`" in caplog.text


def test_a_followed_ref_that_is_not_ready_ends_the_run():
    class NotReady(Listing):
        def expand(self, page, client):
            if page == 1:
                raise ExpansionNotReadyError
            return super().expand(page, client)

    assert crawl(NotReady(3)).reason == "not_ready"


class Rows:
    name = "rows"

    def __init__(self):
        self.source, self.expanders = self, [self]

    def discover(self, client):
        return [0]

    def expand(self, page, client):
        return Expansion(None, follow=[1], records=[{"path": f"{page}{n}"} for n in "ab"])


def test_a_plugin_whose_pages_hold_the_records_needs_no_sink(caplog):
    result = crawl(Rows())
    assert (result.counts, result.paths) == ((2, 2, 0, 0, 0), ["0a", "0b", "1a", "1b"])
    dry = crawl(Rows(), plan_out="plan.jsonl")
    assert dry.reason == "finished" and "a dry pass does not save: 4" in str(dry.summary.lines())
    assert plan_crawl_sync(0, Rows(), None).leaves == () and "4 were not saved" in caplog.text
    (plugin := Listed("a")).sink = None
    assert "has no sink" in crawl(plugin).summary.message


@pytest.mark.parametrize("job", [None, "job"])
def test_none_is_a_dropped_leaf_that_callbacks_still_get(job):
    got = []
    plugin = Listed("ab", lambda ref, client: None if ref == "a" else ref)
    result = crawl(plugin, {"JOBDIR": job}, on_leaf=lambda record, _: got.append(record))
    assert (result.counts, result.records, got) == ((2, 1, 0, 1, 0), [{"value": "b"}], [None, "b"])
    assert run_plugin(plugin, None, RunConfig()).leaves_persisted == 2


@dataclass(frozen=True)
class OwnRef:
    url: str
    key: str


def test_keys_and_unique(site):
    plant(site, 3, jitter=0.02)
    for root in range(3):
        site.routes[f"/{root}"] = reply(
            {"path": f"/{root}", "children": ["/x", f"/{root}/0", "/x#top"]},
            delay=0.1 * (root == 0),
        )
    assert len(crawl(Tree(site.url)).paths) == 9
    parents = {}
    once = crawl(Tree(site.url), unique="1", on_leaf=lambda r, p: parents.update({r.path: p.path}))
    assert once.paths == ["/0/0", "/1/0", "/2/0", "/x"] and parents["/x"] == "/0"
    crawl(Tree(site.url), unique="1", plan_out="plan.jsonl")
    assert len(CrawlPlan.load("plan.jsonl").leaves) == 4
    assert "shard and unique" in crawl(Tree(site.url), unique="1", shard="1/2").summary.message
    assert len(crawl(Listed([OwnRef("a", "same"), OwnRef("b", "same")])).records) == 2


def test_a_refs_key_and_version_are_stored_and_only_exported_if_set():
    refs = (Ref("http://a/", key=("a", 1), version="2027"), Ref("http://b/"))
    CrawlPlan(None, refs, ()).save("plan.jsonl")
    assert CrawlPlan.load("plan.jsonl").leaves == refs
    assert crawl(Listed(refs)).records == [
        {"url": "http://a/", "raw": {}, "key": ["a", 1], "version": "2027"},
        {"url": "http://b/", "raw": {}},
    ]


def test_keep_going_and_the_message_that_names_it(site):
    plant(site, 3, 1)
    site.routes["/1"] = reply(status=404)
    stopped = crawl(Tree(site.url), {"JOBDIR": "job"})
    assert stopped.reason == "fatal" and "--keep-going" in stopped.summary.lines()[-1]
    result = crawl(Tree(site.url), {"JOBDIR": "job"}, keep_going="1")
    assert (result.reason, result.paths) == ("partial", ["/0/0", "/2/0"])
    with HttpClient() as client:
        errors = run_plugin(Tree(site.url), client, RunConfig(keep_going=True)).errors
    assert errors == (f"top_ref[1]: expander branch '{site.url}/1': 404",)


def test_a_gap_in_the_source_is_a_failed_branch_until_it_is_read():
    class Gappy(Listed):
        def discover(self, client):
            if self.leaves == "a":
                assert report_gap("http://a/sitemap-2.xml", ValueError("HTTP 500"))
            return list(self.leaves)

        def expand(self, ref, client):
            return Expansion(None, [ref])

    for _ in range(2):
        assert crawl(Gappy("a"), {"JOBDIR": "job"}).reason == "partial"
        with JobReader("job") as job:
            assert [entry.ref for entry in job.failures()] == ["http://a/sitemap-2.xml"]
    result = crawl(Gappy("ab"), {"JOBDIR": "job"})
    assert (result.reason, len(result.records)) == ("finished", 2)
    assert crawl(Gappy("a"), {"JOBDIR": "job"}, update="1").records == result.records


def test_a_parent_record_that_many_refs_carry_is_stored_once():
    parent = {"name": "shelf", "text": "x" * 50_000}
    leaves = [Ref(f"http://a/{n}", {"parent": parent, "n": n}) for n in range(2000)]
    plugin = Listed(leaves, lambda ref, client: len(ref.raw["parent"]["text"]) + ref.raw["n"])
    run_plugin(plugin, None, RunConfig(job_dir="job"), lambda record, _: 1 / (record != 50_007))
    assert sum(entry.stat().st_size for entry in os.scandir("job")) < 1_500_000
    got = []
    run_plugin(plugin, None, RunConfig(job_dir="job"), lambda record, _: got.append(record))
    assert run_plugin(plugin, None, RunConfig(job_dir="job", refresh=True)).leaves_new == 0
    assert got == [50_007]


def sessions(site, lasting):
    """Each login is good for so many pages."""
    left, numbers = {}, count()

    def login(call):
        left[session := f"id={next(numbers)}"] = lasting
        reply(headers={"Set-Cookie": session})(call)

    def page(call):
        with site._lock:
            left[call.headers["Cookie"]] = remaining = left.get(call.headers["Cookie"], 0) - 1
        reply({"path": call.hit.path} if remaining >= 0 else {})(call)

    site.routes["/login"], site.default = login, page


class Member(Listed):
    def __init__(self, site):
        super().__init__([site / n for n in range(30)], self)
        self.url = site.url

    def start_session(self, client):
        return client.post(self.url + "/login")

    def record(self, result):
        if not (record := json.loads(result.value)):
            raise SessionExpiredError("the login page came")
        return record

    def consume(self, ref, client):
        return self.record(client.get(ref))


class AsyncMember(Member):
    async def start_session(self, client):
        await client.post(self.url + "/login")

    async def consume(self, ref, client):
        return self.record(await client.get(ref))


def log_in_and_crawl(way, site):
    records = []

    def save(record, parent):
        records.append(record)

    async def main():
        async with AsyncHttpClient() as client:
            await async_run_plugin(AsyncMember(site), client, RunConfig(), save)

    if way == "async runner":
        asyncio.run(main())
    elif way == "sync runner":
        with HttpClient() as client:
            run_plugin(Member(site), client, RunConfig(sync_concurrency=8), save)
    elif (result := crawl(Member(site), on_leaf=save)).reason == "fatal":
        raise SessionExpiredError(result.summary.message)
    return sorted(record["path"] for record in records)


@pytest.mark.parametrize("way", ["spider", "sync runner", "async runner"])
def test_one_login_serves_all_the_calls_that_met_an_expiry(site, way):
    sessions(site, 7)
    assert log_in_and_crawl(way, site) == sorted(f"/{n}" for n in range(30))
    assert len(site.to("/login")) == 5 and site.paths[0] == "/login"


@pytest.mark.parametrize("way", ["spider", "sync runner", "async runner"])
def test_a_login_that_does_not_help_is_fatal(site, way):
    sessions(site, 0)
    with pytest.raises(SessionExpiredError, match="start_session did not help"):
        log_in_and_crawl(way, site)
    assert len(site.to("/login")) == 2
