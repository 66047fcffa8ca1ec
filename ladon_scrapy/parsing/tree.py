"""The tree of a page, which turbohtml builds as a browser does.

Scrapy's selectors read libxml2's tree instead. The two are the same for well-nested markup, once
``parse`` has taken out what only a browser adds. ``as_in_libxml2`` tells the other pages apart.
"""

import copy
import re
from itertools import islice, pairwise
from typing import Any

import turbohtml
from turbohtml import Document, Element, Node, Text

from ladon_scrapy.parsing.limits import Allowance, PageError

MAX_ELEMENTS = 3_000_000
_TRIAL_SIZE = 512 * 1024
_TOO_SMALL_TO_MATTER = 16 * 1024
_SAMPLED_BYTES = 32_000_000
_ELEMENT_OVERHEAD = 64

_FORMATTING = (
    *("a", "b", "big", "code", "em", "font", "i", "nobr"),
    *("s", "small", "strike", "strong", "tt", "u"),
)
_SELF_CLOSED = "non-void-html-element-start-tag-with-trailing-solidus"
_TAG_IN_TEXT = re.compile("<[/!a-zA-Z]")
_BODY_TAG = re.compile(rb"<(?:body|BODY)[\s>]")
_FORM_TAG = re.compile(rb"<(?:form|FORM)[\s>]")
_CELL_TAG = re.compile(rb"<(?:t[rdh]|T[RDH])[\s>]")
_PREFORMATTED_TAG = re.compile(rb"<(?:pre|PRE|textarea|TEXTAREA)(?:\s[^<>]*+)?>([\r\n]?)")
_END_A_PARAGRAPH = (
    *("blockquote", "div", "dl", "form", "h1", "h2", "h3", "h4", "h5", "h6"),
    *("hr", "ol", "p", "pre", "table", "ul"),
)
_ENDED_BY_PARAGRAPH = ":is(h1, h2, h3, h4, h5, h6, b, i, u) > p"  # in libxml2 alone
_TABLE_PARTS = ("table", "thead", "tbody", "tfoot", "tr")


def parse(utf8: bytes) -> Document:
    """The tree of this markup. A ``PageError`` if that would be past the limits."""
    # bytes.count takes six times as long as this.
    tags = len(utf8) - len(utf8.replace(b"<", b"")) if len(utf8) > _TRIAL_SIZE else 0
    if tags > _TRIAL_SIZE // 4:
        start_tags = tags - utf8.count(b"</")
        if start_tags > MAX_ELEMENTS:
            raise PageError(f"there are over {MAX_ELEMENTS:,} elements")
        if start_tags > _TRIAL_SIZE // 4:  # a refusal should come before the memory is spent
            parse(utf8[:_TRIAL_SIZE])
    # Without scripting, the tracking image in a <noscript> would end the <head> early.
    document = turbohtml.parse(
        utf8, encoding="utf-8", scripting=True, allow_declarative_shadow_roots=False
    )
    _limit_reopened_formatting(document, len(utf8))
    noscripts = document.select("noscript")
    _unwrap_supplied(document)
    for noscript in noscripts:
        _parse_content(noscript)
    return document


def _with_tags(root: Node, *tags: str) -> list[Element]:
    """Tag by tag, since a document has an index for one tag, and is walked for several."""
    return [element for tag in tags for element in root.select(tag)]


