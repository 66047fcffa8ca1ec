import asyncio
import gzip
import random
import time
from datetime import UTC, date, datetime
from xml.sax.saxutils import escape

import pytest
from running import crawl
from sites import reply

from ladon import ChildListUnavailableError, Expansion, HttpClient, Ref
from ladon.testing import AsyncCannedClient, Canned, CannedClient
from ladon_scrapy import AsyncSitemapSource, SitemapSource

SPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


@pytest.fixture
def site(new_site):
    """It answers an unknown path with that path."""
    return new_site()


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
        Ref("http://a/2", {"lastmod": "2027-01-02"}, version="2027-01-02"),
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


def refs_in(body, **options):
    return SitemapSource("http://a/s.xml", **options).discover(
        CannedClient({"http://a/s.xml": body})
    )


def urls_in(body, **options):
    return [ref.url for ref in refs_in(body, **options)]


CLUTTER = [
    "",
    "<title>a<br>b</title>",
    "<title>unclosed",
    "<br>",
    "</p>",
    "<name>R&D < 5 &nbsp; \x08</name>",
    "<!-- <url><loc>http://a/comment</loc></url> -->",
    "<note><![CDATA[</url><loc>http://a/cdata</loc>]]></note>",
    "<image:image><image:loc>http://a/image</image:loc></image:image>",
    '<image xmlns="x"><loc>http://a/image</loc></image>',
    '<xhtml:link rel="alternate" title="a>b" href="http://a/fr">',
]


def test_sloppy_sitemaps_give_the_urls_as_meant():
    dice = random.Random(2)
    for _ in range(400):
        tails = ["", "?a=1&b=2", "?a=1&copy=2&reg=3", "/é", "?a=1&", "?a=b;c&d"]
        urls = [f"http://a/{n}{dice.choice(tails)}" for n in range(dice.randint(1, 6))]
        spellings = [str, escape, "<![CDATA[{}]]>".format, lambda url: url.replace("&", "&#38;")]
        entries = "".join(
            f"<url>{dice.choice(CLUTTER)}<loc>{dice.choice(spellings)(url)}</loc>"
            f"{dice.choice(CLUTTER)}{dice.choice(['</url>', '</url>', ''])}"
            for url in urls
        )
        encoding = dice.choice(["utf-8", "iso-8859-1", "utf-16"])
        body = f'<?xml version="1.0" encoding="{encoding}"?><urlset {SPACE}>{entries}</urlset>'
        assert urls_in(body.encode(encoding)) == urls, body


def test_a_missing_tag_never_loses_or_changes_a_url_silently():
    urls = [f"http://a/{n}" for n in range(3)]
    entry = ["<url>", "<loc>", None, "</loc>", "<lastmod>", "2027", "</lastmod>", "</url>"]
    parts = ["<urlset>", *(part or url for url in urls for part in entry), "</urlset>"]
    refused = 0
    for gone in (n for n, part in enumerate(parts) if part.startswith("<")):
        try:
            assert urls_in("".join(parts[:gone] + parts[gone + 1 :])) == urls
        except ChildListUnavailableError:
            refused += 1
    assert refused == 11  # either root tag, and each <url>, <loc> and </loc>


