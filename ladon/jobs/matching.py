"""Which of a node's children, listed anew, are the ones that the job already knows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson


def match(known: Sequence[tuple[int, str]], listed: Sequence[str]) -> list[int | None]:
    """For each listed ref, the id of the known one that it is, or ``None`` if it is new.

    Equal refs pair off in order. Failing that, a ref is the same as one with its URL if no other
    child, then or now, has that URL: ``raw`` often holds a count or a date that moves.
    """
    by_text: dict[str, list[int]] = defaultdict(list)  # last first; a deque takes 600 bytes
    for node, text in reversed(known):
        by_text[text].append(node)
    matches = [by_text[text].pop() if by_text.get(text) else None for text in listed]
    unmatched = {node for nodes in by_text.values() for node in nodes}
    if not unmatched or None not in matches:
        return matches
    known_urls, listed_urls = [_url(text) for _, text in known], list(map(_url, listed))
    then, now = Counter(known_urls), Counter(listed_urls)
    by_url = {
        url: node
        for (node, _), url in zip(known, known_urls, strict=True)
        if url and node in unmatched and then[url] == now[url] == 1
    }
    return [
        by_url.get(url) if node is None else node
        for node, url in zip(matches, listed_urls, strict=True)
    ]


def merge(before: Sequence[str], now: Sequence[str]) -> list[tuple[int | None, int | None]]:
    """The children of a replayed expansion, each by its index ``before`` and ``now``, if any.

    A replay loses no child, since an expander that notes in a database what it has listed lists
    nothing twice. A ref that took an unmatched one's place is that one with a new session token.
    """
    matches = match(list(enumerate(before)), now)
    unmatched = set(range(len(before))).difference(matches)
    matches = [i if old is None and i in unmatched else old for i, old in enumerate(matches)]
    again = {old: i for i, old in enumerate(matches) if old is not None}
    kept: list[tuple[int | None, int | None]] = [(i, again.get(i)) for i in range(len(before))]
    return kept + [(None, i) for i, old in enumerate(matches) if old is None]


def _url(text: str) -> str:
    data = orjson.loads(text)
    if isinstance(data, dict) and "$" in data:
        data = data.get("v") if data["$"] == "url" else data.get("fields", data).get("url")
    return data if isinstance(data, str) else ""
