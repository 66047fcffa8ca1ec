"""Running text, brought into a shape that Markdown can hold without HTML."""

import re

from turbohtml import Element, Node, NodeFilter, NodeIterator, Text

INLINE_TAGS = frozenset((
    "a", "abbr", "b", "bdi", "big", "br", "cite", "code", "del", "dfn", "em", "font", "i", "img",
    "ins", "kbd", "label", "mark", "q", "s", "samp", "small", "span", "strike", "strong", "sub",
    "sup", "time", "tt", "u", "var", "wbr",
))  # fmt: skip
_WITHIN_A_LINE = INLINE_TAGS - {"br", "img"}
_UNUSUAL_SPACES = "\xa0\u2002\u2003\u2009\u200a\u202f\u3000"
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
_MAX_LOOKAROUND = 8


def prepare_text(root: Element) -> None:
    """Makes each kind of space a plain one, and keeps 10² from reading as 102."""
    text = root.text
    for space in _UNUSUAL_SPACES:
        if space in text:
            _replace_with_space(root, space)
    for raised in root.select("sup:not(:has(*))"):
        if _EXPONENT.fullmatch(raised.text):
            raised.insert(0, Text("^"))


def _replace_with_space(root: Element, space: str) -> None:
    for node in NodeIterator(root, NodeFilter.SHOW_TEXT):
        if space in node.text and isinstance(node, Text):
            node.data = node.data.replace(space, " ")


def drop_unwritable_marks(root: Element) -> None:
    """Drops emphasis that Markdown's marks cannot express, and joins pieces of code that touch."""
    for inner in root.select(f"{_EMPHASIS} {_EMPHASIS}, {_CODE} {_CODE}"):
        inner.tag = "span"
    for element in root.select(_EMPHASIS):
        if not _can_be_marked(element):
            element.tag = "span"
    root.strip_tags("span")
    first = None
    for code in root.select(_CODE):
        if first is not None and code.previous_sibling == first:
            first.append(code)
            code.unwrap()
        else:
            first = code


def write_emphasis(element: Element, markdown: str) -> str:
    """turbohtml would write HTML for any emphasis around a curly quote or a dash."""
    mark = EMPHASIS_MARKS[element.tag]
    text = element.text
    before = " " if text[0].isspace() else ""
    after = " " if text[-1].isspace() else ""
    return f"{before}{mark}{markdown.strip()}{mark}{after}"


def _can_be_marked(element: Element) -> bool:
    """A mark needs a space on its outer side, or else a letter on its inner side."""
    text = element.text
    inside = {inner.tag for inner in element.iter_elements()}
    if not text.strip() or not inside <= _WITHIN_A_LINE:
        return False
    is_plain = inside <= {"span"}
    before = _character_beside(element, before=True)
    after = _character_beside(element, before=False)
    opens = before.isspace() or (before != "" and is_plain and text[0].isalnum())
    closes = after.isspace() or (after != "" and is_plain and text[-1].isalnum())
    return opens and closes


def _character_beside(node: Node, *, before: bool) -> str:
    """A space at the edge of a block, and "" if other markup comes first."""
    for _ in range(_MAX_LOOKAROUND):
        beside = node.previous_sibling if before else node.next_sibling
        if isinstance(beside, Text):
            return beside.data[-1:] if before else beside.data[:1]
        if beside is not None:
            return " " if isinstance(beside, Element) and beside.tag == "br" else ""
        if not isinstance(node.parent, Element) or node.parent.tag not in INLINE_TAGS:
            return " "
        node = node.parent
    return ""
