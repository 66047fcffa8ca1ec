"""When a page was published."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from itertools import filterfalse

from turbohtml import Document

from ladon_scrapy.content.bylines import Surroundings
from ladon_scrapy.content.declared import Declared, one_line

_METAS = (
    "article:published_time", "og:article:published_time", "og:published_time", "article:published",
    "citation_publication_date", "citation_date", "dc.date.issued", "dcterms.issued", "dc.date",
    "dcterms.date", "dcterms.created", "datepublished", "pubdate", "publishdate", "publish-date",
    "publish_date", "published_time", "published_at", "publication_date", "parsely-pub-date",
    "published-date", "sailthru.date", "date",
)  # fmt: skip
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# Not 03/04/2025, which is in March for some and in April for others.
_FORMATS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"{_MONTH} {_DAY},? {_YEAR}",
        rf"{_DAY}\.? (?:of )?{_MONTH},? {_YEAR}",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<day>1[3-9]|[23]\d)/(?P<month>\d\d?)/{_YEAR}",
        rf"(?P<month>\d\d?)/(?P<day>1[3-9]|[23]\d)/{_YEAR}",
    )
]
_HAS_YEAR = re.compile(_YEAR)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
_OF_SOMETHING_ELSE = re.compile("edited|modified|retrieved|generated|joined", re.IGNORECASE)
_IN_URL = re.compile(r"/(\d{4}/\d\d/\d\d)/")


def published(document: Document, declared: Declared, around: Surroundings, url: str) -> str | None:
    """An ISO 8601 date, with its time and zone if the page gives them in that form."""
    for text in _candidates(document, declared, around, url):
        found = _iso(text)
        if found:
            return found
    return None


def _candidates(
    document: Document, declared: Declared, around: Surroundings, url: str
) -> Iterator[str]:
    yield from declared.json_ld("datePublished")
    yield from declared.meta(*_METAS)
    marked = document.select_one("[itemprop~=datePublished], time:is([pubdate], .published)")
    if marked:
        yield one_line(marked.attr("content") or marked.attr("datetime") or marked.text)
    yield from declared.json_ld("dateCreated")
    yield from _IN_URL.findall(url)
    yield from filterfalse(_OF_SOMETHING_ELSE.search, filter(_HAS_YEAR.search, around.lines))
    times = document.select("time[datetime]:not(footer *, aside *)")
    if len(times) == 1:
        yield one_line(times[0].attr("datetime"))


def _iso(text: str) -> str | None:
    if not _HAS_YEAR.search(text):
        return None
    if _TIMESTAMP.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).isoformat()
    for pattern in _FORMATS:
        found = pattern.search(text)
        if found:
            month = found["month"]
            number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
            with suppress(ValueError):
                return date(int(found["year"]), number, int(found["day"])).isoformat()
    return None
