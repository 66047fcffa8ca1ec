"""One robots.txt file, read by ``ROBOTSTXT_PARSER`` with two of its mistakes prevented.

Scrapy's parsers drop bytes that are not UTF-8, which can shorten a rule to ``Disallow: /``. They
also apply the group ``La`` to the agent ``Ladon``, where RFC 9309 wants the whole product token.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

from scrapy.robotstxt import RobotParser

_PARSED_BYTES = 512 * 1024  # section 2.5
_RULE = re.compile(rb"\s*(?:allow|di\w+)[\s:]", re.IGNORECASE)  # the parsers accept misspellings
_AGENT = re.compile(rb"\s*user[- ]?agent[\s:]+([^#]*)", re.IGNORECASE)
_CONTACT = re.compile(r"(?:https?://|\+|www\.)[^\s;)]+|(?<![^\s;(])[^\s;(@]*@[^\s;)]+")
_COMMENT = re.compile(r"\(([^()]*)\)")
_DECLARED = re.compile(r"\bcompatible\s*[;,]([^;]*)")
_BROWSER = re.compile(
    r"(?<!\S)(?:mozilla|applewebkit|gecko|chrome|firefox|version|mobile|safari)(?:/\S*)?(?!\S)"
)
_NOT_ASCII = re.compile(rb"(?:[\x80-\xff]|%[89a-fA-F][0-9a-fA-F])+")
_TO_PRIVATE_USE = {0xDC00 + byte: 0xF700 + byte for byte in range(0x80, 0x100)}
# A rule read in the wrong one of these is a meaningless path, which matches nothing.
_LEGACY_CHARSETS = ("cp1252", "cp1251", "cp1250", "gb18030", "cp932", "cp949")


class RobotsRules:
    def __init__(
        self, body: bytes, charset: str | None, parse: Callable[[bytes], RobotParser]
    ) -> None:
        lines = _lines(body)
        names = (match[1] for line in lines if (match := _AGENT.match(line)))
        groups = {name.decode(errors="ignore").replace("*", "").strip().lower() for name in names}
        self._groups = sorted(filter(None, groups), key=len, reverse=True)
        self._group_of = lru_cache(maxsize=64)(self._find_group)
        self.parser = parse(b"\n".join(form for line in lines for form in _forms(line, charset)))

    def allowed(self, url: str, agent: str | bytes) -> bool:
        if "%" in url:
            url = _as_utf8(url.encode()).decode()
        return self.parser.allowed(url, self._group_of(agent))

    def crawl_delay(self, agent: str | bytes) -> float | None:
        return self.parser.crawl_delay(self._group_of(agent))

    def _find_group(self, agent: str | bytes) -> str:
        """The first of the crawler's names that has a group, and the longest of those there."""
        names = _names(agent if isinstance(agent, str) else agent.decode("latin-1"))
        places = {}
        for group in self._groups:
            if group in names:
                whole_token = rf"(?<![\w./-]){re.escape(group)}(?!(?<=\w)[\w-])"
                if match := re.search(whole_token, names):
                    places[group] = match.start()
        return min(places, key=places.__getitem__, default="*")


def _names(agent: str) -> str:
    """What a user agent calls the crawler, without its contacts, its remarks and its disguise."""
    agent = _CONTACT.sub(" ", agent.lower())
    comments = ";".join(_COMMENT.findall(agent))
    products = _COMMENT.sub(" ", agent)
    declared = " ".join(_DECLARED.findall(comments))
    own = _BROWSER.sub(" ", products).strip()
    versioned = " ".join(part for part in comments.split(";") if "/" in part)
    return f"{declared} {own} {versioned}".strip() or products


def _lines(body: bytes) -> list[bytes]:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body[: 4 * _PARSED_BYTES].decode("utf-16", errors="replace").encode()
    lines = body[:_PARSED_BYTES].removeprefix(codecs.BOM_UTF8).splitlines()
    # The limit may cut the last rule, which would then cover more than it says.
    return lines[:-1] if len(body) > _PARSED_BYTES else lines


def _forms(line: bytes, charset: str | None) -> Iterator[bytes]:
    """A rule in a legacy charset covers both its own bytes and the same path in UTF-8."""
    if not _RULE.match(line):
        yield line
        return
    line = line.partition(b"#")[0].strip()
    yield _as_utf8(line)
    try:
        line.decode()
    except UnicodeDecodeError:
        for name in dict.fromkeys((charset or "cp1252", *_LEGACY_CHARSETS)):
            with suppress(UnicodeError, LookupError):
                yield _as_utf8(line.decode(name).encode())


def _as_utf8(text: bytes) -> bytes:
    """Percent-encoded, with a private-use character for each byte that is not UTF-8.

    Rules and URLs both pass through this. The parser would take all such bytes to be equal.
    """

    def encoded(run: re.Match[bytes]) -> bytes:
        characters = unquote_to_bytes(run[0]).decode(errors="surrogateescape")
        return quote(characters.translate(_TO_PRIVATE_USE)).encode()

    return _NOT_ASCII.sub(encoded, text)
