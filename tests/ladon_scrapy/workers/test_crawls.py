"""Crawls on local workers give what one process gives."""

import itertools
import os
import threading
from collections import Counter
from pathlib import Path

import on_workers
import pytest
from on_workers import IgnoresPrivate, Pages, Recent, Sections, Tickets, Web, WithSession
from running import crawl, read_feed, run, until
from scrapy import signals
from sites import redirect, reply

from ladon_scrapy import LadonSpider

slow = pytest.mark.slow


def on(workers, plugin, site, settings=None, args=None, **arguments):
    plugin_args = {"url": site.url, **(args or {})}
    return crawl(plugin, settings, plugin_args=plugin_args, workers=workers, **arguments)


def serve(site, pages):
    site.routes |= {path: page if callable(page) else reply(page) for path, page in pages.items()}


def leaves(site, count, **pages):
    """A root with this many leaves, which are plain unless ``pages`` has one, as ``n7=...``."""
    paths = [f"/n{n}" for n in range(count)]
    serve(site, {"/": {"leaves": paths}} | {path: pages.get(path[1:], {"v": 1}) for path in paths})
    return sorted(paths)


def pids(result):
    return {record["pid"] for record in result.records}


def test_followed_pages_and_every_kind_of_leaf(site, caplog):
    links = [f"/p{n}" for n in range(40)]
    kinds = {
        "/rows": {"rows": [1, 2]},
        "/no-rows": {"rows": []},
        "/none": {},
        "/private": {"v": 1},
        "/bug": {"do": "Bug"},
        "/unstorable": {"unstorable": 1},
        "/log": {"do": "log"},
        "/moved": redirect("/target"),
    }
    serve(site, {path: {"links": links, "leaves": list(kinds)} for path in ["/", *links]})
    serve(site, kinds | {"/p7": {"do": "Bug"}, "/target": reply({"v": 2}, headers={"X-A": "b"})})
    responses = {}

    class Listening(LadonSpider):
        def on_open(self):
            self.crawler.signals.connect(self.scraped, signals.item_scraped)
            super().on_open()

        def scraped(self, item, response):
            responses[item["path"]] = response

    settings = {"DOWNLOADER_MIDDLEWARES": {IgnoresPrivate: 1}}
    result = on(2, Web, site, settings, spider=Listening, concurrent=True)

    pages = {"/", *links} - {"/p7"}
    assert result.paths == sorted([*pages, "/rows", "/rows", "/log", "/moved"])
    assert result.counts == (48, 43, 2, 3, 0) and result.stats["ladon/failed_branches"] == 1
    assert set(Counter(site.paths).values()) == {1} and "/private" not in site.paths
    assert len(pids(result)) == 2 and os.getpid() not in pids(result)
    assert "on_workers.py" in caplog.text and "cannot store a _thread.lock" in caplog.text
    assert f"a word from {site / 'log'}" in caplog.text
    assert result.stats["downloader/request_count"] == len(site.hits)
    moved = responses["/moved"]
    assert (moved.url, moved.status, moved.headers["x-a"]) == (site / "target", 200, b"b")
    assert moved.meta["redirect_urls"] == [site / "moved"]
    assert [responses[path].meta["depth"] for path in ("/", "/p1", "/moved")] == [0, 1, 1]


@pytest.mark.slow
def test_a_slow_leaf_holds_up_no_other_and_one_that_kills_its_workers_fails_alone(site):
    saved, others_saved = [], threading.Event()

    def last(call):
        reply({"others_came_first": others_saved.wait(60)})(call)

    def note(record, parent):
        saved.append(record["path"])
        if len(saved) == 29:
            others_saved.set()

    paths = leaves(site, 30, n0=last)
    serve(site, {"/": {"leaves": paths, "links": ["/next"]}, "/crash": {"do": "crash"}})
    serve(site, {"/next": {"leaves": ["/crash", *(more := [f"/m{n}" for n in range(20)])]}})
    serve(site, {path: {"v": 1} for path in more})
    result = on(1, Web, site, on_leaf=note)

    assert result.paths == sorted(["/", *paths, *more])
    assert [r["others_came_first"] for r in result.records if r["path"] == "/n0"] == [True]
    assert dict(result.summary.causes) == {"KilledWorker in consume": 1}


