"""What became of a site's URLs, totalled for the summary."""

import enum
import logging
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from ladon.base.text import one_line, redact
from ladon.plugins.models import Ref, url_of
from ladon_scrapy.sites.scope import Refusal
from ladon_scrapy.sites.traps import Floods

logger = logging.getLogger("ladon.site")

_MOST_DEAD_LINKS = 10_000
_MOST_DESTINATIONS = 20_000
_MOST_FLOODS = 5
_DEAD_LINKS_SHOWN = 10
_DESTINATIONS_SHOWN = 3


class Fate(enum.StrEnum):
    """What a URL turned out to be."""

    SAVED = "saved"
    REPEAT = "repeats"
    REDIRECT = "redirects"
    FRAMESET = "framesets"
    NO_ITEMS = "without_items"
    FILE = "files"
    DEAD = "dead"
    DISALLOWED = "disallowed"
    NOINDEX = "noindex"


class Visit(TypedDict, total=False):
    """The ``record`` of a site's expansions. It is plain JSON, which a job stores cheaply."""

    fate: str
    refused: dict[str, int]
    """Links that were not followed, by ``Refusal``."""
    outside: dict[str, int]
    """Those that were out of scope, by where they lead."""
    site: str
    """From a start page: the folder that it stands for."""
    dead_sitemaps: list[str]


_PAGES = {
    Fate.REPEAT: ("repeat", "repeats"),
    Fate.REDIRECT: ("redirect", "redirects"),
    Fate.FRAMESET: ("frameset", "framesets"),
    Fate.NO_ITEMS: ("with no item of the type", "with no item of the type"),
    Fate.FILE: ("file", "files"),
    Fate.DEAD: ("dead link", "dead links"),
}
_EXCLUDED_PAGES = {Fate.DISALLOWED: "by robots.txt", Fate.NOINDEX: "by noindex"}
_EXCLUDED_LINKS = {
    Refusal.NOFOLLOW: "by nofollow",
    Refusal.DENIED: "by allow or deny",
    Refusal.TRAP: "for a path that repeats itself",
}


class SiteReport:
    """The totals of a ``SitePlugin`` run. A link counts once for each page that has it."""

    def __init__(self) -> None:
        self.pages: Counter[str] = Counter()
        """URLs by their ``Fate``."""
        self.refused: Counter[str] = Counter()
        """Links by their ``Refusal``."""
        self.outside: Counter[str] = Counter()
        """The links out of scope, by where they lead."""
        self.dead_links: dict[str, str] = {}
        """The first 10,000, each with a page that has it."""
        self._sites: set[str] = set()
        self._floods = Floods()

    def add(self, ref: object, record: Any, found_on: object) -> None:
        if not isinstance(record, dict):
            return
        url, source = url_of(ref) or "", url_of(found_on) or ""
        if "site" in record:
            self._sites.add(record["site"])
        for name, count in record.get("refused", {}).items():
            self.refused[name] += count
        for destination, count in record.get("outside", {}).items():
            self.outside[destination] += count
        if len(self.outside) > _MOST_DESTINATIONS:
            self.outside = Counter(dict(self.outside.most_common(_MOST_DESTINATIONS // 2)))
        for sitemap in record.get("dead_sitemaps", ()):
            self.pages[Fate.DEAD] += 1
            self._note_dead_link(sitemap, "the list of sitemaps")
        fate = record.get("fate")
        if fate is not None:
            self.pages[fate] += 1
        is_listed = isinstance(ref, Ref) and "listed" in ref.raw
        if fate == Fate.DEAD:
            self._note_dead_link(url, "the sitemap" if is_listed else source)
        if (
            isinstance(found_on, Ref)
            and "under" in found_on.raw
            and url != source
            and not is_listed
        ):
            self._watch_for_flood(url, source)

    def _note_dead_link(self, url: str, found_on: str) -> None:
        if len(self.dead_links) < _MOST_DEAD_LINKS:
            self.dead_links[redact(url)] = redact(found_on)

    def _watch_for_flood(self, url: str, found_on: str) -> None:
        if len(self._floods.found) >= _MOST_FLOODS:
            return
        pattern = self._floods.add(url, found_on)
        if pattern is not None:
            logger.warning(
                "hundreds of pages like %s lead to more of the same. If they are endless, as a "
                "calendar or a shop's filters can be, add --deny %s",
                one_line(redact(url)),
                shlex.quote(pattern),
            )

    def lines(self) -> list[str]:
        if not (self.pages or self._sites):
            return []
        lines = []
        if len(self._sites) == 1:
            lines.append(f"site: {next(iter(self._sites))}")
        elif self._sites:
            lines.append(f"sites: {len(self._sites):,}")
        pages = [f"{self.pages[Fate.SAVED]:,} saved"]
        pages += (_counted(self.pages[fate], *_PAGES[fate]) for fate in _PAGES if self.pages[fate])
        lines.append(f"pages: {', '.join(pages)}")
        for url in sorted(self.dead_links)[:_DEAD_LINKS_SHOWN]:
            lines.append(f"dead link: {url[:300]} (on {self.dead_links[url][:300]})")
        if self.pages[Fate.DEAD] > _DEAD_LINKS_SHOWN:
            more = self.pages[Fate.DEAD] - _DEAD_LINKS_SHOWN
            lines.append(f"dead links not shown: {more:,}; the summary file has them")
        if self.outside:
            top = ", ".join(f"{place} ({count:,})" for place, count in self._top_destinations())
            links = _counted(self.refused[Refusal.OUTSIDE], "link", "links")
            lines.append(f"out of scope: {links}, most to {top}")
        if excluded := self._exclusions():
            lines.append(f"excluded: {', '.join(excluded)}")
        return lines

    def _top_destinations(self) -> list[tuple[str, int]]:
        ranked = sorted(self.outside.items(), key=lambda pair: (-pair[1], pair[0]))
        return ranked[:_DESTINATIONS_SHOWN]

    def _exclusions(self) -> list[str]:
        parts = []
        for fate, why in _EXCLUDED_PAGES.items():
            if self.pages[fate]:
                parts.append(f"{_counted(self.pages[fate], 'page', 'pages')} {why}")
        for refusal, why in _EXCLUDED_LINKS.items():
            if self.refused[refusal]:
                parts.append(f"{_counted(self.refused[refusal], 'link', 'links')} {why}")
        return parts

    def facts(self) -> Mapping[str, object]:
        return {
            "sites": len(self._sites),
            "pages": {fate.value: self.pages[fate] for fate in Fate},
            "links_not_followed": {refusal.value: self.refused[refusal] for refusal in Refusal},
            "out_of_scope": dict(self._top_destinations()),
            "dead_links": dict(sorted(self.dead_links.items())),
            "floods": list(self._floods.found),
        }


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
