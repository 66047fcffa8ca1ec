"""How much text each element holds, and of what kind."""

from dataclasses import dataclass

from turbohtml import Element, Node, Text

from ladon_scrapy.content.inline import INLINE_TAGS

_SENTENCE = 80  # characters
_WEIGHT_OF_SHORT_LINES = 0.3


@dataclass(slots=True)
class Amount:
    """Counts of characters."""

    text: int = 0
    in_links: int = 0
    prose: float = 0
    """Paragraphs count in full, shorter lines for less, and links alone for nothing."""
    line: int = 0
    """The text that lies in no block inside the element."""
    line_in_links: int = 0


def measure(root: Element) -> dict[Node | None, Amount]:
    """The amounts in this element and in each inside it."""
    elements = root.select("*")
    amounts: dict[Node | None, Amount] = {element: Amount() for element in elements}
    amounts[root] = Amount()
    amounts[root.parent] = Amount()
    for node in root.descendants:
        if type(node) is Text:
            length = len(node.data.strip())
            if length:
                amount = amounts[node.parent]
                amount.text += length
                amount.line += length

    for element in reversed([root, *elements]):  # children come before their parent
        amount = amounts[element]
        if not amount.text:
            continue
        parent = amounts[element.parent]
        tag = element.tag
        if tag == "a" and element.attr("href") is not None:
            amount.in_links = amount.text
            amount.line_in_links = amount.line
            amount.prose = 0
        if tag in INLINE_TAGS:
            parent.line += amount.line
            parent.line_in_links += amount.line_in_links
        else:
            unlinked = amount.line - amount.line_in_links
            is_paragraph = unlinked >= _SENTENCE
            amount.prose += amount.line if is_paragraph else unlinked * _WEIGHT_OF_SHORT_LINES
        parent.text += amount.text
        parent.in_links += amount.in_links
        parent.prose += amount.prose
    return amounts
