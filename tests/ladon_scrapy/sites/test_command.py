"""``ladon crawl``: its records, its summary and its messages."""

import json
from pathlib import Path

import pytest
from running import crawl, read_feed, run
from sites import redirect, reply
from web import crawled, gets, page, sitemap

from ladon import RunConfig
from ladon_scrapy import SitePlugin
from ladon_scrapy.cli import main
from ladon_scrapy.sites import traps

FAST = ["-s", "AUTOTHROTTLE_ENABLED=0"]
PAN = {"@context": "https://schema.org", "@type": "Product", "name": "Pan", "url": "/pan"}


def json_ld(*items):
    return "".join(f'<script type="application/ld+json">{json.dumps(i)}</script>' for i in items)


def test_with_no_field_it_saves_a_corpus_and_says_what_became_of_every_link(site, other):
    home = page(
        *("a", "index.html", "old", "gone", "a.pdf", "skip", "/blog/1", "/blog/2", other / "x"),
        text="Hello, <b>world</b>.",
        head="<title>Home</title>",
    )
    site.routes |= {"/docs/": home, "/docs/index.html": home, "/docs/a": page(text="A")}
    site.routes |= {"/docs/old": redirect("a"), "/docs/a.pdf": reply({"a": "file"})}
    flags = ["--deny", "skip", "-O", "out.parquet", "-s", "LADON_SUMMARY_FILE=summary.json"]
    result = run("ladon", "crawl", site / "docs/", *flags, *FAST)
    assert result.returncode == 0, result.stderr
    first, second = sorted(read_feed("out.parquet"), key=lambda row: row["url"])
    assert (first["url"], first["title"]) == (site / "docs/", "Home")
    assert (first["markdown"].strip(), second["markdown"].strip()) == ("Hello, **world**.", "A")
    assert list(first)[:4] == ["url", "markdown", "title", "description"]
    assert [line.strip() for line in result.stderr.split("finished: ")[1].splitlines()][:6] == [
        "2 records",
        f"site: {site / 'docs/'}",
        "pages: 2 saved, 1 repeat, 1 redirect, 1 file, 1 dead link",
        f"dead link: {site / 'docs/gone'} (on {site / 'docs/'})",
        f"out of scope: 3 links, most to {site / 'blog/'} (2), {other / ''} (1)",
        "excluded: 1 link by allow or deny",
    ]
    facts = json.loads(Path("summary.json").read_text())["report"]
    assert facts["dead_links"] == {site / "docs/gone": site / "docs/"}


def test_a_url_and_a_file_of_sites_are_all_crawled_whole(site, other, new_site):
    third = new_site()
    for each in (site, other, third):
        each.routes |= {"/": page("a"), "/a": page(text="<i>1</i><i>2</i>")}
        each.default = reply(status=404)
    Path("sites.csv").write_text(f"name,url\nB,{other.url}\nC,{third.url}\nD,{third / 'gone/'}\n")
    flags = ["--refs", "sites.csv", "--field", "i[]=i", "--content", "-O", "out.jsonl"]
    result = run("ladon", "crawl", site.url, *flags, *FAST)
    assert result.returncode == 2 and "partial: 6 records, 1 failed" in result.stderr
    assert f"1 failed, such as: HTTP 404 from {third / 'gone/'}" in result.stderr
    rows = {row["url"]: (row["i"], "markdown" in row) for row in read_feed("out.jsonl")}
    assert rows == {
        each / path: (["1", "2"] if path else [], True)
        for each in (site, other, third)
        for path in ("", "a")
    }


def test_a_type_gives_a_record_for_each_item(site):
    microdata = "<div itemscope itemtype=https://schema.org/Product><b itemprop=name>Pot</b></div>"
    site.routes |= {
        "/": page("a", head=json_ld({"@type": "WebSite", "name": "Shop"})),
        "/a": page(head=json_ld(PAN, PAN), text=microdata),
    }
    found = crawled(site.url, type="Product")
    assert found.rows == [
        {"url": site / "a", "@type": "Product", "name": "Pan", "item_url": "/pan"},
        {"url": site / "a", "@type": "Product", "name": "Pot"},
    ]
    assert found.report.lines()[1] == "pages: 1 saved, 1 with no item of the type"


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}], ids=["no job", "job"])
@pytest.mark.parametrize(
    ("options", "suspects"),
    [
        ({}, []),
        ({"type": "Product"}, []),
        ({"fields": {"author": ".by"}, "content": True}, ["author"]),
    ],
)
def test_only_a_field_that_the_user_chose_is_suspect_for_being_empty(
    site, options, suspects, settings
):
    site.routes["/"] = page(head=json_ld(PAN | {"color": ""}))
    result = crawl(SitePlugin(site.url, sitemap=False, **options), settings)
    assert list(result.summary.facts()["suspect_fields"]) == suspects


def test_a_corpus_with_no_text_or_that_has_lost_its_titles_is_suspect(site):
    for head, suspects in [("<title>A</title>", ["markdown"]), ("", ["markdown", "title"])]:
        site.routes["/"] = reply(f"<html>{head}<body>", headers={"Content-Type": "text/html"})
        result = crawl(SitePlugin(site.url, sitemap=False), {"JOBDIR": "job"}, update="1")
        assert list(result.summary.facts()["suspect_fields"]) == suspects


