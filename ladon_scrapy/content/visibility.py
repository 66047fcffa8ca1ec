"""What a reader of a page does not see as text."""

import re

from turbohtml import Element

_NEVER_SHOWN = (
    "script", "style", "template", "noembed", "noframes", "head", "title", "desc", "iframe",
    "datalist", "annotation-xml", "rp",
)  # fmt: skip
# A field may want the text in these, but it is no part of a page's prose.
_NON_TEXT = (*_NEVER_SHOWN, "svg", "canvas", "object", "video", "audio", "select", "textarea")
_MAY_BE_HIDDEN = "[hidden], [style*=none i], [style*=hidden i], noscript, dialog:not([open])"
_LONGEST_STYLE = 2000
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)


def remove_unseen(root: Element) -> None:
    """Removes all that is no text or is hidden."""
    remove_non_text(root)
    for element in hidden_elements(root):
        element.extract()


def remove_invisible(root: Element) -> None:
    """Removes what a browser does not show. The text of drawings and form controls stays."""
    for element in [*root.iter_elements(_NEVER_SHOWN), *hidden_elements(root)]:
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
