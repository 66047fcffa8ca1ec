"""The entries of a sitemap, an index, an RSS or Atom feed, or a text file of URLs.

Many real sitemaps are not well-formed XML. A strict parser refuses them, and libxml2's recovery
drops text and entries without a word. So this reads tags one by one, and refuses a file only
where a URL is in doubt.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import unescape
from html.entities import html5
from typing import Any
lazy from email.utils import parsedate_to_datetime

from ladon_scrapy.parsing import markup
from ladon_scrapy.parsing.links import resolve

_ENTRY_TAGS = {
    "urlset": "url",
    "sitemapindex": "sitemap",
    "rss": "item",
    "RDF": "item",
    "feed": "entry",
}
_TOKEN = re.compile(
    r"""<(?P<slash>/?)(?P<tag>[A-Za-z_][\w:.-]*+)(?=[\s/>])
        (?P<attributes>(?>(?:[^<>"']++|"[^"<]*+"|'[^'<]*+'|["'])*))>
    | <!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)
    | <!--.*?(?:-->|\Z) | <[?!][^<>]*+>
    | (?P<text><?[^<]++|<)""",
    re.S | re.X,
)
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++))""")
_REFERENCE = re.compile(r"&(#[0-9]{1,8};|#[xX][0-9a-fA-F]{1,8};|\w++;)")


class SitemapError(ValueError):
    """The file is not a sitemap, or not a whole one."""


class NotASitemapError(SitemapError):
    """The file does not even start as one."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A page, or a sitemap of an index."""

    url: str
    fields: dict[str, Any]
    version: str | None = None
    """When it last changed. The date of publication is no version, as an edit leaves it alone."""


@dataclass(slots=True)
class Sitemap:
    """What one file holds."""

    is_index: bool = False
    entries: list[Entry] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """What is wrong with each entry that gave no URL."""


@dataclass(slots=True)
class _Element:
    tag: str
    attributes: str
    pieces: list[str] = field(default_factory=list)
    is_closed: bool = False
    has_children: bool = False

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def get(self, name: str, default: str = "") -> str:
        for found, *values in _ATTRIBUTE.findall(self.attributes.removesuffix("/")):
            if found == name:
                return _unescaped("".join(values)).strip()
        return default


def read_sitemap(body: bytes, url: str) -> Sitemap:
    """The entries of the file at ``url``, with absolute URLs."""
    text = markup.as_utf8(body, markup.encoding_of(body, "", url)).decode("utf-8", "replace")
    text = text.lstrip("\ufeff \t\r\n")
    if not text:
        raise NotASitemapError("it is empty")
    if text[:8].lower().startswith(("http://", "https://")):
        lines = filter(None, map(str.strip, re.split("[\r\n]", text)))
        return Sitemap(entries=[Entry(_absolute(url, line), {}) for line in lines])
    tokens = _TOKEN.finditer(text)
    first = next((token for token in tokens if token["tag"]), None)
    if first is None:
        raise NotASitemapError("it is not a sitemap")
    root = _Element(first["tag"], first["attributes"])
    kind = root.tag.rpartition(":")[2]
    if kind not in _ENTRY_TAGS:
        raise NotASitemapError(f"it is not a sitemap: it starts with <{root.tag}>")
    if "<!ENTITY" in text[: first.start()]:
        raise SitemapError("it declares entities, which are not expanded")
    base = _absolute(url, root.get("xml:base", url))
    is_feed = kind not in ("urlset", "sitemapindex")
    sitemap = Sitemap(is_index=kind == "sitemapindex")
    strays: list[str] = []
    for element, *children in _elements(tokens, root, _ENTRY_TAGS[kind], strays):
        entry = _feed_entry(children) if is_feed else _sitemap_entry(element, children)
        if entry.url:
            own_base = element.get("xml:base") if element.attributes else ""
            absolute = _absolute(_absolute(base, own_base) if own_base else base, entry.url)
            sitemap.entries.append(Entry(absolute, entry.fields, entry.version))
        elif not is_feed:  # a feed's item may be a note with no page
            after = f" after {sitemap.entries[-1].url[:200]}" if sitemap.entries else ""
            sitemap.unreadable.append(f"a <{element.tag}>{after} has no URL in a <loc>")
    if not is_feed:
        sitemap.unreadable += (f"{text[:200]!r} is in no <{_ENTRY_TAGS[kind]}>" for text in strays)
    return sitemap


