"""A CSS selector with Scrapy's meaning, compiled for both turbohtml's tree and lxml's.

cssselect turns it into XPath, as it does for Scrapy. The common kinds also run on turbohtml's own
CSS engine, which finds a class ten times as fast.
"""

import re
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cssselect
from cssselect import parser as css_parser
from turbohtml import Document, Element, XPath
lazy from lxml.html import HtmlMixin

ELEMENT_ENDINGS = ("html", "markdown", "number", "url")

_TRANSLATOR = cssselect.HTMLTranslator()
_NAME = re.compile(r"[a-z][a-z0-9_-]*", re.I | re.ASCII)
_SAME_PSEUDO_CLASSES = ("first-child", "last-child", "only-child")
# A browser keeps a template apart, and writes viewBox. libxml2 lets a <source> have content.
_ONLY_IN_LXML = re.compile(r"(?<![\w.#-])(?:(?:template|viewbox)(?![\w-])|source\s*[\s>]\s*[\w.])")


class Part(NamedTuple):
    """One selector of a comma-separated list."""

    elements: Any
    """cssselect's tree of what comes before the ending."""
    ending: str
    """``text``, ``attr``, one of ``ELEMENT_ENDINGS``, or "" for none."""
    attribute: str = ""

    def without_ending(self) -> Part:
        """The part for the elements whose text or attribute this one gives."""
        return Part(_split(self)[0], "")


class _Paths(NamedTuple):
    from_node: XPath
    from_matches: XPath
    """From the elements that turbohtml's CSS engine has found."""


class Query:
    """Finds elements, and strings for ``::text`` and ``::attr()``, in the page's order."""

    def __init__(self, css: str, parts: list[Part]) -> None:
        self.css = css
        self.parts = parts
        self.needs_lxml = _ONLY_IN_LXML.search(css) is not None
        self.gives_strings = all(part.ending in ("text", "attr") for part in parts)
        self.has_combinator = any(
            isinstance(part.elements, css_parser.CombinedSelector) for part in parts
        )
        starts, steps = zip(*map(_split, parts), strict=True)
        self._xpath = _xpath(parts, _TRANSLATOR)
        plain_css = _plain_css_of(starts)
        self._whole_css = ", ".join(plain_css) if plain_css and not any(steps) else None
        are_tag_names = all(isinstance(start, css_parser.Element) for start in starts)
        self._plain_css = None if are_tag_names else plain_css  # XPath finds those as fast
        from_matches = " | ".join(f"$m{n}{step}" for n, step in enumerate(steps))
        self._all = _Paths(XPath(self._xpath), XPath(from_matches))
        self._first = _Paths(XPath(f"({self._xpath})[1]"), XPath(f"({from_matches})[1]"))
        srcsets = [part for part in parts if part.attribute.endswith("srcset")]
        self.srcsets: Query | None = None
        """The query for those of its values that are lists of images."""
        if srcsets:
            self.srcsets = self if srcsets == parts else Query(css, srcsets)

    def find(self, node: Any, *, first_only: bool = False) -> Any:
        """The matches in a document, or in an element of either tree, that element included."""
        paths = self._first if first_only else self._all
        if isinstance(node, Element):
            return paths.from_node(node)
        if not isinstance(node, Document):
            matches = node.xpath(self._xpath_for(node), smart_strings=False)
            return matches[:1] if first_only else matches
        if self._whole_css is not None:
            elements = node.select(self._whole_css)
            return elements[:1] if first_only else elements
        if self._plain_css is None:
            return paths.from_node(node.root or node)
        starts = {f"m{n}": node.select(css) for n, css in enumerate(self._plain_css)}
        return paths.from_matches(node, **starts)

    def _xpath_for(self, element: Any) -> str:
        return self._xpath if isinstance(element, HtmlMixin) else self._xpath_in_xml

    @cached_property
    def _xpath_in_xml(self) -> str:
        """In XML, the case of a name matters."""
        return _xpath(self.parts, cssselect.GenericTranslator())


@lru_cache(maxsize=512)
def query_of(css: str) -> Query:
    """A ``ValueError`` says why the selector is not valid."""
    try:
        return Query(css, [_part(selector) for selector in cssselect.parse(css)])
    except (cssselect.SelectorError, ValueError) as error:
        raise ValueError(f"{css!r} is not a valid CSS selector: {error}") from None


def elements_query(css: str) -> Query:
    """The query of a selector that may have no ending."""
    query = query_of(css)
    if any(part.ending for part in query.parts):
        raise ValueError(f"{css!r} must select elements, so it cannot have a '::' ending")
    return query


