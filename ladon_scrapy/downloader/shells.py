"""Whether a response is a page, and whether that page is an empty shell that scripts will fill."""

import re
from typing import Any

lazy import turbohtml

from ladon.networking.types import Result

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_STARTS_AS_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|!--|[a-z])", re.I)
_MOST_TEXT = 200
"""In bytes. A shell may have a heading, a menu or a footer around its empty middle."""
_UNSEEN = ("script", "style", "noscript", "template", "title", "svg")
# Markup up to the next text, and that text. It spares nearly every page a parse.
_NEXT_TEXT = re.compile(
    rb"(?:\s++|<!--.*?(?:-->|\Z)|%s|<[^>]*+>?)*+([^<]{0,1000})"
    % b"|".join(
        rb"<%b\b(?:[^<]++|<(?!/%b))*+" % (name.encode(), name.encode()) for name in _UNSEEN
    ),
    re.I | re.S,
)
_SCRIPT = "script:not([type*=json i], [type*=template i])"
_MOUNT_POINT = (
    "#root, #app, #__next, #__nuxt, #___gatsby, #q-app, #react-root, #svelte, app-root, ng-view, "
    "ui-view, [ng-view], [data-ng-view], [ui-view], [data-ui-view]"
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
    """Whether a page has a script, and shows nothing or little but a framework's empty element."""
    if _has_much_text(html) or b"<script" not in html.lower():
        return False
    tree = turbohtml.parse(html, positions=False, scripting=True)
    body = tree.select_one("body")
    if body is None or tree.select_one(_SCRIPT) is None:
        return False
    for unseen in body.select(", ".join(_UNSEEN)):
        unseen.extract()
    if any(_shows_nothing(mount.text) for mount in body.select(_MOUNT_POINT)):
        return True
    return _shows_nothing(body.text) and tree.select_one(_CONTENT) is None


def _has_much_text(html: bytes) -> bool:
    size = 0
    for match in _NEXT_TEXT.finditer(html):
        size += len(b" ".join(match[1].split()))
        if size > _MOST_TEXT:
            return True
    return False


def _shows_nothing(text: str) -> bool:
    words = text.split()
    return not words or (len(words) <= 20 and _PLACEHOLDER.search(" ".join(words)) is not None)
