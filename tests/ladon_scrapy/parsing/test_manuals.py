"""Fields against bare parsel, and links and whole text against Chromium, on two manuals."""

import json
import random
from pathlib import Path
from urllib.parse import quote

import pytest
from markup_samples import by_css, chromium_tab, page_of
from parsel import Selector
from sites import reply

pytestmark = pytest.mark.slow

DOC = Path("/usr/share/doc")
FIELDS = {
    "title": "title::text",
    "headings": ["h1 ::text, h2 ::text"],
    "opening": "p::text",
    "code": ["pre::text"],
    "terms": ["dl > dt::attr(id)"],
    "next": "link[rel=next]::attr(href)",
    "rows": ["tr", {"first": "td:first-child ::text", "links": ["a::attr(href)"]}],
}
ENCODINGS = {
    "windows-1252": "é€",
    "iso-8859-2": "łő",
    "koi8-r": "жя",
    "windows-1251": "жї",
    "shift_jis": "表ソ",
    "euc-jp": "日本",
    "iso-2022-jp": "日本",
    "gbk": "中文",
    "gb18030": "中𠀀",
    "big5": "中功",
    "euc-kr": "한글",
    "utf-16": "é𠀀",
}
# The hrefs are resolved by Chromium's URL parser, and the rest is the rule of Page.links.
WEB_LINKS = """urls => [...new Set(urls.filter(url => /^https?:/.test(url))
    .map(url => url.split('#')[0]))]"""


@pytest.fixture(scope="module")
def tab():
    with chromium_tab() as tab:
        yield tab


def pages_of(manual):
    paths = sorted((DOC / manual / "html").rglob("*.html"))
    assert len(paths) > 500, f"install the manual {manual}"
    return paths


@pytest.mark.parametrize("manual", ["python3.11", "postgresql-doc-15"])
def test_every_page_of_a_manual(manual, tab):
    ours, hrefs = [], []
    for path in pages_of(manual):
        body, url = path.read_bytes(), f"http://a/{quote(str(path.relative_to(DOC)))}"
        page, tree = page_of(body, "text/html", url), Selector(body=body, type="html")
        values, links = page.extract_with_links(**FIELDS)
        assert values == by_css(tree, FIELDS), path
        ours.append("\n".join(links))
        hrefs.append([url, json.dumps(tree.css("a::attr(href)").getall())])
    resolve = "([base, hrefs]) => JSON.parse(hrefs).map(href => URL.parse(href, base)?.href)"
    script = f"pages => pages.map({resolve}).map({WEB_LINKS}).map(urls => urls.join('\\n'))"
    assert ours == tab.evaluate(script, hrefs)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pages_in_another_encoding(encoding, site, tab):
    """Here Chromium gets the bytes, so it decodes and parses them too."""
    dice, word = random.Random(encoding), ENCODINGS[encoding]
    links = [f"{word}/?{word}={word}#{word}", f"?q={word} &#x1F600;'<", f"//a.test/{word}?%41"]
    more = f"<pre>{word}</pre>" + "".join(f'<a href="{link}">x</a>' for link in links)
    small = [path for path in pages_of("postgresql-doc-15") if path.stat().st_size < 20_000]
    for path in dice.sample(small, 2):
        text = path.read_text().replace("UTF-8", encoding).replace("</body>", f"{more}</body>")
        body = text.encode(encoding, "xmlcharrefreplace")
        page = page_of(body, "text/html", site / path.name)
        values, links = page.extract_with_links(**FIELDS)
        assert values == by_css(Selector(text, type="html"), FIELDS), path
        site.routes[f"/{path.name}"] = reply(body, headers={"Content-Type": "text/html"})
        tab.goto(page.url, wait_until="domcontentloaded")
        theirs = f"({WEB_LINKS})([...document.querySelectorAll('a[href]')].map(a => a.href))"
        assert links == tab.evaluate(theirs), path


def test_the_titles_of_pythons_library_manual_are_those_that_chromium_shows(tab):
    paths = [path for path in pages_of("python3.11") if path.parent.name == "library"]
    ours = [page_of(path.read_bytes()).extract(title="h1")["title"] for path in paths]
    # The rule is the manual's own. Only the heading is laid out, and nothing is fetched.
    tab.set_content("<style>a.headerlink { visibility: hidden }</style><body>")
    script = """pages => pages.map(html => {
        const page = new DOMParser().parseFromString(html, "text/html");
        document.body.replaceChildren(page.querySelector("h1"));
        return document.body.innerText;
    })"""
    theirs = tab.evaluate(script, [path.read_text().partition("</h1>")[0] for path in paths])
    assert len(ours) > 300
    assert ours == [" ".join(title.split()) for title in theirs]
