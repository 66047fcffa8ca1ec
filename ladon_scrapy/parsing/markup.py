"""A body's encoding and format, and the UTF-8 markup that each HTML parser is given."""

import re
from functools import lru_cache
from typing import Literal

from frostwork.encoding import bom_encoding, decode, detect_encoding, resolve_label

Format = Literal["html", "xhtml", "xml", "json"]

_HTML_TYPES = ("text/html", "application/xhtml+xml", "application/vnd.wap.xhtml+xml")
_JSON_TYPES = ("application/json", "application/x-json", "application/json-amazonui-streaming")
_XML_TYPES = (
    "text/xml",
    "application/xml",
    *(f"application/{n}+xml" for n in ("atom", "rdf", "rss")),
)

_PROLOG = rb"(?>(?:\s++|<\?[^>]*+>|<!--.*?-->)*)"
_STARTS_AS_HTML = re.compile(_PROLOG + rb"<(?:!doctype\s+)?html[\s>\[]", re.I | re.S)
_STARTS_WITH_ROWS = re.compile(rb"\s*+<t(?:[rdh]|head|body|foot)[\s>]", re.I)
_STARTS_AS_XML = re.compile(rb"\s*+<\?xml")

# The case is spelt out because re.I makes this search, which reads every page, a fifth slower.
_DOCUMENT_END = re.compile(rb"</[bBhH](?i:ody|tml)")
_NO_CONTENT = re.compile(rb"(?>(?:\s++|</(?:body|html)\s*+>|<!--[^<>]*-->)*)\Z", re.I)
_ATTRIBUTES = rb"""(?>(?:=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)|[^>=]++)*)"""
_HTML_TAG = re.compile(rb"<html(?=[\s/>])" + _ATTRIBUTES, re.I)
_SELF_CLOSED_RAW = re.compile(rb"<(?:script|iframe|title|textarea|style)\b[^<>]*+(?<=/)>")
_VOID = b"area base br col embed hr img input link meta param source track wbr".split()
_TOKEN = re.compile(
    rb"""<!--(?:-?>|.*?(?:--!?>|\Z))
    | <!\[CDATA\[(?P<cdata>(?:(?!<!\[CDATA\[).)*?)\]\]>
    | <(?P<raw>script|style|textarea|title|xmp|iframe|noembed|noframes|plaintext)(?=[\s/>])%b
      (?<!/)>.*?(?=</(?P=raw)[\s/>]|\Z)
    | (?P<end></(?:body|html)(?=[\s/>])%b>)
    | <(?P<closed>[a-z][^\s/>]*+)%b(?<=/)>
    | </?[a-z]%b
    | <[!?/][^>]*+"""
    % ((_ATTRIBUTES,) * 4),
    re.I | re.S | re.X,
)


def encoding_of(body: bytes, content_type: str, url: str) -> str:
    """The WHATWG name of the encoding in which a browser would read this body."""
    if body[-5:].lower() == b"<meta":
        body += b" "  # frostwork 0.2.2 reads the byte after "<meta", and panics if there is none
    return detect_encoding(body, _charset(content_type), url=url)


@lru_cache(maxsize=256)
def _charset(content_type: str) -> str | None:
    found = re.search(r"""(?:^|;)\s*charset\s*=\s*["']?([\w:.-]+)""", content_type, re.I)
    return resolve_label(found[1]) if found else None


def as_utf8(body: bytes, encoding: str) -> bytes:
    """The body without its byte order mark. Invalid UTF-8 is left for the reader to replace."""
    if bom := bom_encoding(body):
        body = body[bom[1] :]
    return body if encoding == "UTF-8" else decode(body, encoding).encode()


def format_of(utf8: bytes, content_type: str) -> Format:
    """``xhtml`` is an HTML document that was served as XML."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in _HTML_TYPES:
        return "html"
    if media_type in _JSON_TYPES:
        return "json"
    if media_type in _XML_TYPES or _STARTS_AS_XML.match(utf8):
        return "xhtml" if _STARTS_AS_HTML.match(utf8) else "xml"
    return "html"


def is_html(utf8: bytes, content_type: str) -> bool:
    """Whether a body that ``may_be_html`` is a web page."""
    return content_type.lower().startswith(_HTML_TYPES) or bool(_STARTS_AS_HTML.match(utf8))


def may_be_html(content_type: str) -> bool:
    """Whether a web page could have this content type."""
    return not content_type or content_type.lower().startswith(_HTML_TYPES + _XML_TYPES[:2])


def for_browser(html: bytes, *, is_xhtml: bool) -> bytes:
    """The markup for a browser's HTML parser, which would misread XHTML and loose rows."""
    if b"\0" in html:
        html = html.replace(b"\0", b"")  # as parsel does
    if _STARTS_WITH_ROWS.match(html):  # as a script fetches them, to add to a table
        html = b"<table>" + html
    return with_end_tags(html, is_xhtml=True) if is_xhtml else html


def with_end_tags(html: bytes, *, is_xhtml: bool) -> bytes:
    """The markup with XML's short forms written out, since an HTML parser does not know them.

    Outside XHTML that is done only to tags such as ``<script/>``, which would hide what follows.
    """
    if not is_xhtml and not _SELF_CLOSED_RAW.search(html):
        return html

    def replacement(token: re.Match[bytes]) -> bytes:
        if token["closed"] and token["closed"].lower() not in _VOID:
            whole = b"%b></%b>" % (token[0][:-2], token["closed"])
            return whole if is_xhtml or _SELF_CLOSED_RAW.match(token[0]) else token[0]
        if is_xhtml and token["cdata"] is not None:
            return _escaped(token["cdata"])
        return token[0]

    return _TOKEN.sub(replacement, html)


def for_libxml2(html: bytes, *, is_xhtml: bool) -> bytes:
    """The markup without ``</body>`` and ``</html>``, if content follows one of them.

    A browser ignores those tags. libxml2 closes every open element there, and drops what
    follows ``</html>``. It also takes XHTML's CDATA sections for comments.
    """
    if b"\0" in html:
        html = html.replace(b"\0", b"")  # as parsel does
    if (start := _HTML_TAG.search(html)) and start[0].endswith(b"/"):
        html = html[: start.end()] + b" " + html[start.end() :]  # "<html/>" is an early end too
    end = _DOCUMENT_END.search(html)
    ends_early = end is not None and not _NO_CONTENT.match(html, end.start())
    if not ends_early and not (is_xhtml and b"<![CDATA[" in html):
        return html

    def replacement(token: re.Match[bytes]) -> bytes:
        if token["end"]:
            return b"</ladon-ignored>"  # with nothing here, "<" and "b>" would join into a tag
        if is_xhtml and token["cdata"] is not None:
            return _escaped(token["cdata"])
        return token[0]

    return _TOKEN.sub(replacement, html)


def _escaped(text: bytes) -> bytes:
    return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
