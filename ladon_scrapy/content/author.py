"""Who wrote a page."""

import re
from collections.abc import Iterator

from turbohtml import Document

from ladon_scrapy.content.bylines import Surroundings
from ladon_scrapy.content.declared import Declared, one_line

_METAS = ("author", "article:author", "citation_author", "dc.creator", "parsely-author")
_MARKED = (
    "[itemprop~=author] [itemprop=name]",
    "[itemprop~=author], [rel~=author]",
    "[class*=author i][class*=name i]",
    "a[href*='/author/'], a[href*='/authors/'], .author, .byline, .username",
)
_ANY_MARK = (
    "[itemprop~=author], [rel~=author], [href*='/author'], [class*=uthor], .byline, .username"
)
_ELSEWHERE = "nav, footer:not(article *), #comments, .comments"
_BY = re.compile(r"(?:(?:written|posted|published|words|story) )?by\b:? ?|author: ?", re.IGNORECASE)
_AFTER_THE_NAME = re.compile(r" [|•·–—»/-](?: |$)| on (?=[A-Z\d])| (?:updated|published)\b", re.I)
_NOT_A_NAME = re.compile(
    r"://|^/|@|^(?:admin|authors?|about|learn|read|see|view)\b|^[\W\d]*$", re.I
)
_LONGEST_NAME = 60
_MOST_TRIES = 5


def author(document: Document, declared: Declared, around: Surroundings) -> str | None:
    """The author's name, or the names of several with commas between them."""
    for texts in _candidates(document, declared, around):
        names = [name for name in dict.fromkeys(map(_name, texts)) if name]
        if names:
            return ", ".join(names)
    return None


def _candidates(
    document: Document, declared: Declared, around: Surroundings
) -> Iterator[list[str]]:
    yield from declared.json_ld_lists("author", "name")
    for name in _METAS:
        yield list(declared.meta(name))
    for index, line in enumerate(around.lines):
        by = _BY.match(line)
        if by is None:
            continue
        if by.end() == len(line):
            yield around.lines[index + 1 : index + 2]
        elif line[by.end()].isupper():  # not "By continuing, you agree"
            yield [line]
    if document.select_one(_ANY_MARK) is None:  # one pass, for the many pages with no author
        return
    for selector in _MARKED:
        for element in document.select(selector)[:_MOST_TRIES]:
            if not element.closest(_ELSEWHERE):
                yield [one_line(element.attr("content") or element.text)]


def _name(text: str) -> str:
    by = _BY.match(text)
    name = _AFTER_THE_NAME.split(text[by.end() :] if by else text)[0].strip(" ,|")
    return "" if len(name) > _LONGEST_NAME or _NOT_A_NAME.search(name) else name