@pytest.mark.parametrize(
    "filler", ["<", "<a ", "<a '", "<a>", "</a>", "<!--", "<?", "&a", "<![CDATA["]
)
def test_time_is_linear_in_damage(filler):
    started = time.process_time()
    with pytest.raises(ChildListUnavailableError, match="cut short"):
        urls_in("<urlset><url><loc>http://a/</loc>" + filler * 30_000)
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    "body",
    [
        """<rss version="2.0"><channel><link>http://a/</link><image><url>http://a/i</url></image>
        <item><title>a<br>b</title><atom:link rel="self" href="http://a/self"/>
        <link>http://a/1?x=1&y=2</link><pubDate>Sat, 02 Jan 2027 10:00:00 GMT</pubDate></item>
        <item><guid>http://a/2</guid></item>
        <item><guid isPermaLink="false">http://a/no</guid></item></channel></rss>""",
        """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="/x/"><link href="http://a/"/>
        <entry><source><link href="/no"/></source><link rel="edit" href="/edit"/>
        <link href="../1?x=1&amp;y=2"/><published>2020-01-01T00:00:00Z</published>
        <updated>2027-01-02T10:00:00+00:00</updated></entry>
        <entry xml:base="/"><link rel='alternate' href='2'></link></entry></feed>""",
        """<rdf:RDF><channel><link>http://a/</link></channel><item><link>http://a/1?x=1&amp;y=2</link>
        <dc:date>2027-01-02T10:00:00+00:00</dc:date></item><item><link>/2</link></item></rdf:RDF>""",
        """<s:urlset xmlns:s="x"><s:url><s:loc>http://a/1?x=1&y=2</s:loc>
        <s:lastmod>2027-01-02T10:00:00+00:00</s:lastmod></s:url>
        <s:url><s:loc>/2</s:loc></s:url></s:urlset><!-- cached -->""",
    ],
    ids=["rss", "atom", "rdf", "prefixed"],
)
def test_feeds_are_sitemaps(body):
    assert [(ref.url, ref.raw.get("lastmod")) for ref in refs_in(body)] == [
        ("http://a/1?x=1&y=2", "2027-01-02T10:00:00+00:00"),
        ("http://a/2", None),
    ]


@pytest.mark.parametrize(
    ("date", "version"),
    [
        ("<pubDate>Sat, 02 Jan 2027 10:00:00 GMT</pubDate>", None),
        ("<published>2027-01-02T10:00:00Z</published>", None),
        ("<dc:date>2027-01-02T10:00:00Z</dc:date>", None),
        ("<atom:updated>2027-01-02T10:00:00Z</atom:updated>", "2027-01-02T10:00:00Z"),
    ],
)
def test_a_date_of_publication_is_no_version(date, version):
    [ref] = refs_in(f"<rss><channel><item><link>/1</link>{date}</item></channel></rss>")
    assert ref.version == version


@pytest.mark.parametrize(
    "entry",
    [
        "<url>http://a/2</url>",
        "<url><loc> </loc><lastmod>2027-01-02</lastmod></url>",
        '<url loc="http://a/2"/>',
        "<URL><LOC>http://a/2</LOC></URL>",
        "<x:url><x:loc><![CDATA[http://a/2]]></x:loc></x:url>",
        "http://a/2",
    ],
)
def test_an_entry_that_cannot_be_read_is_not_passed_over(entry):
    with pytest.raises(ChildListUnavailableError, match="1 of the entries of http://a/s.xml"):
        refs_in(f"<urlset><url><loc>http://a/1</loc></url>{entry}</urlset>")


@pytest.mark.parametrize("more", ["", "Sitemap : /sitemap.xml # the only one\r"])
def test_an_empty_sitemap_line_is_passed_over(more):
    pages = {
        "http://a/robots.txt": f"Sitemap:\nUser-agent: *\rSitemap:  \n{more}",
        "http://a/sitemap.xml": sitemap(["http://a/1"]),
    }
    assert SitemapSource("http://a").discover(CannedClient(pages)) == [Ref("http://a/1")]


@pytest.mark.parametrize(
    "since",
    ["2027-01-02T12:00:00Z", "2027-01-02T13:00+01:00", datetime(2027, 1, 2, 12, tzinfo=UTC)],
)
def test_since_keeps_whatever_may_be_newer(since):
    new = [
        "2027-01-02",
        "2027-01",
        "2027",
        "2027-01-02T12:00:00Z",
        "2027-01-02T08:00-05:00",
        "",
        "?",
    ]
    old = ["2027-01-01", "2026-12", "2026", "2027-01-02T11:59:59.5Z", "2027-01-02T12:30+01:00"]
    entries = (f"<url><loc>http://a/{t}</loc><lastmod>{t}</lastmod></url>" for t in old + new)
    found = refs_in(f"<urlset>{''.join(entries)}</urlset>", since=since)
    assert [ref.version or "" for ref in found] == new


