import contextlib
import random
from collections import Counter

import pytest
from running import crawl, read_feed, run
from sites import in_turn, redirect, reply

from ladon import (
    ChildListUnavailableError,
    HttpClient,
    HttpClientConfig,
    Ref,
    RunConfig,
    run_plugin,
)
from ladon.testing import Canned, CannedClient
from ladon_scrapy import SitePlugin
from ladon_scrapy.sites.plugin import MAX_UNCHECKED_BYTES


def page(*links, more=""):
    body = "<html>" + more + "<h1>t</h1>" + "".join(f'<a href="{link}">x</a>' for link in links)
    return reply(body, headers={"Content-Type": "text/html"})


def crawled(site, start="", **options):
    """The records' paths, and the errors."""
    rows = []
    with HttpClient(HttpClientConfig(respect_robots_txt=True)) as client:
        plugin = SitePlugin(site / start, **options)
        result = run_plugin(plugin, client, RunConfig(), lambda row, _: rows.append(row))
    return sorted("/" + row["url"].split("/", 3)[3] for row in rows), list(result.errors)


def gets(site):
    return Counter(h.target for h in site.hits if h.method == "GET" and h.path != "/robots.txt")


def test_the_command_saves_each_page_under_the_path_once(site, other):
    site.routes |= {
        "/robots.txt": reply("User-agent: *\nDisallow: /docs/private"),
        "/docs/index.html": page("a", "a#x", "/docs2/", "../", other / "docs/", "private", "out"),
        "/docs/a": page("b", "../index.html", more="<base href=sub/><i>1</i><i>2</i>"),
        "/docs/sub/b": page(more="<map><area href=c></map>"),
        "/docs/sub/c": page(),
    }
    flags = ["--field", "title=h1::text", "--field", "i[]=i::text", "--deny", "out$"]
    result = run("ladon", "crawl", site / "docs/index.html", *flags, "-O", "out.jsonl")
    assert result.returncode == 0, result.stderr
    paths = ["docs/a", "docs/index.html", "docs/sub/b", "docs/sub/c"]
    assert sorted(read_feed("out.jsonl"), key=lambda row: row["url"]) == [
        {"url": site / path, "title": "t", "i": ["1", "2"] if path == "docs/a" else []}
        for path in paths
    ]
    assert gets(site) == {f"/{path}": 1 for path in paths} and not other.hits


def test_a_broken_link_is_a_failed_branch(site):
    site.routes |= {"/": page("gone", "gone.pdf", "ok"), "/ok": page()}
    site.default = reply(status=404)
    paths, errors = crawled(site)
    assert paths == ["/", "/ok"]
    assert [error.rpartition(": ")[2] for error in errors] == [
        f"HTTP 404 from {site / name}" for name in ("gone", "gone.pdf")
    ]
    assert crawl(SitePlugin(site.url)).reason == "partial"


def test_redirects(site, other):
    site.routes |= {
        "/": page("old", "older", "new", "away", "denied", "ping", "pong", "cookie", "raw"),
        "/older": redirect("/old", 301),
        "/old": redirect("/new#part"),
        "/new": page(),
        "/away": redirect(other / "x"),
        "/denied": redirect("/logout"),
        "/ping": redirect("/pong"),
        "/pong": redirect("/ping"),
        "/cookie": in_turn(redirect("/cookie"), page()),
        "/raw": redirect("/é".encode().decode("latin-1")),
        "/%C3%A9": page(),
    }
    paths, errors = crawled(site, deny="logout")
    assert paths == ["/", "/%C3%A9", "/cookie", "/new"]
    assert ["redirect loop" in error for error in errors] == [True, True]
    assert gets(site)["/new"] == 1 and not other.hits and not site.to("/logout")


@pytest.mark.parametrize(
    ("start", "target", "paths"),
    [
        ("docs", "/docs/", ["/docs/", "/docs/a", "/docs/en/"]),
        ("docs/", "/docs/en/", ["/docs/a", "/docs/en/"]),
        ("latest/", "/docs/en/", ["/docs/en/"]),
        ("", "/docs/en/", ["/docs/a", "/docs/en/", "/top"]),
    ],
)
def test_the_site_is_where_the_start_url_leads(site, other, start, target, paths):
    other.routes[f"/{start}"] = redirect(site.url + target)
    site.default = page("/docs/a", "/docs/en/", "/top")
    assert crawled(other, start) == (paths, [])


