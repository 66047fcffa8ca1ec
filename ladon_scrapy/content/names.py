"""What the words in an element's class and id say about it."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import compress
from string import ascii_lowercase

from turbohtml import Element


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OVERLAYS = _words("consent cookie cookies gdpr modal onetrust popup")
FURNITURE = _words(
    """
    actions ad ads advert advertisement author bio breadcrumb breadcrumbs btn buttons byline
    controls cta date disclaimer facets feedback filters footer login menu meta nav navbar
    navfooter navheader navigation newsletter pagination paywall popover popular print promo
    recommendations recommended related rollover share sharing sidebar signature signup
    similar skip social sort subscribe tags toolbar tooltip trending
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
_NOT_ON_DESKTOP = _words(
    """
    md:hidden lg:hidden d-md-none d-lg-none visible-xs mobile-only hide-desktop
    sr-only visually-hidden visuallyhidden screen-reader-text
    """
)
_HIDDEN_AT_FIRST = _words("hidden hide d-none is-hidden")
_SHOWN_WHEN_WIDE = re.compile(r":|d-(?:sm|md|lg|xl)-")
_LONGEST_NAME = 400
_LETTERS_ONLY = bytes(byte if chr(byte) in ascii_lowercase else ord(" ") for byte in range(256))
_CLUES = frozenset(
    max(_WORD.findall(name), key=len).encode()
    for name in _TELLING | _NOT_ON_DESKTOP | _HIDDEN_AT_FIRST
)


def by_word(root: Element) -> defaultdict[str, list[Element]]:
    """The elements that each word of this module's lists names."""
    with_class = root.select("[class]:not(code > *)")
    # A section's or a heading's id is made from its title, which may be about cookies.
    with_id = root.select("div[id]:not(.section), ul[id]")
    names = [(element.attr("class") or "")[:_LONGEST_NAME] for element in with_class]
    names += [(element.attr("id") or "")[:_LONGEST_NAME] for element in with_id]
    words_of_each = list(map(_words_in, names))
    found: defaultdict[str, list[Element]] = defaultdict(list)
    named = compress(with_class + with_id, words_of_each)
    for element, words in zip(named, filter(None, words_of_each), strict=True):
        for word in words:
            found[word].append(element)
    return found


def is_panel(element: Element) -> bool:
    """Whether the element is named as a tab or a part of an accordion."""
    name = f"{element.attr('class', '')} {element.attr('id', '')}"
    return not PANELS.isdisjoint(_words_in(name[:_LONGEST_NAME]))


@lru_cache(maxsize=8192)
def _words_in(name: str) -> frozenset[str]:
    spaced = name if name.islower() else " ".join(_WORD.findall(name)).lower()
    if _CLUES.isdisjoint(spaced.encode("ascii", "replace").translate(_LETTERS_ONLY).split()):
        return frozenset()  # as for most names, in a fraction of the time
    classes = name.split()
    plain = [
        each
        for each in classes
        if not each.startswith(_ABOUT_SOMETHING_ELSE) and ":" not in each and "[" not in each
    ]
    words = _TELLING.intersection(map(str.lower, _WORD.findall(" ".join(plain))))
    stays_hidden = not _HIDDEN_AT_FIRST.isdisjoint(classes) and not _SHOWN_WHEN_WIDE.search(name)
    if stays_hidden or not _NOT_ON_DESKTOP.isdisjoint(classes):
        return words | {HIDDEN}
    return words
