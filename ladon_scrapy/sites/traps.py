"""Links that lead on for ever."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from ladon_scrapy.sites.urls import split_origin, without_query

_SEPARATOR = re.compile(r"[/?&]|%(?:25)*(?:2F|3F|26)")  # also inside a ?next= that nests
_NUMBER_OR_ID = re.compile(r"(?<=/)[0-9a-f-]{16,}(?![^/.])|\d+")
_MOST_OF_A_WORD = 3
_MOST_OF_A_CODE = 8  # numbers and pairs of letters repeat in dates and in sharded folders
_MOST_TURNS = 3
_FLOOD = 500
_MOST_PATTERNS = 20_000


def repeats_itself(url: str) -> bool:
    """Whether a part of the path or query comes so often that a link must be adding it."""
    parts = _SEPARATOR.split(split_origin(url)[1])
    if len(parts) - len(set(parts)) < _MOST_OF_A_WORD:
        return False
    for part, count in Counter(parts).items():
        is_word = len(part) > 2 and not part.isdigit()
        if count > (_MOST_OF_A_WORD if is_word else _MOST_OF_A_CODE):
            return True
    return False


class Descent:
    """A page's links into folders below its own.

    A server that answers every path with one page makes that page's relative links endless:
    ``shop/`` leads to ``/shop/``, which has ``shop/`` again.
    """

    def __init__(self, url: str, links: Sequence[str]) -> None:
        self._url = url
        self._folder = without_query(url).rpartition("/")[0] + "/"
        start = len(self._folder)
        below = (link[start:] for link in links if link.startswith(self._folder))
        self._links = [link for link in below if "/" in link and "/" in without_query(link)]

    def source(self) -> str | None:
        """The folder from which one of these same links leads to this page, if there is one."""
        return self._step_back(self._url)

    def endless_links(self) -> set[str]:
        """All of them, if the page's own path is several of them in a row."""
        url: str | None = self._url
        for _ in range(_MOST_TURNS):
            url = url and self._step_back(url)
        return {self._folder + link for link in self._links} if url else set()

    def _step_back(self, url: str) -> str | None:
        if not self._links:
            return None
        origin, target = split_origin(url)
        for link in self._links:
            # From /shop/item.html, the next turn starts at /shop/.
            for ending in (link, without_query(link).rpartition("/")[0] + "/"):
                if target.endswith("/" + ending) and (ending == link or url != self._url):
                    return origin + target.removesuffix(ending)
        return None


class Floods:
    """Finds URL patterns whose pages keep leading to more of the same, as a calendar's do."""

    def __init__(self) -> None:
        self.found: list[str] = []
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, url: str, found_on: str) -> str | None:
        """A regular expression for the URL, if its pattern has just become a flood."""
        patterns = _patterns(url)
        if not patterns:
            return None
        origin, shared = split_origin(url)[0], _patterns(found_on)
        flood = None
        for pattern in patterns:
            if pattern in shared:
                self._counts[origin, pattern] += 1
                if self._counts[origin, pattern] == _FLOOD and pattern not in self.found:
                    flood = pattern
        if len(self._counts) > _MOST_PATTERNS:
            self._counts = Counter(dict(self._counts.most_common(_MOST_PATTERNS // 2)))
        if flood is not None:
            self.found.append(flood)
        return flood


@lru_cache(maxsize=256)  # a page is asked about once for each new link on it
def _patterns(url: str) -> list[str]:
    """One for each parameter, or else one for a path with digits, in which those parts vary."""
    path, _, query = split_origin(url)[1].partition("?")
    if query:
        names = dict.fromkeys(pair.partition("=")[0] for pair in query.split("&"))
        return [f"[?&]{re.escape(name)}=" for name in names]
    fixed = _NUMBER_OR_ID.split(path)
    if len(fixed) == 1:
        return []
    varying = (r"\d+" if part.isdigit() else "[0-9a-f-]+" for part in _NUMBER_OR_ID.findall(path))
    pairs = zip(map(re.escape, fixed), [*varying, "$"], strict=True)
    return ["".join(text + wildcard for text, wildcard in pairs)]
