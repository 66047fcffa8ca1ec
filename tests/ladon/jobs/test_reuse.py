"""An update reuses only what the same code made of an answer that is proven unchanged."""

import asyncio
import json
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from apache import apache
from bad_days import Pages, changes, names, serve, shop, update
from running import run
from sites import reply
from trees import Listed

from ladon import HttpClient, HttpClientConfig, Ref, RunConfig, run_plugin
from ladon.jobs.fingerprint import fingerprint
from ladon.jobs.naming import version_is_proof

ADAPTER = """
from bad_days import Pages

class Mine(Pages):
    def consume(self, ref, client):
        from helper import SUFFIX

        return {"name": super().consume(ref, client)["name"] + SUFFIX + "%s"}
"""


def update_mine(site):
    arguments = json.dumps({"url": site.url})
    words = ["--plugin", "mine:Mine", "--plugin-args", arguments, "--job", "job", "--update"]
    assert run("ladon", "run", *words, "-s", "AUTOTHROTTLE_ENABLED=0").returncode == 0


@pytest.mark.slow
def test_after_an_edit_to_the_adapter_or_to_what_it_imports_every_leaf_is_consumed(site):
    shop(site, "ab")["/list"]["versions"] = {"/a": 1}
    for own, imported in [("", ""), ("!", ""), ("!", "?")]:
        Path("mine.py").write_text(ADAPTER % own)
        Path("helper.py").write_text(f"SUFFIX = {imported!r}")
        update_mine(site)
        assert names() == [f"a{imported}{own}", f"b{imported}{own}"]
    site.hits.clear()
    update_mine(site)
    assert not site.to("/a") and site.to("/b")[0].headers["If-None-Match"]


def test_a_notebook_s_code_has_a_fingerprint_too(monkeypatch):
    def of(selector, helper):
        cell = f"SELECTOR = {selector!r}\nseen = []\ndef helper(): return {helper}\n"
        cell += "class Sink:\n    def consume(self): return SELECTOR, helper(), seen"
        module = type(sys)("cells")
        monkeypatch.setitem(sys.modules, "cells", module)
        exec(cell, vars(module))
        module.seen.append(object())
        return fingerprint([module.Sink], [], None)

    assert of("h1", 1) == of("h1", 1)
    assert len({of("h1", 1), of("h2", 1), of("h1", 2)}) == 3


def test_an_edit_to_a_pipeline_counts_as_one_to_the_adapter(site):
    class Shouting:
        def process_item(self, item):
            return {"name": item["name"].upper()}

    shop(site, "a")
    update(Pages(site.url))
    update(Pages(site.url), {"ITEM_PIPELINES": {Shouting: 1}})
    assert names() == ["A"]


def test_a_leaf_that_fails_during_update_all_is_consumed_by_the_next_update(site):
    pages = shop(site, "ab")
    pages["/list"]["versions"] = {"/a": 1, "/b": 1}
    update(Pages(site.url))
    sound, pages["/b"] = pages["/b"], 500
    update(Pages(site.url), update="all")
    pages["/b"] = sound
    update(plugin := Pages(site.url))
    assert plugin.parsed == ["/", "/b"]


def test_what_a_sink_made_of_an_error_is_not_reused_for_its_version(site):
    def consume(ref, client):
        result = client.get(ref.url)
        return json.loads(result.value) if result.meta["status_code"] == 200 else None

    pages = shop(site, "ab")
    plugin = Listed([Ref(site / name, version=1) for name in "ab"], consume)
    sound, pages["/b"] = pages["/b"], 403
    update(plugin)
    pages["/b"] = sound
    update(plugin)
    assert names() == ["a", "b"] and len(site.to("/a")) == 1


@pytest.mark.parametrize("through", ["the spider", "the library"])
def test_other_default_headers_reuse_nothing(site, through):
    def route(call):
        if call.headers["If-None-Match"]:
            return reply(status=304)(call)
        return reply({"name": call.headers["Accept-Language"]}, headers={"ETag": '"1"'})(call)

    shop(site, "a")
    site.routes["/a"] = route
    for language in ("en", "de"):
        headers = {"Accept-Language": language}
        if through == "the spider":
            update(Pages(site.url), {"DEFAULT_REQUEST_HEADERS": headers})
        else:
            with HttpClient(HttpClientConfig(default_headers=headers)) as client:
                run_plugin(Pages(site.url), client, RunConfig(job_dir="job", update=True))
        assert names() == [language]


