"""The short lines around a page's title, where its author and date are printed."""

from functools import cached_property
from itertools import islice

from turbohtml import Element, Node, Text

from ladon_scrapy.content.declared import one_line

_NODES_AFTER = 600
_NODES_BEFORE = 40
_PARAGRAPHS_AFTER = 3
_PARAGRAPH = 200  # characters
_LONGEST_LINE = 100


class Surroundings:
    """What stands just after the title, and then what stands just before it."""

    def __init__(self, title: Element | None) -> None:
        self.title = title

    @cached_property
    def nodes(self) -> list[Node]:
        if self.title is None:
            return []
        after = []
        paragraphs = 0
        for node in islice(self.title.following, _NODES_AFTER):
            if isinstance(node, Element) and node.tag == "p" and len(node.text) > _PARAGRAPH:
                paragraphs += 1
                if paragraphs == _PARAGRAPHS_AFTER:
                    break
            after.append(node)
        return after + list(islice(self.title.preceding, _NODES_BEFORE))

    @cached_property
    def times(self) -> list[str]:
        """The values of the ``time`` elements."""
        times = [node for node in self.nodes if isinstance(node, Element) and node.tag == "time"]
        return [one_line(time.attr("datetime") or time.text) for time in times]

    @cached_property
    def lines(self) -> list[str]:
        """The pieces of text that are too short to be prose."""
        texts = (
            one_line(node.data) for node in self.nodes if isinstance(node, Text) and _is_seen(node)
        )
        return [text for text in texts if 0 < len(text) <= _LONGEST_LINE]


def _is_seen(text: Text) -> bool:
    return isinstance(text.parent, Element) and text.parent.tag not in ("script", "style")
