"""Named selectors, compiled once, and the values that they give."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from turbohtml import Element, Node
lazy from lxml import etree

from ladon_scrapy.parsing.limits import Allowance
from ladon_scrapy.parsing.selectors import Query, elements_query, query_of
from ladon_scrapy.parsing.source import Source
from ladon_scrapy.parsing.text import whole_text, whole_texts
from ladon_scrapy.parsing.tree import copy_of
lazy from ladon_scrapy.parsing.numbers import number_in

type FieldSpec = str | Sequence[str | Mapping[str, FieldSpec]]
"""``"css"`` for the first match, ``["css"]`` for all, ``["css", {fields}]`` for repeated blocks."""

ON_DROPPED_TEXT: ContextVar[Callable[[str, str], object] | None] = ContextVar(
    "ON_DROPPED_TEXT", default=None
)
"""Called with a selector and an element's whole text, if ``::text`` gave only a part."""

# What a value costs in memory, however short it is.
_OVERHEAD = 16
_MOST_CHECKED = 100

type Kind = Literal["first", "all", "blocks"]


class _Spec(NamedTuple):
    name: str
    kind: Kind
    css: str
    inner: tuple[_Spec, ...] = ()


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    kind: Kind
    query: Query
    inner: tuple[Field, ...]
    ending: str
    """What is made of a matching element: one of ``ELEMENT_ENDINGS``, or "" for its whole text."""
    is_scrapys: bool
    """Whether it has a ``::text`` or an ``::attr()``, whose values must be those of Scrapy."""
    needs_lxml: bool

    @property
    def is_whole_text(self) -> bool:
        return not self.ending and not self.is_scrapys


def schema_of(fields: Mapping[str, FieldSpec]) -> tuple[Field, ...]:
    """A malformed field is a ``TypeError``, and malformed CSS a ``ValueError``."""
    return _compile(_specs(fields))


def _specs(fields: Mapping[str, Any]) -> tuple[_Spec, ...]:
    specs = []
    for name, spec in fields.items():
        match spec:
            case str():
                specs.append(_Spec(name, "first", spec))
            case [str(css)]:
                specs.append(_Spec(name, "all", css))
            case [str(css), Mapping() as inner]:
                specs.append(_Spec(name, "blocks", css, _specs(inner)))
            case _:
                raise TypeError(
                    f'the field {name!r} must be "css", ["css"] or ["css", {{name: field}}], '
                    f"got {spec!r}"
                )
    return tuple(specs)


@lru_cache(maxsize=256)
def _compile(specs: tuple[_Spec, ...]) -> tuple[Field, ...]:
    return tuple(map(_field, specs))


def _field(spec: _Spec) -> Field:
    try:
        query = elements_query(spec.css) if spec.kind == "blocks" else query_of(spec.css)
    except ValueError as error:
        raise ValueError(f"{spec.name}: {error}") from None
    endings = {part.ending for part in query.parts}
    of_elements = endings - {"text", "attr"}
    if len(of_elements) > 1:
        raise ValueError(f"{spec.name}: the selectors in {spec.css!r} must have the same ending")
    inner = _compile(spec.inner)
    return Field(
        name=spec.name,
        kind=spec.kind,
        query=query,
        inner=inner,
        ending=next(iter(of_elements), ""),
        is_scrapys=endings != of_elements or any(field.is_scrapys for field in inner),
        needs_lxml=query.needs_lxml or any(field.needs_lxml for field in inner),
    )


class FieldReader:
    """Reads fields from one page, for one call of ``Page.extract``."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._allowance = Allowance(source.size, "matches inside other matches")
        self._is_watched = ON_DROPPED_TEXT.get() is not None

    def read(self, fields: tuple[Field, ...]) -> dict[str, Any]:
        values = {}
        for field in fields:
            root = self._source.root_for(is_scrapys=field.is_scrapys, needs_lxml=field.needs_lxml)
            values[field.name] = self._value(field, root)
        return values

    def _value(self, field: Field, node: Any) -> Any:
        matches = field.query.find(node, first_only=field.kind == "first")
        if self._is_watched:
            report_dropped_text(field.query, node, first_only=field.kind == "first")
        self._allowance.spend(_OVERHEAD * len(matches))
        if field.kind == "first":
            return self._converted(matches[0], field.ending) if matches else None
        if field.kind == "all" and field.query.gives_strings:
            self._allowance.spend(sum(map(len, matches)))
            return matches
        if field.kind == "all" and field.is_whole_text and isinstance(node, Node):
            return whole_texts(matches, self._allowance)
        if field.kind == "all":
            return [self._converted(match, field.ending) for match in matches]
        return [
            {inner.name: self._value(inner, block) for inner in field.inner} for block in matches
        ]

    def _converted(self, match: Any, ending: str) -> Any:
        if type(match) is str:
            self._allowance.spend(len(match))
            return match
        if type(match) is not Element:
            if ending == "html" and self._source.format == "xml":
                return self._converted(_as_xml(match), ending)
            match = copy_of(match)
        if ending == "url":
            return self._converted(self._url(match), "") or None
        html = match.html
        self._allowance.spend(len(html))
        if not ending:
            return whole_text(match)
        if ending == "html":
            return html
        if ending == "number":
            return number_in(match, self._source.language)
        return self._converted(self._source.markdown([match]), "")

    def _url(self, element: Element) -> str:
        link = element.attr("href")
        if link is None:
            link = element.attr("src") or ""
        try:
            return self._source.resolve(link)
        except ValueError:
            return ""


def _as_xml(element: Any) -> str:
    return str(etree.tostring(element, encoding="unicode", with_tail=False))


def report_dropped_text(query: Query, node: Any, *, first_only: bool = False) -> None:
    """Tell whoever listens if a ``::text`` selector gives less than its elements' whole text."""
    report = ON_DROPPED_TEXT.get()
    if report is None or any(part.ending != "text" for part in query.parts):
        return
    of_elements = Query(query.css, [part.without_ending() for part in query.parts])
    elements = of_elements.find(node, first_only=first_only)
    texts = query.find(node, first_only=first_only)
    given = "".join("".join(texts).split())
    for element in elements[:_MOST_CHECKED]:
        text = whole_text(element if isinstance(element, Element) else copy_of(element))
        if text.replace(" ", "") not in given:
            report(query.css, text)
            return