def test_a_server_that_refuses_head(site):
    pages = {"/docs": page("docs/a", "docs/b.pdf", "docs/c", "z"), "/docs/c": redirect("/docs/d")}
    site.default = lambda call: (
        reply(status=405) if call.command == "HEAD" else pages.get(call.path, page())
    )(call)
    assert crawled(site, "docs") == (["/docs", "/docs/a", "/docs/b.pdf", "/docs/d"], [])


@pytest.mark.parametrize("announced", [True, False])
def test_large_files_are_not_downloaded_and_large_pages_are(site, announced):
    sent = []

    def gigabyte(call):
        length = {"Content-Length": 2**30} if announced else {"Connection": "close"}
        call.start(200, {"Content-Type": "application/octet-stream", **length})
        with contextlib.suppress(OSError):
            for _ in range(1024 if call.command == "GET" else 0):
                sent.append(call.wfile.write(bytes(2**20)))

    site.routes |= {
        "/": page("a.iso", "download", "File:a.png", "./File:a.png", "long", "notes", "data"),
        "/a.iso": gigabyte,
        "/download": gigabyte,
        "/File:a.png": page(),
        "/long": page(more=" " * MAX_UNCHECKED_BYTES),
        "/notes": reply("<a href=x>", headers={"Content-Type": "text/plain"}),
        "/data": reply("<data/>", headers={"Content-Type": "text/xml"}),
    }
    assert crawled(site) == (["/", "/File:a.png", "/long"], [])
    assert "/a.iso" not in gets(site) and sum(sent) < 4 * MAX_UNCHECKED_BYTES


def test_a_smaller_download_maxsize_holds(site):
    site.routes |= {"/": page("long"), "/long": page(more=" " * 5000)}
    result = crawl(SitePlugin(site.url), {"DOWNLOAD_MAXSIZE": 2000})
    assert (result.reason, [row["url"] for row in result.records]) == ("partial", [site / ""])


def test_an_unreadable_robots_txt_is_a_failure_not_an_empty_site(site):
    site.routes["/robots.txt"] = reply(status=500)
    client = HttpClient(HttpClientConfig(respect_robots_txt=True))
    with client, pytest.raises(ChildListUnavailableError, match="robots.txt"):
        SitePlugin(site.url).expand(Ref(site / "a"), client)


def test_an_http_link_on_an_https_site_is_the_same_page():
    client = CannedClient({"https://a/": "<a href=http://a/b><a href=http://a.b/><a href=//a:1/>"})
    found = SitePlugin("https://a").expand(Ref("https://a/"), client)
    assert [ref.url for ref in found.follow] == ["https://a/b"]


def test_a_start_url_that_is_no_page_is_fatal():
    client = CannedClient({"http://a/": Canned(headers={"Content-Type": "application/pdf"})})
    with pytest.raises(ChildListUnavailableError, match="not an HTML page but application/pdf"):
        SitePlugin("http://a/").discover(client)


def test_every_reachable_page_of_a_random_site_is_saved_once(site):
    dice = random.Random(4)
    graph = {n: dice.sample(range(40), 3) for n in range(40)}
    for n, targets in graph.items():
        links = [dice.choice(["p{}", "/p{}#x", "./r{}", "x/../p{}"]).format(t) for t in targets]
        site.routes |= {f"/p{n}": page(*links, "/other"), f"/r{n}": redirect(f"/p{n}")}
    reached = [0]
    for n in reached:
        reached += [target for target in graph[n] if target not in reached]
    site.routes["/index.html"] = page("p0")
    result = crawl(SitePlugin(site / "index.html", allow=[r"/[pr]\d"]))
    assert sorted(row["url"] for row in result.records) == sorted(
        [site / "index.html", *(site / f"p{n}" for n in reached)]
    )
    assert result.reason == "finished" and set(gets(site).values()) == {1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": "example.com"}, "url must be like"),
        ({"url": "http://me:secret@a/"}, "must not hold a password"),
        ({"fields": {"url": "a::text"}}, "called 'url'"),
        ({"fields": {"title": "h1["}}, "title: 'h1.' is not a valid CSS"),
        ({"deny": ["*.pdf"]}, "deny: '..pdf' is no regular expression"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(arguments, message):
    with pytest.raises(ValueError, match=message):
        SitePlugin(**{"url": "http://a/", **arguments})