async def under_gather(client, url):
    (result,) = await asyncio.gather(client.get(url), return_exceptions=True)
    return {"name": None} if isinstance(result, BaseException) else json.loads(result.value)


async def in_a_task_group(client, url):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(client.get(url))
    return json.loads(task.result().value)


async def with_a_fallback(client, url):
    try:
        return json.loads((await client.get(url)).value)
    except BaseException:
        return {"name": (await client.get(url + "?fallback")).meta["url"]}


@pytest.mark.parametrize("fetch", [under_gather, in_a_task_group, with_a_fallback])
def test_a_304_keeps_the_record_whatever_the_sink_makes_of_it(site, fetch):
    async def consume(ref, client):
        return await fetch(client, ref)

    shop(site, "a")
    for _ in range(2):
        assert (update(Listed([site / "a"], consume)).reason, names()) == ("finished", ["a"])
    assert [bool(hit.headers["If-None-Match"]) for hit in site.to("/a")] == [False, True]


def test_a_page_that_is_edited_again_on_the_day_that_its_version_names(site):
    pages = shop(site, "ab")
    pages["/list"]["versions"] = {"/a": str(datetime.now(UTC).date()), "/b": "2020-01-01"}
    update(Pages(site.url))
    pages["/a"] = {"name": "new a"}
    site.hits.clear()
    update(Pages(site.url))
    assert names() == ["b", "new a"] and not site.to("/b")


@pytest.mark.parametrize(
    ("version", "is_proof"),
    [
        ("2027-03-09", True),
        ("2027-03-10", False),  # it is still that day west of Greenwich
        ("2027-03-11", False),
        (date(2027, 3, 11), False),
        ("2027-03-11T00:00:00+00:00", False),
        ("2027-03-11T05:30:12Z", True),
        ("2027-03", False),
        ("2027-02", True),
        ("2027", False),
        (2027, True),
        ("abc", True),
        (None, False),
    ],
)
def test_which_versions_prove_that_nothing_has_changed(version, is_proof):
    fetched = datetime(2027, 3, 11, tzinfo=UTC) + timedelta(hours=6)
    assert version_is_proof(Ref("http://a/", version=version), fetched) is is_proof


def site_of_links(site):
    def page(name, *links):
        return {"rows": [{"name": name}], "follow": list(links)}

    pages = {"/": {"roots": ["/a"]}, "/a": page("a", "/b", "/c"), "/b": page("b", "/a", "/c")}
    return serve(site, pages | {"/c": page("c") | {"leaves": ["/x"]}, "/x": {"name": "x"}})


def test_the_pages_of_a_concurrent_expander_get_conditional_requests(site):
    pages = site_of_links(site)
    update(Pages(site.url))
    pages["/x"] = {"name": "new x"}
    update(plugin := Pages(site.url))
    assert (plugin.parsed, changes()) == (["/", "/x"], [("changed", "new x")])


def test_a_page_stays_while_an_unchanged_page_links_to_it(site):
    pages = site_of_links(site)
    update(Pages(site.url))
    pages["/a"]["follow"] = ["/b"]
    update(plugin := Pages(site.url))
    assert (plugin.parsed, names()) == (["/", "/a"], [*"abcx"])
    assert site.to("/c")[-1].headers["If-None-Match"]


def test_a_followed_page_with_the_same_version_costs_no_request(site):
    site_of_links(site)["/a"]["versions"] = {"/b": 1, "/c": 1}
    update(Pages(site.url))
    site.hits.clear()
    result = update(Pages(site.url))
    assert (site.paths, names()) == (["/", "/a", "/x"], [*"abcx"])
    assert result.summary.totals.update["requests_saved"] == 2


def test_an_undeclared_expander_is_always_called(site):
    site_of_links(site)
    update(Pages(site.url, concurrent=None))
    update(plugin := Pages(site.url, concurrent=None))
    assert plugin.parsed == ["/", "/a", "/b", "/c"]


@pytest.mark.slow
@pytest.mark.parametrize("directives", ["", "Header unset Last-Modified"])
def test_apache_answers_304_for_a_page_that_it_compresses(directives):
    seen = []

    def consume(ref, client):
        seen.append(client.get(ref).meta["headers"]["ETag"])
        return {"name": "page"}

    with apache({"page.html": "<p>Some text.</p>" * 50}, directives) as url:
        for _ in range(2):
            assert update(Listed([f"{url}/page.html"], consume)).reason == "finished"
    assert len(seen) == 1 and seen[0].endswith('-gzip"')
