import contextlib
import random
import sys
import time

import pytest
from ada_url import join_url
from markup_samples import page_of
from running import crawl, run
from sites import redirect, reply

from ladon import ChildListUnavailableError, Expansion, HttpClient, LeafUnavailableError, Ok
from ladon.testing import Canned, CannedClient
from ladon_scrapy import Page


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
def test_a_page_is_decoded_as_in_a_browser(body, content_type):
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


@pytest.mark.parametrize(
    ("encoding", "link", "url"),
    [
        ("cp1252", "/é?q=é#é", "http://a/%C3%A9?q=%E9"),
        ("cp1252", " ?q=&#1078;€ '&#129; ", "http://a/d/p?q=%26%231078%3B%80%20%27%81"),
        ("shift_jis", "?q=表", "http://a/d/p?q=%95\\"),
        ("utf-16", "?q=é", "http://a/d/p?q=%C3%A9"),
        ("utf-8", "\\x\\..\\y\n z", "http://a/y%20z"),
        ("utf-8", "HTTP://Bücher.test:80/%2e/a", "http://xn--bcher-kva.test/a"),
        ("utf-8", "x #y", "http://a/d/x%20"),
        ("utf-8", "http:", "http://a/d/p?old=/"),
        ("utf-8", "#top", "http://a/d/p?old=/"),
    ],
)
def test_links_resolve_as_in_a_browser(encoding, link, url):
    body, content_type = f'<a href="{link}">'.encode(encoding), f"text/html; charset={encoding}"
    page_of(body, content_type, "http://a/d/other").links()  # fills the folder's cache
    page = page_of(body, content_type, "http://a/d/p?old=/")
    assert page.links() == [url]
    assert page.urljoin(page.css("a::attr(href)").get()).partition("#")[0] == url


def test_the_shortcuts_give_what_ada_url_gives():
    dice = random.Random(5)
    parts = [
        "a",
        "B",
        "1",
        "/",
        "/",
        ".",
        "..",
        "-",
        "_",
        "?",
        "#",
        "%2e",
        "=",
        "@",
        " ",
        "\\",
        ":",
    ]
    starts = ["", "", "//", "http:", "https://a.b/", "http://a.1/", "http://xn--a.b/", "http://A.b"]
    bases = ["http://h/d/p?q=/", "http://h/d/", "HTTPS://u@H:443/x/../d e/p#/", "http://h"]
    for _ in range(1500):
        base, expected = dice.choice(bases), {}
        hrefs = [
            dice.choice(starts) + "".join(dice.choices(parts, k=dice.randrange(6)))
            for _ in range(10)
        ]
        for href in hrefs:
            with contextlib.suppress(ValueError):
                if (url := join_url(base, href)).startswith("http"):
                    expected[url.partition("#")[0]] = None
        body = "".join(f'<a href="{href}">' for href in hrefs)
        assert page_of(body, url=base).links() == list(expected), (base, hrefs)


def test_a_list_of_link_selectors_keeps_the_pages_order():
    page = page_of('<img src=1><a href=2 title="a,b"><area href=3><a href=4>')
    css = 'area, :is(a, b)[title="a,b"] , img::attr(src)'
    assert page.links(css) == ["http://a/1", "http://a/2", "http://a/3"]


def test_a_result_with_no_url_still_gives_absolute_links():
    assert Page(Ok(b"<a href=x><a href=http://a/b>")).links() == ["http://a/b"]


@pytest.mark.parametrize("content_type", ["application/xml", "text/xml", "", "text/plain"])
def test_xhtml_is_html_whatever_it_is_served_as(content_type):
    body = """<?xml version="1.0"?><!-- c --><html xmlns="http://www.w3.org/1999/xhtml"><head>
    <script src="s"/></head><body><p>a&nbsp;<![CDATA[<b> &amp;]]></p><a href="x"/></body></html>"""
    page = page_of(body, content_type)
    assert page.extract_with_links(p="p::text") == ({"p": "a\xa0<b> &amp;"}, ["http://a/x"])
    assert page.css("p::text").getall() == ["a\xa0<b> &amp;"]


def test_other_xml_stays_xml():
    page = page_of("<rss><link>x</link><pubDate><![CDATA[<y>]]></pubDate></rss>", "text/xml")
    assert page.extract(a="link::text", b="pubDate::text") == {"a": "x", "b": "<y>"}


@pytest.mark.parametrize("end", ["</html>", "</body></html>", "</BODY >", "</body></HTML><html>"])
def test_content_after_an_early_end_is_where_a_browser_puts_it(end):
    script = f"write('{end}')"
    body = f'<html><body><div><p>a</p>{end}<p title="{end}">b{end}c</p><script>{script}</script>'
    fields = {"p": ["body > div > p::text"], "title": "::attr(title)", "script": "script::text"}
    expected = {"p": ["a", "bc"], "title": end, "script": script}
    assert page_of(body).extract(**fields) == expected
    assert page_of(body).css("body > div > p::text").getall() == ["a", "bc"]


def test_content_after_a_self_closed_html_tag_is_found():
    assert page_of('<html lang="en"/><p>a</p>').css("html[lang=en] p::text").get() == "a"


@pytest.mark.parametrize("filler", ["</body>", "<a b='", "<!--", "<script ", "<![CDATA[>", "<?"])
def test_repair_takes_linear_time(filler):
    started = time.process_time()
    assert page_of("<p>a</p></html>x" + filler * 30_000).extract(p="p::text") == {"p": "a"}
    assert time.process_time() - started < 2


def test_a_body_cut_at_any_byte_is_read_without_a_panic():
    body = b'<?xml version="1.0"?><html><head><META charset="utf-8"><meta a=b><base href=/></head>'
    for whole in (body, body[21:], body.replace(b"charset", b"x")):
        for size in range(len(whole)):
            page = page_of(whole[:size], "text/html")
            assert (page.links(), page.css("p"), page.text) == ([], [], whole[:size].decode())


def test_a_tree_that_libxml2_would_cut_short_is_an_error():
    assert page_of("<b>" * 2000 + "<p>x").css("p::text").get() == "x"
    with pytest.raises(LeafUnavailableError, match="2,048 deep"):
        page_of("<b>" * 3000 + "<p>x").css("p::text")


def test_json():
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        body = '{"é": 123456789012345678901234567890}'.encode(encoding)
        page = page_of(body, "text/plain; charset=latin1")
        assert page.json() == {"é": 123456789012345678901234567890}
    assert page_of('{"a": 1}', "application/json").selector.jmespath("a").get() == 1
    with pytest.raises(LeafUnavailableError, match="http://a/ is not JSON.*'<h1>Log in"):
        page_of("<h1>Log in").json()


def test_the_error_suits_the_stage(site):
    class Plugin:
        name = "stages"

        def __init__(self):
            self.source, self.expanders, self.sink = self, [self, self], self

        def discover(self, client):
            return [site / "root"]

        def expand(self, ref, client):
            Page(client.get(ref))
            return Expansion(None, [site / "gone", site / "here"])

        def consume(self, ref, client):
            return {"path": Page(client.get(ref)).text}

    site.routes["/gone"] = reply(status=404)
    result = crawl(Plugin())
    assert (result.paths, result.reason) == (["/here"], "partial")


def test_the_one_pass_path_imports_neither_scrapy_nor_lxml():
    code = """import sys, ladon, ladon_scrapy
ladon_scrapy.Page(ladon.Ok(b"<a href=x>")).extract_with_links(a="a::text")
print({"scrapy", "lxml", "twisted"} & sys.modules.keys())"""
    assert run(sys.executable, "-c", code).stdout == "set()\n"
