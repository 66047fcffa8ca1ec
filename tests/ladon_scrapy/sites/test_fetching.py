"""Redirects, files and failures."""

import contextlib

import pytest
from running import crawl
from sites import in_turn, redirect, reply
from web import crawled, gets, page

from ladon import ChildListUnavailableError
from ladon_scrapy import SitePlugin
from ladon_scrapy.sites.fetching import MAX_UNCHECKED_BYTES


def refusing_head(route):
    return lambda call: (reply(status=405) if call.command == "HEAD" else route)(call)


def test_a_dead_link_is_listed_with_a_page_that_has_it_and_is_no_failure(site):
    site.routes |= {"/": page("a"), "/a": page("gone", "gone.pdf", "moved", "/")}
    site.routes |= {"/gone": reply(status=410), "/moved": redirect("/nowhere")}
    found = crawled(site.url)
    assert (found.paths, found.errors) == (["/", "/a"], [])
    dead = [site / name for name in ("gone", "gone.pdf", "moved")]
    assert found.report.dead_links == dict.fromkeys(dead, site / "a")


@pytest.mark.parametrize("status", [403, 500])
def test_any_other_error_is_a_failure(site, status):
    site.routes |= {"/": page("a"), "/a": reply(status=status)}
    [error] = crawled(site.url).errors
    assert error.endswith(f"HTTP {status} from {site / 'a'}")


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
        "/cookie": in_turn(redirect("/set-cookie"), page()),
        "/set-cookie": redirect("/cookie"),
        "/raw": redirect("/é".encode().decode("latin-1")),
        "/%C3%A9": page(),
    }
    found = crawled(site.url, deny="logout")
    assert found.paths == ["/", "/%C3%A9", "/cookie", "/new"]
    assert ["redirect loop" in error for error in found.errors] == [True, True]
    assert gets(site)["/new"] == 1 and not other.hits and not site.to("/logout")


def test_a_page_that_redirects_to_itself_and_then_away_is_not_saved(site, other):
    bounce = in_turn(redirect("/a", **{"Set-Cookie": "seen=1"}), redirect(other / "x"))
    site.routes |= {"/": page("a"), "/a": refusing_head(bounce)}
    assert crawled(site.url).paths == ["/"] and not other.hits


def test_a_server_that_refuses_head(site):
    pages = {"/docs": page("docs/a", "docs/b.pdf", "docs/c", "z"), "/docs/c": redirect("/docs/d")}
    site.default = refusing_head(lambda call: pages.get(call.path, page())(call))
    found = crawled(site / "docs")
    assert (found.paths, found.errors) == (["/docs", "/docs/a", "/docs/b.pdf", "/docs/d"], [])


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
        "/long": page(head=" " * MAX_UNCHECKED_BYTES),
        "/notes": reply("<a href=x>", headers={"Content-Type": "text/plain"}),
        "/data": reply("<data/>", headers={"Content-Type": "text/xml"}),
    }
    found = crawled(site.url)
    assert (found.paths, found.report.pages["files"]) == (["/", "/File:a.png", "/long"], 4)
    assert "/a.iso" not in gets(site) and sum(sent) < 4 * MAX_UNCHECKED_BYTES


def test_a_smaller_download_maxsize_holds(site):
    site.routes |= {"/": page("long"), "/long": page(head=" " * 5000)}
    result = crawl(SitePlugin(site.url), {"DOWNLOAD_MAXSIZE": 2000})
    assert (result.reason, [row["url"] for row in result.records]) == ("partial", [site / ""])


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("/robots.txt", reply(status=500), "robots.txt"),
        ("/robots.txt", reply("User-agent: *\nDisallow: /"), "robots.txt disallows"),
        ("/", reply(status=404), "HTTP 404"),
        ("/", redirect("/nowhere"), "HTTP 404"),
        ("/", reply(headers={"Content-Type": "application/pdf"}), "HTML page but application/pdf"),
    ],
)
def test_a_start_page_that_cannot_be_read_ends_the_run(site, path, answer, message):
    site.routes |= {"/": page(), path: answer}
    with pytest.raises(ChildListUnavailableError, match=message):
        crawled(site.url)
