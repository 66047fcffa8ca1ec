"""A page's title, without the name of its site."""

import copy
import re
from typing import NamedTuple

from turbohtml import Document, Element, Text

from ladon_scrapy.content.declared import Declared, one_line
from ladon_scrapy.content.links import PERMALINK_SIGNS
from ladon_scrapy.content.visibility import remove_unseen

_SEPARATOR = re.compile(r" (?:[|–—·•»-]|::) ")
_WORD = re.compile(r"\w+")
_MOST_HEADINGS = 8


class Title(NamedTuple):
    """The title, and the heading that shows it."""

    text: str | None
    heading: Element | None


def title_of(document: Document, declared: Declared, url: str) -> Title:
    """The heading that agrees with a declared title, or else that title."""
    host = url.split("/")[2] if "//" in url else ""
    site = _letters(" ".join([*declared.meta("og:site_name"), host]))
    titles = _declared_titles(document, declared, site)
    headings = _headings(document, "h1", site)
    for text, heading in headings:
        if any(_is_part(text, title, 0.3) for title in titles):
            return Title(text, heading)
    for text, heading in _headings(document, "h2, h3, h4", site):
        if any(_is_part(text, title, 0.7) for title in titles):
            return Title(text, heading)
    if not headings:
        return Title(titles[0] if titles else None, document.select_one("h1"))

    # An article's declared title is often reworded for search engines.
    text, heading = headings[0]
    words = set(_WORD.findall(text.lower()))
    shared = words.intersection(_WORD.findall(" ".join(titles).lower()))
    is_article = any(declared.meta("article:published_time"))
    if not titles or is_article or len(shared) > len(words) / 2:
        return Title(text, heading)
    return Title(titles[0], heading)


def _declared_titles(document: Document, declared: Declared, site: str) -> list[str]:
    element = document.select_one("title:not(svg *)")
    titles = [
        next(declared.meta("og:title", "twitter:title"), ""),
        one_line(element.text if element else ""),
        next(declared.json_ld("headline"), ""),
    ]
    titles.sort(key=lambda title: _letters(title) in site)  # the site's name alone comes last
    return [_without_site(title, site) for title in titles if title]


def _without_site(title: str, site: str) -> str:
    separators = list(_SEPARATOR.finditer(title))
    if not separators:
        return title
    first = separators[0]
    last = separators[-1]
    if _letters(title[last.end() :])[:5] in site:
        title = title[: last.start()]
    elif _letters(title[: first.start()]) in site:
        title = title[first.end() :]
    return title.partition(" | ")[0]


def _headings(document: Document, css: str, site: str) -> list[tuple[str, Element]]:
    """The first few, but for those that only name the site."""
    found = [(_text(heading), heading) for heading in document.select(css)[:_MOST_HEADINGS]]
    return [(text, heading) for text, heading in found if _letters(text) not in site]


def _text(heading: Element) -> str:
    if heading.select_one("*"):
        heading = copy.copy(heading)
        remove_unseen(heading)
        for element in heading.select("a, br, div, p"):
            if element.tag != "a":
                element.insert_before(Text(" "))
            elif element.text.strip() in PERMALINK_SIGNS:
                element.extract()
    return one_line(heading.text)


def _is_part(text: str, title: str, least_share: float) -> bool:
    return _letters(text) in _letters(title) and len(text) >= least_share * len(title)


def _letters(text: str) -> str:
    return "".join(_WORD.findall(text)).lower()
