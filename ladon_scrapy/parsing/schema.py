"""Named CSS selectors, compiled once, and the two ways to get their values.

frostwork reads a page in one pass and builds no tree, but knows only a subset of CSS. Selectors
outside that subset are answered from parsel's tree.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import cssselect
import frostwork
from cssselect.parser import FunctionalPseudoElement, tokenize

if TYPE_CHECKING:
    from parsel import Selector

FieldSpec: TypeAlias = "str | Sequence[str | Mapping[str, FieldSpec]]"
"""``"css"`` for the first match, ``["css"]`` for all, ``["css", {fields}]`` for repeated blocks."""

LINKS = "<links>"
"""The name of the field that holds the links, as the page has them."""

# These depend on what follows an element's start. frostwork 0.2.2 can miss or repeat a value there.
_LOOKS_AHEAD = re.compile(r":(?:has|contains|last-|nth-last-|only-)", re.I)
# A selector that can match a <body> or <html> that the page never wrote. The two parsers do not
# always supply those alike.
_MATCHES_IMPLIED = re.compile(
    r"(?:^|[\s>+~,])(?:[*:]|(?:html|head|body)\b)[^\s>+~,]*\s*(?:,|$)", re.I
)


class _Field(NamedTuple):
    name: str
    kind: Literal["first", "all", "blocks"]
    css: str
    inner: tuple[_Field, ...] = ()


class Schema:
    """``one_pass`` is None if any field needs the tree. Once that is built, it answers them all."""

    def __init__(self, fields: tuple[_Field, ...], links: str | None) -> None:
        if links is not None:
            fields += (_Field(LINKS, "all", _link_selector(links)),)
        self._fields = fields
        self.names = [field.name for field in fields]
        self.one_pass = _compile(fields)

    def from_tree(self, tree: Selector) -> dict[str, Any]:
        return _select(tree, self._fields)


_compiled = lru_cache(maxsize=256)(Schema)


def schema_of(fields: Mapping[str, FieldSpec], links: str | None = None) -> Schema:
    """A malformed field is a ``TypeError``, and malformed CSS a ``ValueError``."""
    return _compiled(_parse(fields), links)


def _parse(fields: Mapping[str, Any]) -> tuple[_Field, ...]:
    parsed = []
    for name, spec in fields.items():
        match spec:
            case str():
                parsed.append(_Field(name, "first", spec))
            case [str(css)]:
                parsed.append(_Field(name, "all", css))
            case [str(css), Mapping() as inner]:
                parsed.append(_Field(name, "blocks", css, _parse(inner)))
            case _:
                raise TypeError(
                    f'the field {name!r} must be "css", ["css"] or ["css", {{name: field}}], '
                    f"got {spec!r}"
                )
    return tuple(parsed)


def _select(node: Selector, fields: tuple[_Field, ...]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, kind, css, inner in fields:
        matches = node.css(css)
        if kind == "blocks":
            values[name] = [_select(block, inner) for block in matches]
        else:
            values[name] = matches.get() if kind == "first" else matches.getall()
    return values


def _compile(fields: tuple[_Field, ...]) -> frostwork.Page | None:
    if not _have_same_values(fields):
        return None
    page = frostwork.Page()
    for name, kind, css, inner in fields:
        if kind == "first":
            page.field(name, css, syntax="css")
        elif kind == "all":
            page.field_all(name, css, syntax="css")
        elif any(field.kind == "blocks" for field in inner):
            return None
        else:
            page.many(name, css, {f.name: (f.css, f.kind) for f in inner}, syntax="css")
    return page if page.check().ok else None


def _have_same_values(fields: tuple[_Field, ...]) -> bool:
    """Whether both parsers mean the same by these fields. It checks the syntax of every one."""
    same = True
    for name, kind, css, inner in fields:
        endings = [selector.pseudo_element for selector in _selectors(name, css)]
        same &= not _LOOKS_AHEAD.search(css)
        if kind != "blocks":
            same &= all(map(_is_plain_value, endings))
        elif any(endings):
            raise ValueError(f"the blocks of {name!r} must be elements, got {css!r}")
        else:
            same &= _have_same_values(inner) and not _MATCHES_IMPLIED.search(css)
    return same


def _is_plain_value(ending: object) -> bool:
    """For an element, frostwork gives its source, where parsel writes it anew.

    frostwork also ignores the case of an attribute's name, and parsel does not.
    """
    if isinstance(ending, FunctionalPseudoElement):
        return all(str(token.value).islower() for token in ending.arguments)
    return ending == "text"


def _selectors(name: str, css: str) -> list[cssselect.Selector]:
    try:
        selectors = cssselect.parse(css)
        for selector in selectors:
            ending = selector.pseudo_element
            if ending not in (None, "text") and getattr(ending, "name", "") != "attr":
                raise cssselect.SelectorError("it can end only in ::text or ::attr(name)")
            cssselect.HTMLTranslator().selector_to_xpath(selector)  # refuses unknown pseudo-classes
    except cssselect.SelectorError as error:
        raise ValueError(f"{name}: {css!r} is not a valid CSS selector: {error}") from None
    return selectors


def _link_selector(css: str) -> str:
    """Add ``::attr(href)`` to each selector of a comma-separated list that names elements."""
    selectors = _selectors("links", css)
    cuts, depth = [-1], 0
    for token in tokenize(css):
        depth += token.is_delim("(") - token.is_delim(")")
        if token.is_delim(",") and not depth:
            cuts.append(token.pos)
    parts = []
    for selector, start, end in zip(selectors, cuts, [*cuts[1:], None], strict=True):
        part = css[start + 1 : end].strip()
        parts.append(part if selector.pseudo_element else f"{part}::attr(href)")
    return ", ".join(parts)
