"""The pages that a site's own sitemaps list, if it has any."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urljoin

from ladon.networking.errors import HttpClientError
from ladon.networking.types import Result
from ladon_scrapy.sites.fetching import Fetcher, is_disallowed, status_of
from ladon_scrapy.sites.scope import Scope
from ladon_scrapy.sites.sitemap import (
    MAX_SITEMAPS,
    named_in_robots,
    partly_unreadable,
    sitemap_in,
    unreadable,
)
from ladon_scrapy.sites.sitemap_formats import NotASitemapError, SitemapError
from ladon_scrapy.sites.urls import split_origin


@dataclass
class Listing:
    versions: dict[str, str | None] = field(default_factory=dict)
    """The ``lastmod`` of each page in scope."""
    dead: list[str] = field(default_factory=list)
    """Sitemaps that the site names and does not have."""
    failures: dict[str, str] = field(default_factory=dict)
    """Sitemaps that may list more pages, each with what is wrong."""


async def read_listing(start: str, scope: Scope, fetcher: Fetcher) -> Listing:
    """Read the sitemap in the site's own folder, and those of its host."""
    origin, path = split_origin(start)[0], split_origin(scope.folder)[1]
    urls = [f"{origin}/robots.txt"]
    if path != "/":
        urls.append(f"{origin}{path}sitemap.xml")
    return await read_sitemaps(urls, scope, fetcher, guessed=True)


async def read_sitemaps(
    urls: Sequence[str], scope: Scope, fetcher: Fetcher, *, guessed: bool
) -> Listing:
    """Each URL is a robots.txt or a sitemap. If it is ``guessed``, it need not exist."""
    listing = Listing()
    todo = deque((url, guessed) for url in urls)
    seen = set(urls)
    while todo:
        url, is_guess = todo.popleft()
        result = await fetcher.get_file(url)
        try:
            if url.endswith("/robots.txt"):
                named = named_in_robots(url, result)
                inner, are_guesses = named or [urljoin(url, "/sitemap.xml")], not named
            else:
                inner, are_guesses = _add(url, result, is_guess, scope, listing), False
        except SitemapError as error:
            listing.failures[url] = unreadable(url, error)
            continue
        todo += ((each, are_guesses) for each in dict.fromkeys(inner) if each not in seen)
        seen.update(inner)
        if len(seen) > MAX_SITEMAPS:
            listing.failures[url] = f"{url} leads to over {MAX_SITEMAPS:,} sitemaps"
            break
    return listing


def _add(
    url: str, result: Result[bytes], is_guess: bool, scope: Scope, listing: Listing
) -> list[str]:
    """Add a sitemap's pages to the listing. If it is an index, return its sitemaps."""
    if is_disallowed(result) or (is_guess and _is_no_sitemap(result)):
        return []
    if status_of(result) in (404, 410):
        listing.dead.append(url)
        return []
    try:
        sitemap = sitemap_in(url, result)
    except NotASitemapError:
        if is_guess:  # many sites answer every path with a page
            return []
        raise
    if sitemap.unreadable:
        listing.failures[url] = partly_unreadable(url, sitemap)
    if sitemap.is_index:
        return [entry.url for entry in sitemap.entries]
    for entry in sitemap.entries:
        page, refusal = scope.check(entry.url)
        if refusal is None:
            listing.versions.setdefault(page, entry.version)
    return []


def _is_no_sitemap(result: Result[bytes]) -> bool:
    """A refusal or a redirect loop says so. An outage says nothing."""
    status = status_of(result)
    return type(result.error) is HttpClientError if status is None else 400 <= status < 500
