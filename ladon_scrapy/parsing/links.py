"""Links made absolute by the WHATWG URL standard, as a browser does it."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote_from_bytes

from ada_url import join_url
from frostwork.encoding import codec_name, decode

from ladon.networking.urls import route_of

_UNICODE = ("UTF-8", "UTF-16LE", "UTF-16BE", "replacement")
_MULTI_BYTE = ("GBK", "gb18030", "Big5", "EUC-JP", "ISO-2022-JP", "Shift_JIS", "EUC-KR")
_QUERY = re.compile(r"([^?#]*\?)([^#]*)(.*)", re.S)
_SAFE_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"
_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))
# A link that the standard leaves as it is, which most are. ada-url costs several times this match.
_PLAIN = re.compile(
    r"(?:(https?://(?:[a-z0-9]++[.-])++[a-z]++/)|/)?"
    r"[\w-][\w.-]*+(?:/[\w-][\w.-]*+)*+/?(?:\?[\w.=&%@-]*+)?#?",
    re.ASCII,
)
# A URL may hold commas, but does not end in one. Its descriptors, such as "2x", run to the next.
_CANDIDATE = re.compile(r"([^\s,]\S*+)(?:(?<=,)|[^,]*+)")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_HEADER_LINK = re.compile(rf'<([^<>]*+)>((?:{_QUOTED}|[^,"<])*+)')
_HEADER_PARAMETER = re.compile(rf";\s*+([\w*-]++)\s*+=\s*+({_QUOTED}|[^;]*+)")
_ANY_FILE = "ladon-any-file"
_LONGEST_CACHED = 400


def resolve(base: str, link: str, encoding: str = "UTF-8") -> str:
    """``link`` as an absolute URL. It is a ``ValueError`` if it makes none."""
    if not link.isascii() and encoding not in _UNICODE:
        link = _with_encoded_query(link, encoding)
    try:
        return join_url(base or link, link)
    except ValueError:
        raise ValueError(f"the link {link[:200]!r} is not a valid URL") from None


def resolve_cached(base: str, link: str, encoding: str) -> str:
    """What ``resolve`` gives, for a ``base`` that is normalized already."""
    if "#" not in link:
        url = _url_on_page(base, _folder(base), link, encoding)
        if url:
            return url
    return resolve(base, link, encoding)


def web_links(base: str, links: Iterable[str], encoding: str) -> list[str]:
    """The http and https URLs among these links, without fragments, each once, in order.

    ``base`` must be normalized already.
    """
    folder = _folder(base)
    urls: dict[str, None] = {}
    # The "#" is kept because a space before it is part of the URL, and one at the end is not.
    for link in {link[: link.find("#") + 1] or link: None for link in links}:
        urls[_url_on_page(base, folder, link, encoding)] = None
    urls.pop("", None)
    return list(urls)


def web_links_with_routes(base: str, links: Iterable[str]) -> list[str]:
    """As ``web_links`` on a page in UTF-8, but with the fragments that are an app's routes."""
    urls: dict[str, None] = {}
    for link in dict.fromkeys(links):
        url = web_url(base, link)
        if url:
            urls[url + route_of(resolve(base, link))] = None
    return list(urls)


def _folder(base: str) -> str:
    if not base.startswith(("http://", "https://")):
        return ""
    return base.partition("#")[0].partition("?")[0].rpartition("/")[0] + "/"


def _url_on_page(base: str, folder: str, link: str, encoding: str) -> str:
    if folder and len(folder) + len(link) < _LONGEST_CACHED:
        if link.startswith(("/", "https://", "http://")):  # the same on every page of the site
            folder = folder[: folder.index("/", len("https://")) + 1]
        url = _url_in_folder(folder, link, encoding)
        if _ANY_FILE not in url:  # as it is in "?page=2", which depends on more than the folder
            return url
    return web_url(base, link, encoding)


def web_url(base: str, link: str, encoding: str = "UTF-8") -> str:
    """The link's URL without its fragment, or "" unless it is a valid http or https one."""
    try:
        url = resolve(base, link, encoding)
    except ValueError:
        return ""
    return url.partition("#")[0] if url.startswith(("http:", "https:")) else ""


@lru_cache(maxsize=16_384)
def _url_in_folder(folder: str, link: str, encoding: str) -> str:
    """The pages of one folder share most of their links."""
    if plain := _PLAIN.fullmatch(link):
        return (link if plain[1] else folder + link.removeprefix("/")).removesuffix("#")
    return web_url(folder + _ANY_FILE, link, encoding)


def srcset_links(srcset: str) -> list[str]:
    """The link of each candidate in a ``srcset`` attribute."""
    return [link.rstrip(",") for link in _CANDIDATE.findall(srcset)]


def header_links(header: str, rel: str) -> Iterator[str]:
    """The targets in a ``Link`` header (RFC 8288) that have this relation to the page itself."""
    for target, rest in _HEADER_LINK.findall(header):
        # The first of a repeated parameter counts.
        pairs = reversed(_HEADER_PARAMETER.findall(rest))
        parameters = {name.lower(): value.strip("\"' ") for name, value in pairs}
        if "anchor" not in parameters and has_relation(parameters.get("rel", ""), rel):
            # Headers are read as Latin-1, so this gives the server its own bytes back.
            yield re.sub("[\x80-\xff]", lambda byte: f"%{ord(byte[0]):02X}", target)


def has_relation(relations: str, rel: str) -> bool:
    """Whether the value of a ``rel`` holds this one."""
    return rel.lower() in relations.lower().split()


def encode(text: str, encoding: str, errors: str = "xmlcharrefreplace") -> bytes:
    """Text as a page in this encoding sends it, in a query or a form."""
    if encoding in _UNICODE:
        return text.encode("utf-8", errors)
    if encoding in _MULTI_BYTE:
        return text.encode(codec_name(encoding) or encoding, errors)
    return codecs.charmap_encode(text, errors, _byte_table(encoding))[0]


@lru_cache
def _byte_table(encoding: str) -> Any:
    """Python's own single-byte codecs lack a few characters that browsers have."""
    return codecs.charmap_build(decode(bytes(range(256)), encoding).replace("\ufffd", "\ufffe"))


def _with_encoded_query(link: str, encoding: str) -> str:
    """ada-url knows only UTF-8, which is right for every part of a URL but the query."""
    parts = _QUERY.match(re.sub("[\t\r\n]", "", link).strip(_CONTROLS_AND_SPACE))
    if parts is None:
        return link
    query = quote_from_bytes(encode(parts[2], encoding, "ladon-url"), _SAFE_IN_QUERY)
    return parts[1] + query + parts[3]


def _escaped_reference(error: UnicodeError) -> tuple[str, int]:
    """A character that the encoding lacks goes into a query as ``&#N;``, percent-encoded."""
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(f"%26%23{ord(character)}%3B" for character in missing), error.end


codecs.register_error("ladon-url", _escaped_reference)