@pytest.mark.parametrize("unsendable", [False, pytest.param(True, marks=slow)])
def test_a_sink_gets_the_cookies_and_attributes_that_earlier_stages_set(site, unsendable, caplog):
    site.routes["/login"] = reply("secret", headers={"Set-Cookie": "user=ann"})
    for name, cookie in {"a": "part=a", "b": "part=; Max-Age=0"}.items():
        listing = {"leaves": [f"/{name}{n}" for n in range(6)]}
        site.routes[f"/{name}"] = reply(listing, headers={"Set-Cookie": cookie})
    site.default = lambda call: reply({"cookie": call.headers["Cookie"]})(call)
    result = on(2, Sections, site, args={"unsendable": unsendable})

    seen = Counter((r["path"][1], r["section"], r["token"], r["cookie"]) for r in result.records)
    assert seen == {
        ("a", "a", "secret", "user=ann; part=a"): 6,
        ("b", "b", "secret", "user=ann"): 6,
    }
    assert (os.getpid() in pids(result)) == ("Sections.context" in caplog.text) == unsendable


def test_spider_middlewares_filter_and_edit_the_requests_of_workers(site):
    serve(site, {"/": {"links": ["/1"], "leaves": ["/a", "/private", "/moved"]}, "/a": {"v": 1}})
    serve(site, {"/1": {"links": ["/2"]}, "/2": {"links": []}, "/moved": redirect("/a")})
    settings = {"SPIDER_MIDDLEWARES": {Tickets: 1}, "DEPTH_LIMIT": 1, "REFERER_ENABLED": True}
    result = on(1, Web, site, settings, concurrent=True)

    tickets = {record["path"]: record["ticket"] for record in result.records}
    assert tickets == {"/": None} | {path: site.url + path for path in ("/1", "/a", "/moved")}
    assert result.reason == "finished" and not {"/2", "/private"} & set(site.paths)
    assert [(h.headers["Referer"], h.headers["X-Ticket"]) for h in site.to("/1")] == [
        (site / "", "yes")
    ]


@slow
def test_each_worker_logs_in_and_does_so_again_when_its_session_expires(site):
    valid = set()

    def login(call):
        valid.add(cookie := f"s={len(site.to('/login'))}-{call.hit.target.partition('=')[2]}")
        reply(headers={"Set-Cookie": cookie})(call)

    def leaf(call):
        if call.hit.path == "/n40" and len(site.to("/n40")) == 1:
            valid.clear()
        is_valid = (cookie := call.headers["Cookie"]) in valid
        reply({"cookie": cookie} if is_valid else {"do": "SessionExpiredError"})(call)

    paths = leaves(site, 80, **{f"n{n}": leaf for n in range(80)})
    site.routes["/login"] = login
    result = on(2, WithSession, site)
    assert (result.reason, result.paths) == ("finished", paths)
    assert all(record["cookie"].endswith(f"-{record['pid']}") for record in result.records)
    logins = Counter(hit.target for hit in site.to("/login"))
    assert len(logins) == 3 and max(logins.values()) == 2

    serve(site, {"/n3": {"do": "SessionExpiredError"}})
    result = on(1, WithSession, site)
    assert result.reason == "fatal" and "start_session did not help" in result.summary.message


@slow
@pytest.mark.parametrize(
    ("page", "do", "reason"),
    [
        ("/n3", "ExpansionNotReadyError", "not_ready"),
        ("/", "ExpansionNotReadyError", "not_ready"),
        ("/", "Bug", "fatal"),
        ("/n3", "exit", "fatal"),
        ("/n3", "close", None),
    ],
)
def test_what_ends_a_run_in_one_process_ends_it_on_workers(site, page, do, reason):
    leaves(site, 5)
    serve(site, {page: {"do": do}})

    def ending(workers):
        result = on(workers, Web, site, concurrent=True)
        first_line = (result.summary.message or "").partition("\n")[0]
        return result.stats["finish_reason"], first_line, result.crawler.spider.run.could_keep_going

    assert ending(1) == (alone := ending(0)) and reason in (alone[0], None)


