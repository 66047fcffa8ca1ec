"""The steps of one site's crawl, from its start page on.

Each step is a ref of its own, and its result depends on that ref and its responses alone. That is
what lets a job reuse a result after a 304, and a worker make it with no shared state.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ladon.plugins.errors import ChildListUnavailableError
from ladon.plugins.models import Expansion, Ref
from ladon_scrapy.parsing.page import Page
from ladon_scrapy.sites.fetching import Answer, Fetcher
from ladon_scrapy.sites.listing import Listing, read_listing, read_sitemaps
from ladon_scrapy.sites.navigation import Navigation, read_navigation
from ladon_scrapy.sites.records import RecordMaker
from ladon_scrapy.sites.repeats import Repeats, Twin
from ladon_scrapy.sites.report import Fate, Visit
from ladon_scrapy.sites.scope import Refusal, Scope
from ladon_scrapy.sites.traps import Descent

# No chain of links need lead to a page that a sitemap lists, so any max_depth leaves it out.
_UNLINKED = 10**9


class Step(enum.StrEnum):
    """The ``step`` in a ref's ``raw``. A ref to an ordinary page has none."""

    START = "start"
    SITEMAPS = "sitemaps"
    ONE_SITEMAP = "one sitemap"
    COMPARE = "compare"


@dataclass(frozen=True, eq=False)
class Site:
    scope: Scope
    raw: Mapping[str, Any]
    """What every ref of the site carries, from which any process can make this object again."""
    maker: RecordMaker
    obeys_tags: bool

    def ref(self, url: str, **more: Any) -> Ref:
        # Without a key, a ref is known by its URL less the fragment, which a route needs.
        return Ref(url, self.raw, key=url if "#" in url else None, **more)

    def step(self, step: Step, url: str, **more: Any) -> Ref:
        return Ref(url, {**self.raw, "step": step.value, **more}, key=f"{step} {url}", steps=0)

    async def visit(self, url: str, fetcher: Fetcher) -> Expansion:
        answer = await fetcher.visit(url, self.scope.check)
        if answer.is_dead:
            return Expansion(_visit(Fate.DEAD))
        if answer.url != url:
            return self._moved(answer.url)
        if answer.is_disallowed:
            return Expansion(_visit(Fate.DISALLOWED))
        page = answer.page()
        if page is None:
            return Expansion(_visit(Fate.FILE))
        return self.read(answer, page, read_navigation(page, answer.result, self.obeys_tags))

    def _moved(self, target: str) -> Expansion:
        visit = _visit(Fate.REDIRECT)
        return Expansion(visit, follow=[_hop(ref) for ref in self._refs([target], visit)])

    def read(self, answer: Answer, page: Page, navigation: Navigation) -> Expansion:
        url = answer.url
        visit = Visit()
        refs = self._refs(navigation.links, visit)
        descent = Descent(url, [ref.url for ref in refs])
        if endless := descent.endless_links():
            refs = [ref for ref in refs if ref.url not in endless]
            _count(visit, Refusal.TRAP, len(endless))
        if navigation.nofollow:
            _count(visit, Refusal.NOFOLLOW, len(self._refs(navigation.nofollow, visit)))
        moved_to = navigation.moved_to and self.scope.check(navigation.moved_to)[0]
        if moved_to and moved_to != url:
            refs = [_hop(ref) if ref.url == moved_to else ref for ref in refs]
            return Expansion(visit | _visit(Fate.REDIRECT), follow=refs)
        if navigation.is_frameset:
            return Expansion(visit | _visit(Fate.FRAMESET), follow=list(map(_hop, refs)))
        if navigation.noindex:
            return Expansion(visit | _visit(Fate.NOINDEX), follow=refs)
        records = self.maker.records(url, page)
        visit |= _visit(Fate.SAVED if records else Fate.NO_ITEMS)
        twins = self._repeats().twins(url, page, answer.result, descent)
        if not twins:
            return Expansion(visit, follow=refs, records=records)
        held = {"visit": visit, "records": records, "links": [ref.url for ref in refs]}
        comparison = self.step(Step.COMPARE, url, twins=[list(twin) for twin in twins], **held)
        return Expansion(None, follow=[comparison])

    async def compare(self, ref: Ref[Mapping[str, Any]], fetcher: Fetcher) -> Expansion:
        """Save the page that the ref holds, unless it repeats one of its twins."""
        twins = [Twin(*twin) for twin in ref.raw["twins"]]
        original = await self._repeats().original(ref.url, twins, fetcher)
        links = [self.ref(url) for url in ref.raw["links"]]
        if original is None:
            return Expansion(ref.raw["visit"], follow=links, records=ref.raw["records"])
        follow = [self.ref(original.url, steps=0)]
        if original.has_other_links:
            follow += links
        return Expansion(_visit(Fate.REPEAT), follow=follow)

    def after_sitemaps(self, start: str, expansion: Expansion) -> Expansion:
        """Hold a start page's links back, so that no listed page is met without its ``lastmod``."""
        step = self.step(Step.SITEMAPS, start, then=list(expansion.follow))
        return replace(expansion, follow=[step])

    async def sitemaps(self, ref: Ref[Mapping[str, Any]], fetcher: Fetcher) -> Expansion:
        listing = await read_listing(ref.url, self.scope, fetcher)
        linked = [
            replace(link, version=listing.versions.get(link.url))
            if "step" not in link.raw
            else link
            for link in ref.raw["then"]
        ]
        # Each is tried again as a branch of its own, which can fail while the rest goes on.
        failed = [self.step(Step.ONE_SITEMAP, url) for url in listing.failures]
        visit = Visit(dead_sitemaps=listing.dead) if listing.dead else None
        return Expansion(visit, follow=[*linked, *self._listed(listing), *failed])

    async def one_sitemap(self, url: str, fetcher: Fetcher) -> Expansion:
        listing = await read_sitemaps([url], self.scope, fetcher, guessed=False)
        if listing.failures:
            raise ChildListUnavailableError(next(iter(listing.failures.values())))
        return Expansion(None, follow=self._listed(listing))

    def _listed(self, listing: Listing) -> list[Ref]:
        raw = {**self.raw, "listed": True}
        return [
            replace(self.ref(url), raw=raw, version=version, steps=_UNLINKED)
            for url, version in listing.versions.items()
        ]

    def _repeats(self) -> Repeats:
        return Repeats(self.scope, self.maker, self.obeys_tags)

    def _refs(self, links: Sequence[str], visit: Visit) -> list[Ref]:
        """A ref for each link that may be followed. The others are counted in ``visit``."""
        refs = []
        for link in links:
            found = _judged(self, link)
            if type(found) is Ref:
                refs.append(found)
                continue
            assert isinstance(found, tuple)
            refusal, destination = found
            _count(visit, refusal, 1)
            if destination is not None:
                outside = visit.setdefault("outside", {})
                outside[destination] = outside.get(destination, 0) + 1
        return refs


@lru_cache(maxsize=16_384)
def _judged(site: Site, link: str) -> Ref | tuple[Refusal, str | None]:
    """The pages of a site share most of their links."""
    url, refusal = site.scope.check(link)
    if refusal is None:
        return site.ref(url)
    return refusal, site.scope.destination(url) if refusal is Refusal.OUTSIDE else None


def _hop(ref: Ref) -> Ref:
    return replace(ref, steps=0)


def _visit(fate: Fate) -> Visit:
    return {"fate": fate.value}


def _count(visit: Visit, refusal: Refusal, count: int) -> None:
    if count:
        refused = visit.setdefault("refused", {})
        refused[refusal.value] = refused.get(refusal.value, 0) + count