def _limit_reopened_formatting(root: Node, size: int) -> None:
    """A browser copies each unclosed ``<b>``, with its attributes, into every later paragraph.

    So the tree can be far larger than the markup. A sample of such elements tells by how much.
    """
    if size < _TOO_SMALL_TO_MATTER:
        return
    stride = max(_SAMPLED_BYTES // size, 17)
    allowance = Allowance(8 * size, "formatting tags that are never closed")
    for element in islice(root.iter_elements(_FORMATTING), stride - 1, None, stride):
        allowance.spend(stride * (_ELEMENT_OVERHEAD + len(str(element.attrs.copy()))))


def _unwrap_supplied(root: Node) -> None:
    """Take out each ``<tbody>`` that the page did not write, so that ``table > tr`` matches."""
    for element in _with_tags(root, "tbody", "colgroup"):
        if element.position is None:
            element.unwrap()


def _parse_content(noscript: Element) -> None:
    if noscript.namespace is turbohtml.Namespace.HTML:
        text = noscript.text
        content = turbohtml.parse_fragment(text)
        _limit_reopened_formatting(content, len(text))
        _unwrap_supplied(content)
        noscript.clear()
        noscript.extend(content.children)


def may_hide_markup(document: Document) -> bool:
    """Whether an element that holds only text has what looks like tags, as after ``<script/>``."""
    for element in _with_tags(document, "script", "iframe", "title", "textarea"):
        may_be_empty = element.tag != "script" or element.attr("src") is not None
        if may_be_empty and _TAG_IN_TEXT.search(element.text):
            return True
    return False


def as_in_libxml2(document: Document, utf8: bytes) -> Document | None:
    """The tree with the elements and text that libxml2 finds, or None if only libxml2 can tell."""
    strays = _stray_paragraphs(document)
    if _is_misnested(document, utf8, strays):
        return None
    # A browser drops the line break that follows <pre> or <textarea>.
    has_preformatted = document.select("pre") or document.select("textarea")
    line_breaks = _PREFORMATTED_TAG.findall(utf8) if has_preformatted else []
    if not strays and not any(line_breaks):
        return document
    paragraphs = document.select("p") if strays else []
    document = copy.copy(document)
    for original, paragraph in zip(paragraphs, document.select("p"), strict=False):
        if original in strays:
            paragraph.extract()
    preformatted = list(document.iter_elements(("pre", "textarea")))
    if len(preformatted) != len(line_breaks):
        return None
    for element, line_break in zip(preformatted, line_breaks, strict=True):
        if line_break:
            element.insert(0, Text("\n"))
    if document.root is not None:
        document.root.normalize()
    return document


def _stray_paragraphs(document: Document) -> set[Element]:
    """The empty paragraph that a browser makes of each ``</p>`` that has no start."""
    empty = document.select("p:empty")
    return {each for each in empty if each.position is None and not each.closest("noscript")}


def _is_misnested(document: Document, utf8: bytes, strays: set[Element]) -> bool:
    """Whether the parser had to add, move or drop elements, which libxml2 does in other ways."""
    return (
        any(map(_has_paragraph_cut_short, {stray.parent for stray in strays}))
        or document.select(_ENDED_BY_PARAGRAPH) != []
        or _has_reopened_formatting(document)
        or _has_content_between_rows(document)
        or _has_dropped_tags(document, utf8)
        or any(error.code == _SELF_CLOSED for error in document.errors)
    )


def _has_paragraph_cut_short(parent: Node | None) -> bool:
    """A browser ends a ``<p>`` at any block. libxml2 knows fewer, and none inside a ``<span>``."""
    children = [child for child in parent or () if isinstance(child, Element)]
    for paragraph, following in pairwise(children):
        if paragraph.tag == "p" and paragraph.position is not None:
            ends_in_element = len(paragraph) > 0 and isinstance(paragraph[-1], Element)
            if ends_in_element or following.tag not in _END_A_PARAGRAPH:
                return True
    return False


def _has_reopened_formatting(document: Document) -> bool:
    """As in ``<li><b>a<li>b``, where a browser puts a copy of the ``<b>`` in the next item."""
    positions = [element.position for element in document.iter_elements(_FORMATTING)]
    written = list(filter(None, positions))
    return len(set(written)) < len(written)


def _has_content_between_rows(document: Document) -> bool:
    """A browser moves it in front of the table. A form stays there, but is left empty."""
    for element in _with_tags(document, "table", "form"):
        if element.tag == "form":
            if isinstance(element.parent, Element) and element.parent.tag in _TABLE_PARTS:
                return True
            continue
        before = element.find(axis=turbohtml.Axis.PREVIOUS_SIBLINGS)
        start_before = None if before is None else before.position
        if start_before and element.position and start_before > element.position:
            return True
    return False


def _has_dropped_tags(document: Document, utf8: bytes) -> bool:
    """A browser ignores a cell outside a table, a form inside another, and a late ``<body>``."""
    body = document.find("body")
    if body is None:  # a frameset
        return True
    if body.position is None and _BODY_TAG.search(utf8):
        return True
    forms = len(document.select("form"))
    if forms and _count(_FORM_TAG, document, utf8) > forms:
        return True
    return document.find("table") is None and _count(_CELL_TAG, document, utf8) > 0


def _count(tag: re.Pattern[bytes], document: Document, utf8: bytes) -> int:
    """How often the markup has this tag, outside its scripts."""
    count = len(tag.findall(utf8))
    if count:
        count -= sum(len(tag.findall(each.text.encode())) for each in document.select("script"))
    return count


def copy_of(original: Any) -> Element:
    """An element of lxml's as one of turbohtml's, with all that is in it."""
    root = _empty_copy(original)
    waiting = [(original, root)]
    while waiting:
        source, target = waiting.pop()
        if source.text:
            target.append(Text(source.text))
        for child in source:
            if isinstance(child.tag, str):  # not a comment
                element = _empty_copy(child)
                target.append(element)
                waiting.append((child, element))
            if child.tail:
                target.append(Text(child.tail))
    return root


def _empty_copy(original: Any) -> Element:
    try:
        return Element(original.tag.rpartition("}")[2], dict(original.attrib))
    except ValueError:  # a name that only a parser can make, such as one with a quote in it
        return Element("span")
