"""What every contender of manuals.py does with a page."""

import os
from functools import cache, lru_cache
from urllib.parse import urljoin

lazy import ada_url
lazy import frostwork
lazy import turbohtml
lazy from parsel import Selector

# As Page.extract takes them: a list asks for all matches. Many pages have hundreds of <code>.
WHOLE_TEXT = {
    "title": "title",
    "heading": "h1",
    "sections": ["h2"],
    "opening": "p",
    "code": ["code"],
}
TEXT_NODES = {
    "title": "title::text",
    "heading": "h1::text",
    "sections": ["h2::text"],
    "opening": "p::text",
    "code": ["code ::text"],
}
FIELDS = TEXT_NODES if os.environ.get("MANUAL_TEXT_NODES") else WHOLE_TEXT


def row_of(url, page, fields=FIELDS):
    """The record, from anything that has parsel's ``css``."""
    row = {"url": url}
    for name, css in fields.items():
        is_first = isinstance(css, str)
        matches = page.css(css if is_first else css[0])
        if fields is TEXT_NODES:
            row[name] = matches.get() if is_first else matches.getall()
        elif is_first:
            row[name] = whole_text(matches[0]) if matches else None
        else:
            row[name] = [whole_text(match) for match in matches]
    return row


def whole_text(match):
    """Straight from lxml, which is faster than any way that parsel or Scrapling offers."""
    element = match.root if hasattr(match, "root") else match._root  # noqa: SLF001
    return " ".join("".join(element.itertext()).split())


def links_of(url, page, site):
    """The page's distinct links under ``site``, by the standard library."""
    hrefs = dict.fromkeys(href.partition("#")[0] for href in page.css("a::attr(href)").getall())
    links = (urljoin(url, href.strip()) for href in hrefs)
    return [link for link in links if link.startswith(site)]


def with_parsel(url, body, site, fields=FIELDS):
    page = Selector(body=body, type="html")
    return row_of(url, page, fields), links_of(url, page, site)


@lru_cache(maxsize=16_384)
def _join(folder, href):
    try:
        return ada_url.join_url(folder, href)
    except ValueError:
        return ""


def _links(url, hrefs, site):
    """By ada-url, with a cache for each folder."""
    folder = url.rpartition("/")[0] + "/"
    distinct = dict.fromkeys(href.partition("#")[0] for href in hrefs)
    links = (_join(folder, href) for href in distinct if href)
    return [link for link in links if link.startswith(site)]


@cache
def _schema():
    schema = frostwork.Page().field_all("links", "a::attr(href)")
    for name, css in TEXT_NODES.items():
        schema.field(name, css) if isinstance(css, str) else schema.field_all(name, css[0])
    return schema


def with_frostwork(url, body, site):
    """The record and the links from a one-pass extractor, which gives only text nodes."""
    row = _schema().extract(body, "utf-8").to_dict()
    links = _links(url, row.pop("links"), site)
    return {"url": url, **row}, links


def with_turbohtml(url, body, site):
    """The same from the parser that ``Page`` uses, without its limits and its rules for text."""
    tree = turbohtml.parse(body, encoding="utf-8", positions=False)
    row = {"url": url}
    for name, css in WHOLE_TEXT.items():
        if isinstance(css, str):
            match = tree.select_one(css)
            row[name] = None if match is None else " ".join(match.text.split())
        else:
            row[name] = [" ".join(match.text.split()) for match in tree.select(css[0])]
    return row, _links(url, [link.attr("href") for link in tree.select("a[href]")], site)


EXTRACTORS = {"frostwork": with_frostwork, "turbohtml": with_turbohtml}
