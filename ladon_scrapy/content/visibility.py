"""What a reader of a page does not see as text."""

import re

from turbohtml import Element

_NON_TEXT = (
    "script", "style", "template", "noembed", "noframes", "title", "svg", "canvas", "iframe",
    "object", "video", "audio", "select", "datalist", "textarea", "annotation-xml",
    "rp",
)  # fmt: skip
_MAY_BE_HIDDEN = "[hidden], [style*=none i], [style*=hidden i], noscript, dialog:not([open])"
_LONGEST_STYLE = 2000
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)


def remove_unseen(root: Element) -> None:
    """Removes all that is no text or is hidden."""
    remove_non_text(root)
    for element in hidden_elements(root):
        element.extract()


def remove_non_text(root: Element) -> None:
    """Removes scripts, drawings, embedded objects and the like."""
    for element in list(root.iter_elements(_NON_TEXT)):
        element.extract()


def hidden_elements(root: Element) -> list[Element]:
    """What the markup itself hides. Style sheets are not read."""
    return [element for element in root.select(_MAY_BE_HIDDEN) if is_hidden(element)]


def is_hidden(element: Element) -> bool:
    """Whether the element's own tag or attributes hide it."""
    if element.tag == "noscript" or (element.tag == "dialog" and "open" not in element.attrs):
        return True
    if element.attr("hidden") not in (None, "until-found"):
        return True
    return _HIDING_STYLE.search(element.attr("style") or "", 0, _LONGEST_STYLE) is not None
