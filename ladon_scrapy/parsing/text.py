"""An element's text as a reader sees it."""

import copy
from collections.abc import Iterable
from typing import Any

from turbohtml import Element, XPath

from ladon_scrapy.parsing.limits import Allowance
lazy from ladon_scrapy.content.visibility import remove_invisible

_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, center, dd, details, dialog, div, "
    "dl, dt, fieldset, figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hgroup, "
    "hr, legend, li, main, menu, nav, ol, option, p, pre, search, section, summary, table, td, "
    "textarea, th, tr, ul"
)
_LINKS_WITHIN_PAGE = 'a[href^="#"]'
# Manuals end each heading with one of these, as a link to itself that shows only under the mouse.
_PERMALINK_SIGNS = ("¶", "#", "§", "🔗")
_INLINE = f":not({_BLOCKS})"
_comments: Any = XPath(".//comment()")
# Most matches hold none of these, and turbohtml tries a short selector much faster.
_MAY_NEED_WORK = ':not(span, a, code, b, strong, em, i, img), [hidden], [style], [href^="#"]'


def whole_texts(elements: Iterable[Element], allowance: Allowance) -> list[str]:
    """The whole text of each of these elements, which may be inside each other."""
    texts = []
    for element in elements:
        if element.select_one(_MAY_NEED_WORK) is None:
            text = element.text
            allowance.spend(len(text))
            texts.append(" ".join(text.split()))
        else:
            allowance.spend(len(element.html))
            texts.append(whole_text(element))
    return texts


def whole_text(element: Element) -> str:
    """The text in one line, with a space between blocks, and without what is hidden inside it."""
    if element.select_one(_MAY_NEED_WORK) is None:
        return " ".join(element.text.split())
    element = copy.copy(element)
    remove_invisible(element)
    for link in element.select(_LINKS_WITHIN_PAGE):
        if link.text.strip() in _PERMALINK_SIGNS:
            link.clear()
    # Once only blocks are left, each run of text is a block's own.
    for comment in _comments(element):
        comment.extract()
    element.strip_tags(_INLINE).normalize()
    return " ".join(" ".join(element.strings).split())
