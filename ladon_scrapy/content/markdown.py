"""Elements as GitHub-flavoured Markdown.

turbohtml writes the Markdown. It falls back on HTML for blocks that Markdown cannot hold, so a
copy of the elements is first brought into a shape that Markdown can.
"""

import copy
import re
from collections.abc import Iterable
from dataclasses import replace

from turbohtml import Element, Markdown

from ladon_scrapy.content.code import prepare_code
from ladon_scrapy.content.inline import (
    EMPHASIS_MARKS,
    drop_unwritable_marks,
    has_unusual_emphasis,
    prepare_breaks,
    prepare_text,
    write_emphasis,
)
from ladon_scrapy.content.links import Resolve, prepare_links
from ladon_scrapy.content.nesting import outermost
from ladon_scrapy.content.tables import prepare_tables
from ladon_scrapy.content.visibility import remove_unseen

_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"))
_OWN_EMPHASIS = replace(_OPTIONS, converters=dict.fromkeys(EMPHASIS_MARKS, write_emphasis))
# After a line break, text such as "|-|-|" would make a table of the line before it.
_TABLE_RULE_AFTER_BREAK = re.compile(
    r"\n(?:(?<=  \n)|(?<=\\\n))[ >]*+[|:][|: ]*+-[-|: ]*+$", re.MULTILINE
)

_PLAIN_BLOCKS = ("div", "section", "article", "main", "body")
_TAKEN_FOR_INLINE = ("center", "dialog", "fieldset", "form", "hgroup", "legend", "search")
_INDENTED = ":is(ul, ol, menu, blockquote)"
_INDENTED_TOO_FAR = f"{_INDENTED} " * 8 + ":is(ul, ol, menu, blockquote, li)"
_WITH_A_SHAPE = "ul, ol, menu, li, blockquote, table, thead, tbody, tfoot, tr, td, th"
_BLOCK_HTML = re.compile(r"</(?:ul|ol|menu|li|blockquote|table)>")
_PROBE = "data-written-as-html"
_INLINE_HTML = re.compile(r"</(?:strong|em|del|s|code)>")


def to_markdown(elements: Iterable[Element], resolve: Resolve) -> str:
    """These elements as Markdown, one after the other, without what is hidden inside them.

    An element that lies inside another of them is not repeated.
    """
    parts = []
    for element in outermost(elements):
        root = copy.copy(element)
        remove_unseen(root)
        parts.append(write(root, resolve))
    return "\n\n".join(part for part in parts if part)


def write(element: Element, resolve: Resolve) -> str:
    """The Markdown of an element that is the caller's own copy, since this changes it."""
    root = element
    if element.tag not in _PLAIN_BLOCKS:  # a selector never matches the element that it starts at
        root = element.wrap(Element("div"))
    for block in list(root.iter_elements(_TAKEN_FOR_INLINE)):
        block.tag = "div"
    prepare_text(root)
    prepare_links(root, resolve)
    prepare_code(root)
    prepare_tables(root)
    prepare_breaks(root)
    markdown = _render(root)
    for shapes in (_INDENTED_TOO_FAR, _WITH_A_SHAPE):  # the second, if the first was not the cause
        if not _has_html_blocks(markdown, root):
            break
        for block in root.select(shapes):
            block.tag = "div"
        markdown = _render(root)
    return markdown


def _render(root: Element) -> str:
    options = _OPTIONS
    markdown = None if has_unusual_emphasis(root) else root.to_markdown(options)
    if markdown is None or _INLINE_HTML.search(markdown):
        drop_unwritable_marks(root)
        options = _OWN_EMPHASIS
        markdown = root.to_markdown(options)
    if root.select_one("br") and _TABLE_RULE_AFTER_BREAK.search(markdown):
        return root.to_markdown(replace(options, escaping=Markdown.Escaping(mode="all")))
    return markdown


def _has_html_blocks(markdown: str, root: Element) -> bool:
    """Whether turbohtml fell back on HTML, which would carry the page's attributes."""
    if not _BLOCK_HTML.search(markdown):
        return False
    # The page may only be showing such tags as text. An attribute shows in real ones alone.
    for block in root.select(_WITH_A_SHAPE):
        block.attrs[_PROBE] = ""
    return _PROBE in root.to_markdown(_OPTIONS)
