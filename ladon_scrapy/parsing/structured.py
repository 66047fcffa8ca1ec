"""A page's schema.org items, from JSON-LD and microdata, as dicts in JSON-LD's shape."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from turbohtml import Document, Element

from ladon_scrapy.parsing.limits import Allowance, PageError
from ladon_scrapy.parsing.literals import parse_literal
from ladon_scrapy.parsing.text import whole_text

Item = dict[str, Any]

MAX_ITEM_DEPTH = 64

_DECODER = json.JSONDecoder(strict=False)
_WRAPPER = re.compile(r"(?:\s|[;,\ufeff]|<!--|<!\[CDATA\[|//[^\n{]*+|/\*.*?\*/)*+", re.S)
_VOCABULARY = re.compile(r"\A(?:https?://(?:www\.)?schema\.org/|schema:)", re.I)
_URL_ATTRIBUTES = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    "object": "data",
}
_VALUE_ATTRIBUTES = {"data": "value", "meter": "value", "time": "datetime"}
# What visiting an element or holding a value costs, counted in characters.
_OVERHEAD = 32


def json_ld(document: Document) -> list[Item]:
    """The items of every block that can be read, with lists and ``@graph`` unpacked."""
    items = []
    for script in document.select('script[type*="ld+json" i]'):
        waiting = list(_values_in(script.text))[::-1]
        while waiting:
            value = waiting.pop()
            if isinstance(value, list):
                waiting += reversed(value)
            elif isinstance(value, dict):
                waiting.append(value.pop("@graph", None))
                if value.keys() - {"@context", "@id"}:
                    items.append(value)
    return items


def _values_in(block: str) -> Iterator[Any]:
    """A block should be one JSON value. Some have several, or a comment, or a trailing comma."""
    end = 0
    while True:
        wrapper = _WRAPPER.match(block, end)
        start = end if wrapper is None else wrapper.end()
        if not block.startswith(("{", "["), start):
            return
        try:
            value, end = _DECODER.raw_decode(block, start)
        except ValueError, RecursionError:
            break
        yield value
    try:
        yield parse_literal(block[start:])
    except ValueError:
        return


def of_type(items: list[Item], wanted: str) -> list[Item]:
    """The items of this type, and such items that are the ``mainEntity`` of another."""
    wanted = _short_name(wanted).lower()
    found = []
    for item in items:
        for candidate in (item, *_as_list(item.get("mainEntity"))):
            types = _as_list(candidate.get("@type")) if isinstance(candidate, dict) else []
            if any(_short_name(str(name)).lower() == wanted for name in types):
                found.append(candidate)
    return found


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _short_name(name: str) -> str:
    return _VOCABULARY.sub("", name).rstrip("/")


class Microdata:
    """Reads items as the HTML standard says. turbohtml's reader has no bound on ``itemref``."""

    def __init__(
        self, document: Document, resolve: Callable[[str], str], allowance: Allowance
    ) -> None:
        self._document = document
        self._resolve = resolve
        self._allowance = allowance

    def items(self) -> list[Item]:
        """The items that are no property of another."""
        scopes = self._document.select("[itemscope]")
        return [self._item(scope, ()) for scope in scopes if self._is_top_level(scope)]

    def _is_top_level(self, scope: Element) -> bool:
        if scope.closest("template") is not None:
            return False
        if not scope.attr("itemprop"):
            return True
        # Pages often mark their main item as a property, with no item around it.
        is_inside_item = scope.parent is not None and scope.parent.closest("[itemscope]")
        return not is_inside_item and self._referred_to.isdisjoint([scope, *scope.ancestors])

    @cached_property
    def _by_id(self) -> dict[str | None, Element]:
        return {element.attr("id"): element for element in self._document.select("[id]")[::-1]}

    @cached_property
    def _referred_to(self) -> set[Element]:
        scopes = self._document.select("[itemscope][itemref]")
        return {element for scope in scopes for element in self._references(scope)}

    def _references(self, scope: Element) -> list[Element]:
        names = (scope.attr("itemref") or "").split()
        self._allowance.spend(_OVERHEAD * len(names))
        return [self._by_id[name] for name in names if name in self._by_id]

    def _item(self, scope: Element, outer: tuple[Element, ...]) -> Item:
        if len(outer) >= MAX_ITEM_DEPTH:
            raise PageError(f"microdata items are nested over {MAX_ITEM_DEPTH} deep")
        path = (*outer, scope)
        values: dict[str, list[Any]] = {}
        for name in (scope.attr("itemtype") or "").split():
            values.setdefault("@type", []).append(_short_name(name))
        if scope.attr("itemid"):
            values["@id"] = [self._url(scope.attr("itemid"))]
        self._allowance.spend(_OVERHEAD + len(str(values)))
        for element in self._properties(scope):
            if element in path:  # by itemref, an item can be a property of itself
                continue
            for name in dict.fromkeys((element.attr("itemprop") or "").split()):
                self._allowance.spend(_OVERHEAD + len(name))
                values.setdefault(_short_name(name), []).append(self._value(element, path))
        return {name: each[0] if len(each) == 1 else each for name, each in values.items()}

    def _properties(self, scope: Element) -> Iterator[Element]:
        waiting = [*scope.children, *self._references(scope)][::-1]
        seen = {scope}
        while waiting:
            node = waiting.pop()
            self._allowance.spend(_OVERHEAD)
            if not isinstance(node, Element) or node in seen:
                continue
            seen.add(node)
            if node.attr("itemprop") is not None:
                yield node
            if node.attr("itemscope") is None:
                waiting += reversed(node.children)

    def _value(self, element: Element, path: tuple[Element, ...]) -> Any:
        if element.attr("itemscope") is not None:
            return self._item(element, path)
        self._allowance.spend(len(element.html))
        content = element.attr("content")  # search engines take it on any element
        if content is not None:
            return content.strip()
        if element.tag in _URL_ATTRIBUTES:
            link = element.attr(_URL_ATTRIBUTES[element.tag])
            if link is not None:
                return self._url(link)
        if element.tag in _VALUE_ATTRIBUTES:
            return element.attr(_VALUE_ATTRIBUTES[element.tag]) or whole_text(element)
        return whole_text(element)

    def _url(self, link: str | None) -> str:
        try:
            url = self._resolve(link) if link else ""
        except ValueError:
            return link or ""
        self._allowance.spend(len(url))
        return url
