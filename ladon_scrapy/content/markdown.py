"""Elements as GitHub-flavoured Markdown."""

import copy
from collections.abc import Callable, Iterable

from turbohtml import Element, Markdown

Resolve = Callable[[str], str]
UNSEEN = "script, style, template, noscript, svg, iframe, select, textarea, [hidden]"
_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"))


def to_markdown(elements: Iterable[Element], resolve: Resolve) -> str:
    """These elements as Markdown, one after the other."""
    parts = [write(copy.copy(element).remove(UNSEEN), resolve) for element in elements]
    return "\n\n".join(filter(None, parts))


def write(root: Element, resolve: Resolve) -> str:
    """The Markdown of a copy, which this changes."""

    def absolute(link: str) -> str:
        try:
            return resolve(link)
        except ValueError:
            return ""

    root.rewrite_links(absolute)
    return root.to_markdown(_OPTIONS)