def test_since_skips_old_sitemaps_unread():
    entries = "".join(
        f"<sitemap><loc>http://a/{year}.xml</loc><lastmod>{year}-06-01</lastmod></sitemap>"
        for year in (2025, 2026)
    )
    pages = {
        "http://a/s.xml": f"<sitemapindex>{entries}</sitemapindex>",
        "http://a/2026.xml": sitemap(["http://a/1"]),
    }
    source = SitemapSource("http://a/s.xml", since=date(2026, 6, 1))
    assert source.discover(CannedClient(pages)) == [Ref("http://a/1")]
    with pytest.raises(ValueError, match="since must be a date.*'last week'"):
        SitemapSource("http://a", since="last week")


class Listed:
    name = "listed"

    def __init__(self, url, since=None):
        self.source, self.expanders, self.sink = SitemapSource(url, since=since), [self], self

    def expand(self, ref, client):
        return Expansion(None, [ref])

    def consume(self, ref, client):
        return {"path": client.get(ref.url).value.decode()}


@pytest.mark.parametrize(
    "bad", [reply(status=404), reply(b""), reply("<urlset><url>"), reply("<urlset><url/></urlset>")]
)
def test_a_bad_sitemap_among_good_ones_makes_the_run_partial(site, bad):
    site.routes |= {
        "/s.xml": reply(
            sitemap([site / f"{name}.xml" for name in ("a", "bad", "b", "none")], True)
        ),
        "/a.xml": reply(sitemap([site / "1"])),
        "/bad.xml": bad,
        "/b.xml": reply(sitemap([site / "2"])),
        "/none.xml": reply("<urlset/>"),
    }
    run = crawl(Listed(site / "s.xml"))
    assert (run.paths, run.reason) == (["/1", "/2"], "partial")
    with HttpClient() as client, pytest.raises(ChildListUnavailableError, match="bad.xml"):
        SitemapSource(site / "s.xml").discover(client)  # outside a run, nothing could record it


def test_it_is_fatal_if_no_sitemap_can_be_read(site):
    site.routes |= {"/s.xml": reply(sitemap([site / "bad.xml"], True)), "/bad.xml": reply(b"")}
    assert crawl(Listed(site / "s.xml")).reason == "fatal"


class ListedByTheExpander(Listed):
    concurrent = True

    def __init__(self, url, since=None):
        super().__init__(url, since)
        self.url, self.sitemaps, self.source = url, self.source, self

    def discover(self, client):
        return [self.url]

    def expand(self, ref, client):
        return Expansion(None, self.sitemaps.discover(client))


@pytest.mark.parametrize("options", [{}, {"unique": True}])
@pytest.mark.parametrize("plugin", [Listed, ListedByTheExpander])
def test_an_update_removes_unlisted_pages_only_without_since(site, plugin, options):
    def update(since, **pages):
        entries = (
            f"<url><loc>{site / n}</loc><lastmod>{t}</lastmod></url>" for n, t in pages.items()
        )
        site.routes["/s.xml"] = reply(f"<urlset>{''.join(entries)}</urlset>")
        site.hits.clear()
        run = crawl(plugin(site / "s.xml", since), {"JOBDIR": "job"}, update=True, **options)
        assert (run.reason, run.counts) == ("finished", (len(run.paths), len(run.paths), 0, 0, 0))
        return "".join(run.paths), "".join(sorted(set(site.paths) - {"/s.xml", "/robots.txt"}))

    assert update(None, a="2026-01", b="2026-02", c="2026-07", d="") == ("/a/b/c/d", "/a/b/c/d")
    assert update("2026-06-01", a="2026-01", b="2026-08", e="2026-09") == ("/a/b/c/d/e", "/b/e")
    assert update("2026-12-01", a="2026-01", b="2026-08", e="2026-09") == ("/a/b/c/d/e", "")
    assert update(None, a="2026-01", b="2026-08", e="2026-09") == ("/a/b/e", "")
