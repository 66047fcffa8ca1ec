"""Running text, brought into a shape that Markdown can hold without HTML."""

import re

from turbohtml import Element, Node, NodeFilter, NodeIterator, Text

_UNUSUAL_SPACES = (
    "\x0b\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_EXPONENT = re.compile(r"[-+−]?\d+|[a-z]")
EMPHASIS_MARKS = {
    "b": "**",
    "strong": "**",
    "i": "*",
    "em": "*",
    "s": "~~",
    "del": "~~",
    "strike": "~~",
}
_EMPHASIS = f":is({', '.join(EMPHASIS_MARKS)})"
_CODE = ":is(code, kbd, samp)"
_MARKED = frozenset((*EMPHASIS_MARKS, "code", "kbd", "samp"))
# The commonest come first, since a selector tries them in turn.
_WRITTEN = (
    "p, div, a[href], code, li, td, br, strong, em, img, ul, h2, h3, tr, b, i, dd, dt, dl, pre, "
    "address, article, aside, blockquote, del, details, figcaption, figure, footer, h1, h4, h5, "
    "h6, header, hr, input, kbd, main, menu, nav, ol, q, s, samp, section, strike, summary, "
    "table, tbody, tfoot, th, thead"
)
# These leave no trace in Markdown. Without them, what stands side by side is siblings.
_UNWRITTEN = f"span, :not({_WRITTEN}), a[href] a"


def prepare_text(root: Element) -> None:
    """Makes each kind of space a plain one, and keeps 10² from reading as 102."""
    text = root.text
    spaces = [space for space in _UNUSUAL_SPACES if space in text]
    if spaces:
        _make_spaces_plain(root, spaces)
    for raised in root.select("sup:not(:has(*))"):
        if _EXPONENT.fullmatch(raised.text):
            raised.insert(0, Text("^"))


def prepare_breaks(root: Element) -> None:
    """A break on an empty line ends a paragraph, as on pages that have no ``p``."""
    if root.select_one("br") is None:
        return
    for line_break in root.select(f"a[href] br, {_CODE} br"):
        line_break.replace_with(Text(" "))
    root.strip_tags(f"{_UNWRITTEN}, {_EMPHASIS}:has(br)")
    on_empty_lines = [each for each in root.select("br") if _starts_line(each)]
    for line_break in on_empty_lines:
        line_break.tag = "p"


def _starts_line(line_break: Element) -> bool:
    for before in line_break.previous_siblings:
        if isinstance(before, Element) and before.tag not in _MARKED:
            return before.tag not in ("a", "img", "q")
        if isinstance(before, Element | Text) and before.text.strip():
            return False
    return True


def _make_spaces_plain(root: Element, spaces: list[str]) -> None:
    for node in NodeIterator(root, NodeFilter.SHOW_TEXT):
        text = node.text
        for space in spaces:
            if space in text and isinstance(node, Text):
                node.data = node.data.replace(space, " ")


def has_unusual_emphasis(root: Element) -> bool:
    """Whether there is emphasis beyond ASCII, whose punctuation turbohtml misjudges."""
    return not all(each.text.isascii() for each in root.iter_elements(EMPHASIS_MARKS.keys()))


def drop_unwritable_marks(root: Element) -> None:
    """Drops emphasis that Markdown's marks cannot express, and joins pieces of code that touch."""
    root.strip_tags(f"{_UNWRITTEN}, {_EMPHASIS} {_EMPHASIS}, {_CODE} :is({_CODE}, {_EMPHASIS})")
    root.normalize()
    for element in root.select(_EMPHASIS):
        if not _can_be_marked(element):
            element.unwrap()
    first = None
    for code in root.select(_CODE):
        before = code.previous_sibling
        if first is not None and before == first:
            first.append(code)
            code.unwrap()
        elif not code.text.strip() or "`" in _characters_beside(code):
            code.unwrap()
        else:
            first = code


def write_emphasis(element: Element, markdown: str) -> str:
    """The Markdown of emphasis that ``drop_unwritable_marks`` has left."""
    mark = EMPHASIS_MARKS[element.tag]
    text = element.text
    before = " " if text[0].isspace() else ""
    after = " " if text[-1].isspace() else ""
    return f"{before}{mark}{markdown.strip()}{mark}{after}"


def _can_be_marked(element: Element) -> bool:
    """A mark needs a space on its outer side, or else a letter on its inner side."""
    text = element.text
    inside = {inner.tag for inner in element.iter_elements()}
    if not text.strip() or not inside <= {"a", "code", "kbd", "samp"}:
        return False
    if "|" in text and element.closest("table"):  # it would be escaped twice
        return False
    before, after = _characters_beside(element)
    opens = before.isspace() or (before != "" and not inside and text[0].isalnum())
    closes = after.isspace() or (after != "" and not inside and text[-1].isalnum())
    return opens and closes


def _characters_beside(element: Element) -> tuple[str, str]:
    """The one before and the one after: a space at a line's edge, and "" for other markup."""
    before = _text_beside(element.previous_sibling)
    after = _text_beside(element.next_sibling)
    return before[-1:], after[:1]


def _text_beside(node: Node | None) -> str:
    if isinstance(node, Text):
        return node.data
    if node is None:
        return " "
    return " " if isinstance(node, Element) and node.tag in ("br", "p") else ""
