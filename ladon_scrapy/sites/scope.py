"""Which URLs belong to a site."""

import enum
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ladon_scrapy.sites.traps import repeats_itself
from ladon_scrapy.sites.urls import (
    folder_of,
    normalize_url,
    site_url,
    split_origin,
    without_index_file,
    without_query,
)

Patterns = str | Iterable[str]
_NOT_IN_A_HOST = re.compile(r"[@?#\\]")


class Refusal(enum.StrEnum):
    """Why a link is not followed."""

    OUTSIDE = "out_of_scope"
    DENIED = "denied"
    TRAP = "trap"
    NOFOLLOW = "nofollow"


class Scope:
    """The URLs on the host of ``url`` and under its path.

    The host with and without ``www.`` is one site, and ``subdomains`` adds the names below it.
    A URL must match no regular expression in ``deny``, and one in ``allow`` if that has any.
    ``start`` is a page that belongs to the site whatever those rules say.
    """

    def __init__(
        self,
        url: str,
        *,
        subdomains: bool = False,
        allow: Patterns = (),
        deny: Patterns = (),
        start: str | None = None,
    ) -> None:
        self.folder = folder_of(site_url(url))
        """The URL under which the site lies, ending in a slash."""
        self._origin, self._path = split_origin(self.folder)
        self._name = _name_of(self._origin)
        self._subdomains, self._start = subdomains, start
        self._allow = compile_patterns("allow", allow)
        self._deny = compile_patterns("deny", deny)

    def __contains__(self, url: str) -> bool:
        return self.check(url)[1] is None

    def filter(self, urls: Iterable[str]) -> list[str]:
        """Those of the URLs that belong to the site: normalized, each once, in order."""
        checked = map(self.check, urls)
        return list({url: None for url, refusal in checked if refusal is None})

    def check(self, url: str) -> tuple[str, Refusal | None]:
        """The URL as the crawl spells it, and why it is not to be followed, if it is not."""
        try:
            url = normalize_url(url)
        except ValueError:
            return url, Refusal.OUTSIDE
        origin, target = split_origin(url)
        if not self._has_host(origin):
            return url, Refusal.OUTSIDE
        if self._origin.startswith("https:") and origin.startswith("http:"):
            url = "https" + url.removeprefix("http")  # or one old link starts a second crawl
        if url == self._start:
            return url, None
        if not target.startswith(self._path):
            return url, Refusal.OUTSIDE
        is_allowed = not self._allow or any(pattern.search(url) for pattern in self._allow)
        if not is_allowed or any(pattern.search(url) for pattern in self._deny):
            return url, Refusal.DENIED
        return url, Refusal.TRAP if repeats_itself(url) else None

    def is_on_site(self, url: str) -> bool:
        """Whether the URL is on one of the site's hosts, and no less secure than the site."""
        if not url.startswith(("https://", self._origin.partition(":")[0] + "://")):
            return False
        return self._has_host(split_origin(url + "/")[0])

    def _has_host(self, origin: str) -> bool:
        name = _name_of(origin)
        if name == self._name:
            return True
        return (
            self._subdomains and name.endswith("." + self._name) and not _NOT_IN_A_HOST.search(name)
        )

    def plainer_spellings(self, url: str) -> list[str]:
        """The URLs that often serve the same page: on the main host, and with no index file."""
        origin, target = split_origin(url)
        at_home = self._origin + target if _name_of(origin) == self._name else url
        return [other for other in (at_home, without_index_file(url)) if other != url]

    def destination(self, url: str) -> str:
        """Where a link out of scope leads: another host, or another folder of this one."""
        origin, target = split_origin(url)
        if self._has_host(origin):
            return origin + "/".join(without_query(target).split("/")[:-1][:2]) + "/"
        scheme, _, host = origin.partition("://")
        return f"{scheme}://{host.rpartition('@')[2]}/"


def choose_folder(asked: str, start: str, links: Sequence[str], canonical: str | None) -> str:
    """The folder that a site stands for, from its start page. All URLs are normalized.

    ``asked`` is what the user named, and ``start`` is where that led.
    """
    origin, target = split_origin(start)
    own_path = split_origin(folder_of(start))[1]
    asked_origin, path = split_origin(folder_of(asked))
    on_site = [split_origin(link) for link in links if _is_same_site(link, origin)]
    if not target.startswith(path):
        path = own_path
    if path == own_path:
        path = _widened(path, target, [link_target for _, link_target in on_site])
    if asked_origin == origin:  # otherwise the redirect has told which name is the main one
        origin = _main_origin(origin, [link_origin for link_origin, _ in on_site], canonical)
    return origin + path


def _widened(path: str, page: str, links: Sequence[str]) -> str:
    """The folder above, if the page has nothing under its own path."""
    page = without_query(page)
    others = {without_query(link) for link in links} - {page, path}
    if path == "/" or any(link.startswith(path) for link in others):
        return path
    parent = path[:-1].rpartition("/")[0] + "/"
    if page + "/" == path:
        return parent
    # /docs/intro/ is a page among others if it links to /docs/setup/. /~kim/ is a site of its own.
    sibling = re.compile(re.escape(parent) + "[^/]+/")
    is_among_pages = page == path and parent != "/" and any(map(sibling.fullmatch, others))
    return parent if is_among_pages else path


def _main_origin(own: str, of_links: Sequence[str], canonical: str | None) -> str:
    """With or without ``www.``, as the site itself prefers."""
    if canonical is not None and _is_same_site(canonical, own):
        chosen = split_origin(canonical)[0]
    else:
        counts = Counter({own: 0})
        counts.update(of_links)
        chosen = counts.most_common(1)[0][0]
    return chosen.replace("http:", "https:", 1) if own.startswith("https:") else chosen


def _is_same_site(url: str, origin: str) -> bool:
    return _name_of(split_origin(url)[0]) == _name_of(origin)


def _name_of(origin: str) -> str:
    return origin.partition("://")[2].removeprefix("www.")


def compile_patterns(name: str, given: Patterns) -> list[re.Pattern[str]]:
    try:
        return [re.compile(text) for text in ([given] if isinstance(given, str) else given or ())]
    except re.error as error:
        raise ValueError(f"{name}: {error.pattern!r} is no regular expression: {error}") from None