@slow
def test_the_leaves_of_a_host_that_is_down_stay_pending(site):
    paths = leaves(site, 40)
    healthy, arrivals = dict(site.routes), itertools.count(1)

    def goes_down_after_six(call):  # whichever six come first: workers keep no common order
        if (arrival := next(arrivals)) == 6:
            site.routes = dict.fromkeys([*healthy, "/robots.txt"], reply(status=502))
        (healthy[call.hit.path] if arrival <= 6 else reply(status=502))(call)

    site.routes |= dict.fromkeys(paths, goes_down_after_six)
    settings = {"JOBDIR": "job", "LADON_OUTAGE_PATIENCE": 1, "CONCURRENT_REQUESTS_PER_DOMAIN": 2}
    settings["LADON_CLIENT"] = {"backoff_base_seconds": 0.01}
    result = on(2, Web, site, settings)
    assert (result.reason, result.counts) == ("partial", (40, 6, 0, 0, 34))
    site.routes = healthy
    assert on(0, Web, site, settings).paths == paths


@slow
def test_an_update_uses_etags_and_versions(site):
    contents = {"/same": 1, "/edited": 1, "/versioned": 1}

    def tagged(call):
        tag = f'"{contents[call.hit.path]}"'
        is_current = call.headers["If-None-Match"] == tag
        answers.append((call.hit.path, is_current))
        body = b"" if is_current else {"v": contents[call.hit.path]}
        reply(body, 304 if is_current else 200, {"ETag": tag})(call)

    def update():
        answers.clear()
        result = on(1, Web, site, {"JOBDIR": "job"}, update=True)
        assert {record["path"]: record["v"] for record in result.records} == contents
        return dict(answers)

    answers = []
    serve(site, {"/": {"leaves": list(contents), "versions": {"/versioned": 1}}})
    site.default = tagged
    assert update() == dict.fromkeys(contents, False)
    contents["/edited"] = 2
    assert update() == {"/same": True, "/edited": False}
    assert update() == {"/same": True, "/edited": True}


@slow
def test_an_update_keeps_the_pages_that_a_worker_left_out_for_their_date(site):
    sitemap = f"<urlset><url><loc>{site / 'a'}</loc><lastmod>2026-03</lastmod></url></urlset>"
    for since in ("2026-01-01", "2026-06-01"):
        serve(site, {"/": {"since": since}, "/s.xml": sitemap, "/a": {"v": 1}})
        result = on(1, Recent, site, {"JOBDIR": "job"}, update=True)
        assert (result.reason, result.paths) == ("finished", ["/a"])


@slow
def test_a_file_with_no_sink_is_recorded_and_replayed(site):
    links = [f"/p{n}" for n in range(30)]
    serve(site, {path: {"links": links} for path in ["/", *links]})
    Path("folder").mkdir()
    Path("folder/mine.py").write_text(Path(on_workers.__file__).read_text())
    words = ["ladon", "run", "--plugin", "folder/mine.py:Pages", "--concurrent", "--workers", 2]
    words += ["--plugin-args", f'{{"url": "{site.url}"}}', "-O", "out.jsonl"]
    for flag in ("--record", "--replay"):
        site.hits.clear()
        result = run(*words, flag, "recording")
        assert result.returncode == 0, result.stderr
        assert sorted(row["path"] for row in read_feed("out.jsonl")) == sorted(["/", *links])
    assert not site.hits


@slow
def test_a_dry_pass_and_max_depth(site):
    serve(site, {"/": {"links": ["/1", "/2"]}, "/1": {"links": ["/2", "/3"], "leaves": ["/a"]}})
    serve(site, {"/2": {"links": ["/3", "/4"], "leaves": ["/b"]}})
    result = on(2, Web, site, concurrent=True, max_depth=1, plan_out="plan.jsonl")
    assert sorted(site.paths) == ["/", "/1", "/2"] and len(site.to("/robots.txt")) >= 1
    assert result.crawler.spider.run.traversal.frontier.following.cut_off == 2
    until(Path("plan.jsonl").exists)
    serve(site, {"/a": {"v": 1}, "/b": {"v": 1}})
    assert on(1, Web, site, plan="plan.jsonl").paths == ["/a", "/b"]


@pytest.mark.parametrize(
    ("plugin", "settings", "arguments", "complaint"),
    [
        (Pages, {}, {"workers": 2}, "--concurrent"),
        (Web, {"LADON_RECORD": "r"}, {"cluster": "tcp://127.0.0.1:1"}, "record and cluster"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(
    site, plugin, settings, arguments, complaint
):
    result = crawl(plugin, settings, plugin_args={"url": site.url}, **arguments)
    assert result.reason == "bad_usage" and complaint in result.summary.message and not site.hits