@lru_cache(maxsize=256)
def links_query(css: str) -> Query:
    """The query for the links that a selector names. Without an ending, those are in ``href``."""
    parts = []
    for part in query_of(css).parts:
        if part.ending == "":
            parts.append(Part(part.elements, "attr", "href"))
        elif part.ending == "url":
            parts += [Part(part.elements, "attr", name) for name in ("href", "src")]
        elif part.ending in ("text", "attr"):
            parts.append(part)
        else:
            raise ValueError(f"links cannot be read from ::{part.ending}, in {css!r}")
    return Query(css, parts)


def _part(selector: cssselect.Selector) -> Part:
    ending = selector.pseudo_element or ""
    if isinstance(ending, str):
        if ending in ("", "text", *ELEMENT_ENDINGS):
            return Part(selector.parsed_tree, ending)
    elif ending.name == "attr" and ending.argument_types() in (["IDENT"], ["STRING"]):
        return Part(selector.parsed_tree, "attr", str(ending.arguments[0].value))
    raise ValueError("it can end only in ::text, ::attr(name), ::html, ::markdown, ::number, ::url")


def _xpath(parts: list[Part], translator: cssselect.GenericTranslator) -> str:
    paths = []
    for start, step in map(_split, parts):
        paths.append(translator.selector_to_xpath(css_parser.Selector(start)) + step)
    return " | ".join(paths)


def _split(part: Part) -> tuple[Any, str]:
    """The elements to find, and the XPath steps from them to the values."""
    if part.ending == "url":
        return part.elements, "[@href or @src]"
    if part.ending not in ("text", "attr"):
        return part.elements, ""
    step = "/text()"
    if part.ending == "attr" and _NAME.fullmatch(part.attribute):
        step = f"/@{part.attribute}"
    elif part.ending == "attr":
        step = f"/@*[name() = {_TRANSLATOR.xpath_literal(part.attribute)}]"
    elements = part.elements
    # In Scrapy, "p ::text" has the text of the <p> itself as well as that of its descendants.
    is_descendant = isinstance(elements, css_parser.CombinedSelector) and elements.combinator == " "
    if is_descendant and _is_any_element(elements.subselector):
        is_text = part.ending == "text"
        return (
            elements.selector,
            "/descendant::text()" if is_text else f"/descendant-or-self::*{step}",
        )
    return elements, step


def _is_any_element(tree: Any) -> bool:
    return isinstance(tree, css_parser.Element) and not tree.element and not tree.namespace


def _plain_css_of(trees: tuple[Any, ...]) -> list[str] | None:
    """The selectors for turbohtml's CSS engine, or None if XPath must do."""
    try:
        return [_plain_css(tree) for tree in trees]
    except LookupError:
        return None


def _plain_css(tree: Any) -> str:
    """CSS that means to turbohtml what ``tree`` means to cssselect, or a ``LookupError``.

    Values are compared with the flag ``s``, because a browser ignores the case of some.
    """
    match tree:
        case css_parser.Element(namespace=None, element=name):
            return "*" if name is None else _plain_name(name)
        case css_parser.CombinedSelector(combinator=" " | ">" | "+" as combinator):
            return f"{_plain_css(tree.selector)} {combinator} {_plain_css(tree.subselector)}"
        case css_parser.Class():
            condition = f"[class~={_quoted(tree.class_name)} s]"
        case css_parser.Hash():
            condition = f"[id={_quoted(tree.id)} s]"
        case css_parser.Attrib(namespace=None, operator="exists"):
            condition = f"[{_plain_name(tree.attrib)}]"
        case css_parser.Attrib(namespace=None, operator="=" | "~=" | "|=" | "^=" | "$=" | "*="):
            flag = getattr(tree, "flag", None) or "s"
            value = _quoted(getattr(tree.value, "value", ""))
            condition = f"[{_plain_name(tree.attrib)}{tree.operator}{value} {flag}]"
        case css_parser.Negation() if not isinstance(tree.subselector, css_parser.CombinedSelector):
            condition = f":not({_plain_css(tree.subselector)})"
        case css_parser.Pseudo(ident=name) if name in _SAME_PSEUDO_CLASSES:
            condition = f":{name}"
        case css_parser.Function(name="nth-child" | "nth-of-type" as name):
            step, offset = css_parser.parse_series(tree.arguments)
            condition = f":{name}({step}n{offset:+})"
        case _:
            raise LookupError(tree)
    return _plain_css(tree.selector) + condition


def _plain_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise LookupError(name)
    return name.lower()


def _quoted(text: str) -> str:
    return '"' + re.sub(r"[^\w-]", lambda found: f"\\{ord(found[0]):x} ", text) + '"'
