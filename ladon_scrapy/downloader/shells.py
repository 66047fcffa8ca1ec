"""Whether a response is a page, and whether that page is an empty shell that scripts will fill.

Every page of a crawl is judged, so scans of its bytes spare nearly all of them a parse.
"""

import re
from typing import Any

lazy import turbohtml

from ladon.networking.types import Result

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_STARTS_AS_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|!--|[a-z])", re.I)
_MOST_TEXT = 200
"""In bytes, outside the menus and footers. A shell may have a heading above its empty middle."""
_MOST_UNMARKED_TEXT = 2000
"""The same, with the menus and footers that only their class names tell from content."""
_MOST_UNMARKED_PARAGRAPHS = 10
_LONGEST_MENU = 128 * 1024
"""In bytes of markup, before the empty middle of such a page."""
_UNSEEN = ("script", "style", "noscript", "template", "title", "svg")
_FRAME_TAGS = ("header", "nav", "footer", "aside", "dialog")
_MOUNT_IDS = ("root", "app", "__next", "__nuxt", "___gatsby", "q-app", "react-root", "svelte")

_SKIPPED_TAGS = "|".join(_UNSEEN + _FRAME_TAGS).encode()
# Markup up to the next text, or up to the next element whose text does not count.
_NEXT = re.compile(
    rb"(?:\s++|</[^>]*+>?|<!--.*?(?:-->|\Z)|<(?!(?=\w\w\w)(?:%b)[\s>])[^>]*+>?)*+"
    rb"(?:<(\w++)|([^<]{0,1000}))" % _SKIPPED_TAGS,
    re.I | re.S,
)
_END_TAGS = {name: re.compile(b"</(?i:%b)" % name) for name in _SKIPPED_TAGS.split(b"|")}
# The rest of a start tag, and then an end tag before any link, anchor or text but a placeholder.
_THEN_NOTHING = (
    rb"(?=[\s>=])[^<>]{0,500}+>(?:\s++|<(?!/|a\s|span id)[^<>]*+>){0,30}+"
    rb"(?:[^<]{0,200}?(?:oading|cript|\.\.\.|\xe2\x80\xa6)[^<]{0,200}+)?</"
)
# Each starts with a literal, since a regular expression then skips ahead many times faster.
_EMPTY_ELEMENTS = [
    re.compile(start + _THEN_NOTHING)
    for start in (
        rb"""=(["']?)(?:main|%b)\1""" % "|".join(_MOUNT_IDS).encode(),
        rb"<main",
        rb"-(?:root|view)",
    )
]

_SCRIPT = "script:not([type*=json i], [type*=template i])"
_MOUNT_POINT = ", ".join(f"#{name}" for name in _MOUNT_IDS) + (
    ", app-root, router-view, ng-view, ui-view, [ng-view], [data-ng-view], [ui-view], "
    "[data-ui-view]"
)
_MAIN = "main, [role=main]"
_FRAME = ", ".join(_FRAME_TAGS) + (
    ", [hidden], [role=banner], [role=navigation], [role=contentinfo], [role=dialog]"
)
_NAMED_AS_FRAME = ", ".join(
    f"[{attribute}*={word} i]"
    for attribute in ("id", "class")
    for word in ("header", "nav", "menu", "footer", "sidebar", "cookie", "consent")
)
_CONTENT = (
    "a[href], img, iframe, frame, video, audio, object, embed, input, meta[http-equiv=refresh i]"
)
_PLACEHOLDER = re.compile(r"\bloading\b|\bjavascript\b|(?:\.\.\.|…)\Z", re.I)


def is_html(result: Result[Any]) -> bool:
    """Whether a response is a page to show, by its type or else by how it starts."""
    if result.error is not None or not result.value:
        return False
    content_type = result.meta["headers"].get("Content-Type", "").strip().lower()
    if content_type:
        return bool(content_type.startswith(_HTML_TYPES))
    return _STARTS_AS_HTML.match(result.value) is not None


def is_script_shell(html: bytes) -> bool:
    """Whether a page has a script, and an empty middle with little but menus and footers around."""
    if not _may_be_shell(html) or b"<script" not in html.lower():
        return False
    tree = turbohtml.parse(html, positions=False, scripting=True)
    body = tree.select_one("body")
    if body is None or tree.select_one(_SCRIPT) is None:
        return False
    body.remove(", ".join(_UNSEEN))
    if _is_empty(body) and tree.select_one(_CONTENT) is None:
        return True
    is_nearly_blank = _size(body.text) <= _MOST_TEXT
    if is_nearly_blank and any(_shows_nothing(each.text) for each in body.select(_MOUNT_POINT)):
        return True
    _remove_frame(body)
    return _has_empty_middle(body) and tree.select_one("meta[http-equiv=refresh i]") is None


def _may_be_shell(html: bytes) -> bool:
    if not _has_more_text(html, _MOST_TEXT):
        return True
    if _has_many_paragraphs(html):
        return False
    start = max(html.find(b"<body"), 0)
    if not any(each.search(html, start, start + _LONGEST_MENU) for each in _EMPTY_ELEMENTS):
        return False
    return not _has_more_text(html, _MOST_UNMARKED_TEXT)


def _has_many_paragraphs(html: bytes) -> bool:
    position = 0
    for _ in range(_MOST_UNMARKED_PARAGRAPHS + 1):
        position = html.find(b"</p>", position) + 1
        if not position:
            return False
    return True


def _has_more_text(html: bytes, most: int) -> bool:
    """Outside the elements whose tags mark them as menus, footers and the like."""
    size = position = 0
    while size <= most and position < len(html):
        found = _NEXT.match(html, position)
        assert found is not None
        position = found.end()
        if found[1] is None:
            size += len(b" ".join(found[2].split()))
        else:
            end_tag = _END_TAGS[found[1].lower()].search(html, position)
            position = len(html) if end_tag is None else end_tag.start()
    return size > most


def _remove_frame(body: turbohtml.Element) -> None:
    """Removes the menus and footers around the middle. An article's own header is content."""
    middles = f"{_MAIN}, article"
    for element in body.select(f"{_FRAME}, {_NAMED_AS_FRAME}"):
        is_around_middle = element.select_one(f"{_MAIN}, {_MOUNT_POINT}") is not None
        if not is_around_middle and element.closest(middles) is None:
            element.extract()


def _has_empty_middle(body: turbohtml.Element) -> bool:
    """``body`` has lost its menus and footers."""
    if _is_empty(body) and any(map(_may_be_filled, body.select("*"))):
        return True
    mains = body.select(_MAIN)
    mounts = (mount for part in mains or [body] for mount in part.select(_MOUNT_POINT))
    is_main_empty = bool(mains) and all(map(_is_empty, mains))
    if not is_main_empty and not any(_shows_nothing(mount.text) for mount in mounts):
        return False
    for link in body.select("a"):  # of a menu that nothing marks as one
        if link.closest(f"{_MAIN}, article") is None:
            link.extract()
    return _size(body.text) <= _MOST_TEXT


def _may_be_filled(element: turbohtml.Element) -> bool:
    """Whether a script could find it by its id, or defines its tag."""
    return "-" in element.tag or (element.tag in ("div", "section") and bool(element.attr("id")))


def _is_empty(element: turbohtml.Element) -> bool:
    return _shows_nothing(element.text) and element.select_one(_CONTENT) is None


def _size(text: str) -> int:
    return len(" ".join(text.split()).encode(errors="replace"))


def _shows_nothing(text: str) -> bool:
    words = text.split()
    return not words or (len(words) <= 20 and _PLACEHOLDER.search(" ".join(words)) is not None)
