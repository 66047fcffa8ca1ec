"""A page's schema.org items of some types, with one item for each thing that they describe."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import unescape
from typing import Any

from ladon_scrapy.parsing.page import Page
lazy from ladon_scrapy.parsing.structured import json_ld, of_type

Item = dict[str, Any]
_Labels = dict[str, str]
"""Those of an item's properties that tell it from others, as text to compare."""

_CODES = ("sku", "gtin", "gtin8", "gtin12", "gtin13", "gtin14", "isbn", "mpn", "productID")
_VARIANTS = ("color", "size", "startDate")
_NAMES = ("name", "headline", "title")
_KEYS = ("@id", *_CODES, "name", "url")
"""What two items may have in common, the surest first."""
_MOST_NAMESAKES = 100


def items_of(page: Page, types: Sequence[str]) -> list[Item]:
    """Where a thing is in JSON-LD and in microdata, the second only adds what the first lacks."""
    found = [page.structured(name) for name in types]
    if sum(map(len, found)) < 2:
        return [item for items in found for item in items]
    blocks = json_ld(page.tree)
    in_json_ld: list[Item] = []
    in_microdata: list[Item] = []
    for name, items in zip(types, found, strict=True):
        count = len(of_type(blocks, name))
        in_json_ld += items[:count]
        in_microdata += items[count:]
    first = _joined_by_id(_distinct(in_json_ld), page)
    second = _distinct(in_microdata)
    twins = _twins([_labels(i, page) for i in first], [_labels(i, page) for i in second])
    for in_second, in_first in twins.items():
        first[in_first] = _joined(first[in_first], second[in_second])
    return first + [item for number, item in enumerate(second) if number not in twins]


def _distinct(items: Iterable[Item]) -> list[Item]:
    """A template often writes one block twice, and an item may have two of the types."""
    return list({repr(item): item for item in items}.values())


def _joined_by_id(items: list[Item], page: Page) -> list[Item]:
    """A second block with an item's ``@id`` adds to it, as that of a review widget does."""
    joined: list[Item] = []
    places: dict[str, int] = {}
    for item in items:
        labels = _labels(item, page)
        place = places.setdefault(labels["@id"], len(joined)) if "@id" in labels else len(joined)
        is_known = place < len(joined)
        if is_known and not _differ(_labels(joined[place], page), labels, also=("name",)):
            joined[place] = _joined(joined[place], item)
        else:
            joined.append(item)
    return joined


def _joined(item: Item, more: Item) -> Item:
    return item | {name: more[name] for name in more if item.get(name) in (None, "", [])}


def _twins(first: list[_Labels], second: list[_Labels]) -> dict[int, int]:
    """For each item of the second list that is also in the first, its place there."""
    twins: dict[int, int] = {}
    for key in _KEYS:
        taken = set(twins.values())
        places = defaultdict(list)
        for place, labels in enumerate(first):
            if key in labels and place not in taken:
                places[labels[key]].append(place)
        for number, labels in enumerate(second):
            if key not in labels or number in twins:
                continue
            candidates = places[labels[key]]
            alike = (p for p in candidates[:_MOST_NAMESAKES] if not _differ(first[p], labels))
            if (twin := next(alike, None)) is not None:
                twins[number] = twin
                candidates.remove(twin)
    is_only_pair = len(first) == len(second) == 1
    if is_only_pair and not _differ(first[0], second[0], also=("name", "url")):
        twins[0] = 0
    return twins


def _differ(one: _Labels, other: _Labels, also: Iterable[str] = ()) -> bool:
    """Whether both have a code, or a mark of a variant, and it is not the same."""
    shared = one.keys() & other.keys() & {*_CODES, *_VARIANTS, *also}
    return any(one[name] != other[name] for name in shared)


def _labels(item: Item, page: Page) -> _Labels:
    labels: _Labels = {}
    for name in (*_CODES, *_VARIANTS, *_NAMES):
        value = item.get(name)
        text = str(value) if isinstance(value, str | int) else ""
        with suppress(ValueError):  # a character reference of thousands of digits
            text = unescape(text)
        if text.strip():
            labels.setdefault("name" if name in _NAMES else name, " ".join(text.casefold().split()))
    if "startDate" in labels:  # the two syntaxes seldom write a time alike
        labels["startDate"] = labels["startDate"][:10]
    for name in ("@id", "url"):
        if isinstance(item.get(name), str) and item[name]:
            with suppress(ValueError):
                labels[name] = page.urljoin(item[name])
    return labels
