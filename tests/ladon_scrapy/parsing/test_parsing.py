import asyncio
import gzip
import random
from xml.sax.saxutils import escape

import pytest
from sites import redirect, reply

from ladon import ChildListUnavailableError, HttpClient, LeafUnavailableError, Ref
from ladon.testing import AsyncCannedClient, Canned, CannedClient
from ladon_scrapy import AsyncSitemapSource, Page, SitemapSource

SPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


def sitemap(urls, index=False):
    outer, inner = ("sitemapindex", "sitemap") if index else ("urlset", "url")
    entries = "".join(f"<{inner}><loc>\r\n {escape(url)} </loc></{inner}>" for url in urls)
    return f'<?xml version="1.0"?><{outer} {SPACE}>{entries}</{outer}>'.encode()


def test_robots_indexes_and_gzip(site):
    dated = (
        f"<urlset {SPACE}><url><loc>http://a/2</loc><lastmod>2027-01-02</lastmod></url></urlset>"
    )
    site.routes |= {
        "/robots.txt": reply("\ufeffSITEMAP: /index.xml\r\nsitemap: /more.txt\r\n"),
        "/index.xml": reply(
            sitemap([site / n for n in ("a.xml.gz", "b.xml", "index.xml", "skip.xml")], True)
        ),
        "/a.xml.gz": reply(gzip.compress(sitemap(["http://a/1?x=1&y=2", "http://a/about"]))),
        "/b.xml": reply("\ufeff\n" + dated),
        "/more.txt": reply("http://a/0\r\n\r\nhttp://a/0\n"),
    }
    with HttpClient() as client:
        found = SitemapSource(site.url, matching=r"/\d", follow="/[abi]").discover(client)
    assert found == [
        Ref("http://a/0"),
        Ref("http://a/1?x=1&y=2"),
        Ref("http://a/2", {"lastmod": "2027-01-02"}),
    ]


def test_a_site_that_names_no_sitemap_is_asked_for_the_usual_one():
    pages = {
        "http://a/robots.txt": Canned(status=404),
        "http://a/sitemap.xml": sitemap(["http://a/1"]),
    }
    assert asyncio.run(AsyncSitemapSource("http://a").discover(AsyncCannedClient(pages))) == [
        Ref("http://a/1")
    ]


def test_random_sitemaps_are_read_whole_or_refused():
    dice = random.Random(1)
    for _ in range(200):
        urls = [
            f"http://a/{n}{dice.choice(['', '?a=1&b=<', '/é'])}" for n in range(dice.randint(1, 9))
        ]
        body = dice.choice([bytes, gzip.compress])(sitemap(urls))
        source = SitemapSource("http://a/s.xml")
        assert [ref.url for ref in source.discover(CannedClient({"http://a/s.xml": body}))] == urls
        with pytest.raises(ChildListUnavailableError, match="http://a/s.xml"):
            source.discover(CannedClient({"http://a/s.xml": body[: dice.randrange(len(body) - 8)]}))


@pytest.mark.parametrize(
    "answer", [Canned(status=404), "<html><body>Hello</body></html>", OSError("down")]
)
def test_what_is_no_sitemap_is_an_error_not_an_empty_site(answer):
    with pytest.raises(ChildListUnavailableError, match="http://a/s.xml"):
        SitemapSource("http://a/s.xml").discover(CannedClient({"http://a/s.xml": answer}))


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<p>café €</p>".encode("cp1252"), "text/html; charset=ISO-8859-1"),
        ('<meta charset="windows-1252"><p>café €</p>'.encode("cp1252"), "text/html"),
        ("<p>café €</p>".encode("utf-16"), "text/html; charset=utf-8"),
        (
            '<?xml version="1.0" encoding="iso-8859-15"?><p>café €</p>'.encode("iso-8859-15"),
            "application/xml",
        ),
        ("<p>café €</p>".encode(), ""),
    ],
)
def test_a_page_is_decoded_by_scrapys_rules(body, content_type):
    client = CannedClient({"http://a/": Canned(body, headers={"Content-Type": content_type})})
    assert Page(client.get("http://a/")).xpath("//p/text()").get() == "café €"


def test_links_are_absolute_from_the_final_url_or_the_base(site):
    hrefs = [
        " b ",
        "b#part",
        "/c",
        "mailto:x@y",
        "javascript:go()",
        "http://[bad/",
        "//other.test/d",
    ]
    links = "".join(f'<a href="{href}">' for href in hrefs) + "<a name=x><img src=i.png>"
    site.routes |= {
        "/a": redirect("/dir/"),
        "/dir/": reply(links),
        "/based": reply('<base href="/x/">' + links),
    }
    with HttpClient() as client:
        page, based = Page(client.get(site / "a")), Page(client.get(site / "based"))
        assert page.links() == [site / "dir/b", site / "c", "http://other.test/d"]
        assert based.links("img::attr(src)") == [site / "x/i.png"]
        with pytest.raises(LeafUnavailableError, match="HTTP 404"):
            Page(client.get(site / "robots.txt"))
        with pytest.raises(ChildListUnavailableError, match="no scheme"):
            Page(client.get("nonsense"), unavailable=ChildListUnavailableError)
