"""A plugin that crawls sites by their links and sitemaps, and saves each page once."""

import hashlib
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from typing import Any

from ladon.base.coroutines import finish_now
from ladon.base.errors import UsageError
from ladon.engine.keys import follow_key
from ladon.engine.stages import is_async
from ladon.networking.calls import AsyncCalls
from ladon.networking.tracker import report_unreachable
from ladon.plugins.errors import ChildListUnavailableError
from ladon.plugins.models import Expansion, Ref
from ladon.version import __version__
from ladon_scrapy.parsing.markup import may_be_html
from ladon_scrapy.parsing.schema import FieldSpec
from ladon_scrapy.sites.fetching import Fetcher
from ladon_scrapy.sites.navigation import canonical_of, read_navigation
from ladon_scrapy.sites.records import RecordMaker
from ladon_scrapy.sites.report import Fate, SiteReport, Visit
from ladon_scrapy.sites.scope import Patterns, Scope, choose_folder, compile_patterns
from ladon_scrapy.sites.site import Site, Step
from ladon_scrapy.sites.urls import folder_of, normalize_url, site_url


@dataclass(frozen=True, eq=False)
class _Rules:
    """The plugin's arguments, which hold for each of its sites."""

    maker: RecordMaker
    allow: list[str]
    deny: list[str]
    subdomains: bool
    sitemap: bool

    def scope(self, folder: str, start: str | None) -> Scope:
        return Scope(
            folder, subdomains=self.subdomains, allow=self.allow, deny=self.deny, start=start
        )

    def values(self) -> tuple[object, ...]:
        maker = self.maker
        choices = maker.fields, maker.content, maker.types, self.allow, self.deny
        return choices, self.subdomains, self.sitemap

    def digest(self, obeys_tags: bool) -> str:
        """It is part of every ref, so that a job reuses nothing that other rules have made."""
        text = repr((*self.values(), obeys_tags, __version__))
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=4).hexdigest()


@lru_cache(maxsize=1024)
def _site(
    rules: _Rules, folder: str, start: str | None, obeys_tags: bool, is_foreign: bool
) -> Site:
    """A site is foreign if its start URL has led to a host that the user did not name."""
    raw: dict[str, object] = {"under": folder, "rules": rules.digest(obeys_tags)}
    if is_foreign:
        raw["foreign"] = True
    if start is not None:
        raw["start"] = start
    return Site(rules.scope(folder, start), raw, rules.maker, obeys_tags)


def _for_either_client(
    expand: Callable[[Any, Ref, Any], Coroutine[Any, Any, Expansion]],
) -> Callable[[Any, Ref, Any], Any]:
    """With an async client the caller gets the coroutine, and with a sync one its result."""

    @wraps(expand)
    def call(self: Any, ref: Ref, client: Any) -> Any:
        work = expand(self, ref, client)
        return work if isinstance(client, AsyncCalls) or is_async(client.get) else finish_now(work)

    return call


