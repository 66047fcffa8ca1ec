"""What the words in an element's class and id say about it."""

import re
from functools import lru_cache

from turbohtml import Element


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OVERLAYS = _words("consent cookie cookies gdpr modal onetrust popup")
FURNITURE = _words(
    """
    actions ad ads advert advertisement author bio breadcrumb breadcrumbs btn buttons byline
    controls cta date disclaimer facets feedback filters footer login menu meta nav navbar
    navfooter navheader navigation newsletter pagination paywall popover popular print promo
    recommendations recommended related rollover share sharing sidebar signature signup skip social
    sort subscribe tags toolbar tooltip trending
    catlinks editsection jump noprint printfooter redirectedfrom
    """
)
CAPTIONS = _words("caption credit")
GALLERIES = _words("gallery")
COMMENTS = _words("comment comments disqus")
REVIEWS = _words("review reviews")
PANELS = _words("accordion answer collapse collapsible faq panel tab tabs toggle")
HIDDEN = "hidden"

_TELLING = OVERLAYS | FURNITURE | CAPTIONS | GALLERIES | COMMENTS | REVIEWS | PANELS
_WORD = re.compile(r"[A-Z]?[a-z]+")
# "tag-cookies" is a post's subject, and "has-sidebar" tells what lies beside the element.
_ABOUT_SOMETHING_ELSE = ("category-", "tag-", "has-", "is-", "no-", "with-")
# The common style sheets' classes for what a desktop browser does not show.
_NOT_ON_DESKTOP = re.compile(
    r"(?:^| )(?:(?:md|lg):hidden|d-(?:md|lg)-none|visible-xs|mobile-only|hide-desktop)(?: |$)"
    r"|(?<!not-)sr-only|visually-?hidden|screen-reader"
)
_HIDDEN_AT_FIRST = _words("hidden hide d-none is-hidden")
_SHOWN_WHEN_WIDE = re.compile(r":|d-(?:sm|md|lg|xl)-")
_LONGEST_NAME = 400


def telling_words(element: Element) -> frozenset[str]:
    """The words of this module's lists that name the element."""
    classes = element.attr("class") or ""
    words = _words_in(classes[:_LONGEST_NAME])
    identifier = element.attr("id")
    # A section's or a heading's id is made from its title, which may be about cookies.
    if identifier and element.tag in ("div", "ul") and classes != "section":
        return words | _words_in(identifier[:_LONGEST_NAME])
    return words


@lru_cache(maxsize=8192)
def _words_in(name: str) -> frozenset[str]:
    classes = name.split()
    plain = [
        each
        for each in classes
        if not each.startswith(_ABOUT_SOMETHING_ELSE) and ":" not in each and "[" not in each
    ]
    words = _TELLING.intersection(map(str.lower, _WORD.findall(" ".join(plain))))
    is_hidden = not _HIDDEN_AT_FIRST.isdisjoint(classes) and not _SHOWN_WHEN_WIDE.search(name)
    if is_hidden or _NOT_ON_DESKTOP.search(name):
        return words | {HIDDEN}
    return words