def test_a_flood_is_named_with_the_deny_that_ends_it(site, caplog, monkeypatch):
    monkeypatch.setattr(traps, "_FLOOD", 30)

    def calendar(call):
        day = int(call.path.rpartition("/")[2])
        page(*range(10 * day + 1, 10 * day + 11))(call)

    site.routes["/"] = page("events/0")
    site.routes |= {f"/events/{n}": calendar for n in range(50)}
    crawled(site.url, content=False, config=RunConfig(leaf_limit=40))
    [advice] = [line for line in caplog.messages if "--deny" in line]
    assert advice.endswith(r"--deny '/events/\d+$'")
    assert crawled(site.url, deny=r"/events/\d+$").paths == ["/"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a URL, or a file of them with --refs"),
        (
            ["ftp://127.0.0.1/"],
            "url must be like https://example.com/docs/, got 'ftp://127.0.0.1/'",
        ),
        (["./site"], "url must be like"),
        (["http://me:secret@127.0.0.1/"], "url must not hold a user or password"),
        (["127.0.0.1", "--field", "url=a"], "no field may be called 'url'"),
        (["127.0.0.1", "--field", "title=h1["], "title: 'h1[' is not a valid CSS"),
        (["127.0.0.1", "--deny", "*.pdf"], "deny: '*.pdf' is no regular expression"),
        (["127.0.0.1", "--type", " "], "type must name a schema.org type"),
        (["--refs", "none.txt"], "cannot use none.txt"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(words, message, capsys):

    assert main(["crawl", *words]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and "secret" not in line


def test_a_start_page_that_fails_is_explained_before_the_error_is_named(site):
    summary = crawl(SitePlugin(site / "none")).summary
    assert summary.lines()[1].startswith(f"HTTP 404 from {site / 'none'}")


@pytest.mark.parametrize("alone", [True, False])
def test_a_site_whose_host_is_down_has_failed(site, other, alone):
    site.routes["/"] = page()
    other.stop()
    plugin = SitePlugin(other.url if alone else [other.url, site.url])
    summary = crawl(plugin, {"LADON_OUTAGE_PATIENCE": 0.01, "RETRY_TIMES": 0}).summary
    assert summary.lines()[0] == ("fatal: 0 records" if alone else "partial: 1 record, 1 failed")
    assert "connection refused" in "".join(summary.lines())


def update(site, **options):
    site.hits.clear()
    result = crawl(
        SitePlugin(site.url, {"text": "main"}), {"JOBDIR": "job"}, update=True, **options
    )
    return result, {row["url"].removeprefix(site.url): row["text"] for row in result.records}


def tagged(text, *links):
    return page(*links, text=text, headers={"ETag": f'"{text}{len(links)}"'})


def test_an_update_of_an_unchanged_site_downloads_no_page_and_has_the_same_summary(site):
    home = tagged("Home", "a", "index.html", "gone", "http://127.0.0.2:1/")
    site.routes |= {"/": home, "/index.html": home, "/a": tagged("A", "b"), "/b": tagged("B")}
    first, rows = update(site)
    second, same_rows = update(site)
    assert same_rows == rows == {"/": "Home", "/a": "A", "/b": "B"}
    pages = [hit for hit in site.hits if hit.path in site.routes]
    assert pages and all(hit.headers["If-None-Match"] for hit in pages)
    assert second.summary.facts()["report"] == first.summary.facts()["report"]


def test_a_page_with_the_same_lastmod_costs_no_request(site):
    site.routes |= {"/": tagged("Home", "a", "b"), "/a": tagged("A", "b"), "/b": tagged("B")}
    site.routes["/sitemap.xml"] = sitemap({site / "a": "2020-01-01", site / "b": "2020-01-01"})
    update(site)
    site.routes["/b"] = tagged("New B")
    site.routes["/sitemap.xml"] = sitemap({site / "a": "2020-01-01", site / "b": "2020-02-02"})
    assert update(site)[1] == {"/": "Home", "/a": "A", "/b": "New B"}
    assert gets(site) == {"/": 1, "/b": 1}


def test_an_unchanged_page_still_leads_to_what_another_has_stopped_linking(site):
    site.routes |= {"/": tagged("Home", "a", "b"), "/a": tagged("A", "b"), "/b": tagged("B")}
    update(site)
    site.routes["/"] = tagged("Home", "a")
    assert update(site)[1] == {"/": "Home", "/a": "A", "/b": "B"}


def test_an_unchanged_alias_is_saved_once_its_twin_differs(site):
    site.routes |= {"/": tagged("Home", "a/", "a/index.html")}
    site.routes |= {"/a/": tagged("A"), "/a/index.html": tagged("A")}
    update(site)
    site.routes["/a/"] = tagged("New")
    assert update(site)[1] == {"/": "Home", "/a/": "New", "/a/index.html": "A"}


def test_pages_of_a_sitemap_that_fails_stay_until_it_no_longer_lists_them(site):
    site.routes |= {"/": tagged("Home", "a"), "/a": tagged("A"), "/alone": tagged("Alone")}
    site.routes["/sitemap.xml"] = sitemap({site / "alone": None})
    update(site)
    site.routes["/sitemap.xml"] = reply("<urlset><url>")
    result, rows = update(site)
    assert (result.reason, sorted(rows)) == ("partial", ["/", "/a", "/alone"])
    site.routes["/sitemap.xml"] = sitemap({})
    result, rows = update(site)
    assert (result.reason, sorted(rows)) == ("finished", ["/", "/a"])
