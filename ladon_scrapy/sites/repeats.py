"""Finds out whether a page only repeats the page at a better URL.

A page is compared with its *twins*, which follow from its own URL and markup alone. It is never
compared with whatever happened to be crawled earlier, so which URL is kept does not depend on
timing, on workers, or on what a job reuses.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ladon.networking.types import Result
from ladon.networking.urls import host_of
from ladon.plugins.errors import ChildListUnavailableError
from ladon_scrapy.parsing.page import Page
from ladon_scrapy.sites.fetching import Answer, Fetcher
from ladon_scrapy.sites.navigation import canonical_of, read_navigation
from ladon_scrapy.sites.records import RecordMaker
from ladon_scrapy.sites.scope import Scope
from ladon_scrapy.sites.traps import Descent

_LONGEST_CHAIN = 10


class Twin(NamedTuple):
    url: str
    fingerprint: str
    """What the twin's must be for the two to be one page."""
    has_other_links: bool
    """Whether the page's own links may lead further than the twin's, even if the two are one."""


class Repeats:
    def __init__(self, scope: Scope, maker: RecordMaker, obeys_tags: bool) -> None:
        self._scope, self._maker, self._obeys_tags = scope, maker, obeys_tags

    def twins(self, url: str, page: Page, result: Result[Any], descent: Descent) -> list[Twin]:
        """The URLs that would be kept in place of ``url`` if they serve the same, best first."""
        twins: dict[str, Twin] = {}
        for candidate, has_other_links in self._candidates(
            url, canonical_of(page, result), descent
        ):
            if candidate == url:
                continue
            other, refusal = self._scope.check(candidate)
            if refusal is None and other != url and other not in twins:
                twins[other] = Twin(other, self._fingerprint_at(other, result), has_other_links)
        return list(twins.values())

    def _candidates(
        self, url: str, canonical: str | None, descent: Descent
    ) -> list[tuple[str, bool]]:
        address, _, route = url.partition("#")
        if route:
            # Routes share their shell and its canonical link. A route's query may be a heading.
            return [(f"{address}#{route.partition('?')[0]}", False)]
        candidates = [(other, False) for other in self._scope.plainer_spellings(url)]
        source = descent.source()
        if source is not None:
            candidates.append((source, False))
        if canonical is not None:
            candidates.append((canonical, True))
        return candidates

    async def original(self, url: str, twins: Sequence[Twin], fetcher: Fetcher) -> Twin | None:
        """The twin that stands for the page at ``url``, or ``None`` if the page is to be kept.

        That twin may give way to one of its own. Where they lead round in a circle, the shortest
        URL of the circle is kept.
        """
        chain, first = [url], None
        while len(chain) <= _LONGEST_CHAIN:
            match = await self._first_equal(twins, fetcher, chain[-1], known=chain)
            if match is None:
                return first
            twin, twins = match
            first = first or twin
            if twin.url == url:
                return None if url == min(chain, key=lambda each: (len(each), each)) else first
            if twin.url in chain:
                return first
            chain.append(twin.url)
        return None

    async def _first_equal(
        self, twins: Sequence[Twin], fetcher: Fetcher, own: str, known: Sequence[str]
    ) -> tuple[Twin, Sequence[Twin]] | None:
        """The first twin that serves the same page, and its own twins."""
        for twin in twins:
            if twin.url in known:
                return twin, ()
            answer = await self._fetch(twin.url, fetcher, own)
            if answer is None:
                continue
            try:
                page = answer.page()
            except ChildListUnavailableError:
                # A guess in an outage would be saved for good. But the other name may be dead.
                if answer.is_inconclusive and host_of(answer.url) == host_of(own):
                    raise
                continue
            if page is None:
                continue
            navigation = read_navigation(page, answer.result, self._obeys_tags)
            if navigation.noindex or navigation.moved_to:
                continue
            as_twin = page if answer.url == twin.url else _served_at(twin.url, answer.result)
            if self._maker.fingerprint(as_twin) == twin.fingerprint:
                descent = Descent(answer.url, self._scope.filter(navigation.links))
                further = self.twins(answer.url, page, answer.result, descent)
                return twin._replace(url=answer.url), further
        return None

    async def _fetch(self, url: str, fetcher: Fetcher, own: str) -> Answer | None:
        """The page at the end of the URL's redirects, unless they lead back or out of the site."""
        try:
            answer = await fetcher.visit(url, self._scope.check)
            if answer.url == url:
                return answer
            if answer.url == own or answer.url not in self._scope:
                return None
            moved = await fetcher.visit(answer.url, self._scope.check)
        except ChildListUnavailableError:  # they lead nowhere
            return None
        return moved if moved.url == answer.url else None

    def _fingerprint_at(self, url: str, result: Result[Any]) -> str:
        return self._maker.fingerprint(_served_at(url, result))


def _served_at(url: str, result: Result[Any]) -> Page:
    """The page as if it came from another URL, which is where its relative links then start."""
    return Page(Result(result.value, None, {**result.meta, "url": url}))