class SitePlugin:
    """Each HTML page of a site, once. It works with sync and async clients and runners.

    ``url`` is a start page, or several, each of which stands for a site with its own ``Scope``.
    ``allow``, ``deny`` and ``subdomains`` are that scope's. ``sitemap=False`` follows only links.

    A record has the page's ``url``, and:

    - with ``fields``, those of ``Page.extract``;
    - with ``type``, the properties of one schema.org item of that type, or of those types;
    - with ``content``, or with neither of the above, its ``markdown`` and its metadata.
    """

    name = "site"
    concurrent = True

    def __init__(
        self,
        url: str | Iterable[str] = (),
        fields: Mapping[str, FieldSpec] | None = None,
        allow: Patterns = (),
        deny: Patterns = (),
        *,
        content: bool | None = None,
        type: str | Iterable[str] | None = None,
        subdomains: bool = False,
        sitemap: bool = True,
    ) -> None:
        self.source, self.expanders = self, [self]
        try:
            self._url = site_url(url) if isinstance(url, str) else None
            self._urls = [] if isinstance(url, str) else list(url)
            self._rules = _Rules(
                RecordMaker(fields, content, type),
                [pattern.pattern for pattern in compile_patterns("allow", allow)],
                [pattern.pattern for pattern in compile_patterns("deny", deny)],
                subdomains,
                sitemap,
            )
        except ValueError as error:
            raise UsageError(str(error)) from None

    @property
    def job_arguments(self) -> str:
        """A job that was made with others is refused, unless the run updates it."""
        return ascii((self._url, self._urls, self._rules.values()))

    @property
    def expected_fields(self) -> list[str]:
        """The summary names these if they stay empty. Many sites have no author or image."""
        return [*self._rules.maker.fields, "markdown"]

    def start_report(self) -> SiteReport:
        return SiteReport()

    def discover(self, client: Any) -> list[Ref]:
        """The start pages. It makes no request."""
        if self._url is not None:
            return [self._start(self._url, self._url, _obeys_tags(client))]
        if not self._urls:
            raise UsageError("no site is given: SitePlugin needs a url, or the run its refs")
        return [Ref(url) for url in self._urls]

    @_for_either_client
    async def expand(self, ref: Ref, client: Any) -> Expansion:
        raw: Mapping[str, Any] = getattr(ref, "raw", {})
        step, obeys_tags = raw.get("step"), _obeys_tags(client)
        if step == Step.START:
            return await self._open_site(ref.url, raw["asked"], client)
        if "under" not in raw:
            return self._begin(str(ref), obeys_tags)
        is_foreign = "foreign" in raw
        site = _site(self._rules, raw["under"], raw.get("start"), obeys_tags, is_foreign)
        fetcher = Fetcher(client, None if is_foreign else site.scope)
        if step == Step.COMPARE:
            return await site.compare(ref, fetcher)
        if step == Step.SITEMAPS:
            return await site.sitemaps(ref, fetcher)
        if step == Step.ONE_SITEMAP:
            return await site.one_sitemap(ref.url, fetcher)
        return await site.visit(ref.url, fetcher)

    def _start(self, url: str, asked: str, obeys_tags: bool) -> Ref:
        raw = {"step": Step.START.value, "asked": asked, "rules": self._rules.digest(obeys_tags)}
        return Ref(url, raw, key=url if "#" in url else None)

    def _begin(self, root: str, obeys_tags: bool) -> Expansion:
        """A bare root only follows its start page, so one site cannot end or stall the run."""
        try:
            url = site_url(root)
        except ValueError:
            url = root  # it fails as a start page
        is_inside = self._url is not None and url.startswith(folder_of(self._url))
        start = self._start(url, self._url if self._url and is_inside else url, obeys_tags)
        if follow_key(start) == follow_key(root):  # the root counts as followed already
            start = replace(start, key=f"start {url}")
        return Expansion(None, follow=[replace(start, steps=0)])

    async def _open_site(self, url: str, asked: str, client: Any) -> Expansion:
        """Read a start page. If it has moved, as to ``www.`` or ``/en/``, so has the site."""
        try:
            site_url(url)
        except ValueError as error:
            raise ChildListUnavailableError(str(error)) from None
        home, obeys_tags = Scope(asked, subdomains=True), _obeys_tags(client)
        answer = await Fetcher(client, home).visit(url, _anywhere)
        if answer.host_is_down:
            report_unreachable()  # its name may be mistyped, or the site long gone
        answer.check()
        if not may_be_html(answer.content_type):
            raise _not_a_page(answer.url, answer.content_type)
        if answer.url != url:
            return self._moved(answer.url, asked, obeys_tags)
        page = answer.page()
        if page is None:
            raise _not_a_page(url, answer.content_type)
        navigation = read_navigation(page, answer.result, obeys_tags)
        if navigation.moved_to and normalize_url(navigation.moved_to) != url:
            moved_to = normalize_url(navigation.moved_to)
            return self._moved(moved_to, asked, obeys_tags)
        canonical = canonical_of(page, answer.result)
        links = [normalize_url(link) for link in navigation.links + navigation.nofollow]
        folder = choose_folder(asked, url, links, canonical)
        exempt = None if url in self._rules.scope(folder, None) else url
        site = _site(self._rules, folder, exempt, obeys_tags, not home.is_on_site(url))
        expansion = site.read(answer, page, navigation)
        visit: Any = expansion.record or {}
        expansion = replace(expansion, record=visit | Visit(site=folder))
        return site.after_sitemaps(url, expansion) if self._rules.sitemap else expansion

    def _moved(self, url: str, asked: str, obeys_tags: bool) -> Expansion:
        start = replace(self._start(url, asked, obeys_tags), steps=0)
        return Expansion(Visit(fate=Fate.REDIRECT.value), follow=[start])


def _anywhere(url: str) -> tuple[str, None]:
    return normalize_url(url), None


def _not_a_page(url: str, content_type: str) -> ChildListUnavailableError:
    return ChildListUnavailableError(f"{url} is not an HTML page but {content_type or 'a file'}")


def _obeys_tags(client: object) -> bool:
    return getattr(client, "obeys_robots_tags", False) is True
