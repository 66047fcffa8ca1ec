"""What a page says about where a crawler may go next."""

import re
from dataclasses import dataclass
from typing import Any

from ladon.networking.types import Result
from ladon_scrapy.parsing.page import Page

_AGENTS = ("robots", "ladon")
_LINKS = "a, area, frame::attr(src), iframe::attr(src)"
_FOLLOWABLE_LINKS = (
    "a:not([rel~=nofollow i]), area:not([rel~=nofollow i]), frame::attr(src), iframe::attr(src)"
)
# Of what comes before a colon in X-Robots-Tag, these are directives. The rest name crawlers.
_TAKES_A_VALUE = re.compile(r"unavailable_after|max-[a-z-]+")
_REFRESH_HEADER = re.compile(r"""\s*(\d+)[\d.]*\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.I)
# A page that sends its reader on so soon, and says so little, is only a signpost.
_SIGNPOST_SECONDS = 30
_SIGNPOST_LENGTH = 300


@dataclass(slots=True)
class Navigation:
    links: list[str]
    """Links, frames and the target of a refresh."""
    nofollow: list[str]
    """Those that the page asks crawlers not to follow. They are not in ``links``."""
    noindex: bool
    moved_to: str | None
    """The target of its refresh, if the page is nothing else."""
    is_frameset: bool


def read_navigation(page: Page, result: Result[Any], obeys_tags: bool) -> Navigation:
    directives = _robots_directives(page, result) if obeys_tags else set()
    links = page.links(_LINKS if _has(page, "area", "frame", "iframe") else "a")
    nofollow: list[str] = []
    if "nofollow" in directives or "none" in directives:
        links, nofollow = [], links
    elif obeys_tags and _has(page, "a[rel~=nofollow i]", "area[rel~=nofollow i]"):
        followable = dict.fromkeys(page.links(_FOLLOWABLE_LINKS))
        links, nofollow = list(followable), [link for link in links if link not in followable]
    moved_to = None
    seconds, target = _refresh(page, result)
    if target is not None:
        links.append(target)
        if (
            seconds <= _SIGNPOST_SECONDS
            and len(page.extract(text="body")["text"] or "") < _SIGNPOST_LENGTH
        ):
            moved_to = target
    noindex = "noindex" in directives or "none" in directives
    return Navigation(links, nofollow, noindex, moved_to, _has(page, "frameset"))


def canonical_of(page: Page, result: Result[Any]) -> str | None:
    may_have_one = _has(page, "link[rel~=canonical i]") or "Link" in result.meta["headers"]
    return page.link("canonical") if may_have_one else None


def _has(page: Page, *selectors: str) -> bool:
    """A selector of one tag is answered from an index, where a list of them walks the tree."""
    return any(page.tree.select_one(css) is not None for css in selectors)


def _robots_directives(page: Page, result: Result[Any]) -> set[str]:
    directives: set[str] = set()
    for meta in page.tree.select("meta[name]"):
        if (meta.attr("name") or "").strip().lower() in _AGENTS:
            directives.update(re.split(r"[\s,;]+", (meta.attr("content") or "").lower()))
    for line in result.meta["headers"].get_all("X-Robots-Tag"):
        agent = "robots"
        for part in line.lower().split(","):
            name, colon, rest = (text.strip() for text in part.partition(":"))
            if colon and " " not in name and not _TAKES_A_VALUE.fullmatch(name):
                agent, name = name, rest
            if agent in _AGENTS:
                directives.update(name.split())
    return directives


def _refresh(page: Page, result: Result[Any]) -> tuple[float, str | None]:
    """The delay and the target. A page that reloads itself has none."""
    header = _REFRESH_HEADER.match(result.meta["headers"].get("Refresh", ""))
    refresh = None
    if header is not None:
        refresh = float(header[1]), header[2]
    elif _has(page, "meta[http-equiv*=refresh i]"):
        refresh = page.tree.meta_refresh()
    if refresh is None or not refresh[1]:
        return 0, None
    return refresh[0], _absolute(page, refresh[1])


def _absolute(page: Page, link: str) -> str | None:
    try:
        url = page.urljoin(link)
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None
