"""The short lines around a page's title, where its author and date are printed."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from turbohtml import Element, Node, Text

from ladon_scrapy.content.declared import one_line

_NO_BYLINE = "script, style, footer:not(article *), .footer, #footer"
_NODES_AFTER = 600
_NODES_BEFORE = 40
_MOST_LINES = 40
_MOST_PARAGRAPHS = 3
_PARAGRAPH = 200  # characters
_LONGEST_LINE = 100


class Surroundings:
    """What stands just after the title, and then what stands just before it."""

    def __init__(self, title: Element | None) -> None:
        self.title = title

    @cached_property
    def lines(self) -> list[str]:
        """The pieces of text that are too short to be prose, and the values of ``time``."""
        if self.title is None:
            return []
        after = _lines(islice(self.title.following, _NODES_AFTER))
        before = _lines(islice(self.title.preceding, _NODES_BEFORE))
        return after + before[::-1]


def _lines(nodes: Iterable[Node]) -> list[str]:
    """They end where the prose is under way, or at code."""
    lines = []
    paragraphs = 0
    for node in nodes:
        if type(node) is Text:
            text = node.data.strip()
            if 0 < len(text) <= _LONGEST_LINE and not node.closest(_NO_BYLINE):
                lines.append(one_line(text))
        elif type(node) is Element:
            tag = node.tag
            if tag == "time":
                lines.append(one_line(node.attr("datetime")))
            elif tag == "p" and len(node.text) > _PARAGRAPH:
                paragraphs += 1
            if tag == "pre" or paragraphs == _MOST_PARAGRAPHS or len(lines) >= _MOST_LINES:
                break
    return lines