def _elements(
    tokens: Iterator[re.Match[str]], root: _Element, entry_name: str, strays: list[str]
) -> Iterator[list[_Element]]:
    """Each entry's element and then its children. An unclosed element has no children.

    URLs that stand between the entries are added to ``strays``.
    """
    elements: list[_Element] = []
    open_at: dict[str, list[int]] = defaultdict(list)
    current: _Element | None = None  # the element that text goes to
    is_whole = root.attributes.endswith("/")
    prefix = root.tag.removesuffix(root.tag.rpartition(":")[2])
    entry_tags = (entry_name, prefix + entry_name)
    for token in tokens:
        slash, tag, attributes, cdata, text = token.groups()
        if tag is None:
            if current is not None:
                current.pieces.append(_unescaped(text) if text else cdata or "")
            elif not elements and not is_whole and "://" in (text or cdata or ""):
                strays.append((text or cdata).strip())
            continue
        current = None
        if tag in entry_tags or tag == root.tag:
            if elements:
                yield elements
            is_entry = tag != root.tag and not slash
            elements = [_Element(tag, attributes)] if is_entry else []
            open_at.clear()
            is_whole = tag == root.tag and bool(slash or attributes.endswith("/"))
        elif not elements:
            if tag == prefix + "loc":
                raise SitemapError(f"it has a <loc> outside any <{entry_name}>")
        elif not slash:
            elements.append(_Element(tag, attributes, is_closed=attributes.endswith("/")))
            if not elements[-1].is_closed:
                current = elements[-1]
                open_at[tag].append(len(elements) - 1)
        elif open_at[tag]:
            position = open_at[tag].pop()
            elements[position].is_closed = True
            while len(elements) > position + 1:
                elements[position].has_children = True
                if not (inner := elements.pop()).is_closed:
                    open_at[inner.tag].pop()
    if not is_whole:
        raise SitemapError("it is cut short")


def _sitemap_entry(entry: _Element, children: list[_Element]) -> Entry:
    found: dict[str, Any] = {}
    own_loc = entry.tag.removesuffix(entry.tag.rpartition(":")[2]) + "loc"
    for child in children:
        name = child.tag.rpartition(":")[2]
        if child.tag == own_loc:
            if name in found:
                raise SitemapError(f"the entry of {found[name][:200]} has a second <loc>")
            found[name] = _url_in(child)
        elif name == "link":
            if child.get("rel") == "alternate" and (href := child.get("href")):
                found.setdefault("alternate", []).append(href)
        elif name != "loc":
            found[name] = child.text
    if children and "loc" not in found:
        raise SitemapError(f"a <{entry.tag}> has no <loc> of its own")
    return Entry(found.pop("loc", ""), found, found.get("lastmod") or None)


def _feed_entry(children: list[_Element]) -> Entry:
    links, permalinks, dates = [], [], {}
    for child in children:
        name = child.tag.rpartition(":")[2]
        if name == "link" and child.get("rel", "alternate") == "alternate":
            links.append(child.get("href") or _url_in(child))
        elif name == "guid" and child.get("isPermaLink") != "false":
            permalinks += [_url_in(child)] if child.text.startswith("http") else []
        elif name in ("updated", "date", "pubDate", "published") and child.text:
            dates[name] = _iso_date(child.text) if name == "pubDate" else child.text
    fields = {}
    if dates:
        fields["lastmod"] = dates.get("updated") or next(iter(dates.values()))
    return Entry(next(filter(None, links + permalinks), ""), fields, dates.get("updated"))


def _url_in(element: _Element) -> str:
    if element.has_children or not element.is_closed:
        raise SitemapError(f"the <{element.tag}> of {element.text[:200]!r} is unclosed or has tags")
    return element.text


def _iso_date(text: str) -> str:
    try:
        return parsedate_to_datetime(text).isoformat()
    except ValueError, OverflowError:
        return text


def _absolute(base: str, link: str) -> str:
    """An absolute URL stays as it is written. So does a broken one, whose request will fail."""
    try:
        return link if link.startswith(("http://", "https://")) else resolve(base, link)
    except ValueError:
        return link


def _unescaped(text: str) -> str:
    """Only a whole, known reference is replaced, so ``?a=1&copy=2`` stays as it is."""
    if "&" not in text:
        return text
    return _REFERENCE.sub(
        lambda found: unescape(found[0]) if found[1][0] == "#" else html5.get(found[1], found[0]),
        text,
    )
