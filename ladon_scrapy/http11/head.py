"""The head of a response: its status line, its fields, and how its body is framed.

httptools (llhttp) parses a head that follows the standard. One that it refuses is parsed again by
the rules that curl and browsers follow.
"""

import re
from functools import lru_cache
from math import inf

import httptools
from scrapy.exceptions import DownloadFailedError

HEAD_END = re.compile(rb"\n\r{0,4}\n")
# What servers print by accident before the status line: blank lines, NULs and a UTF-8 BOM.
LEADING_JUNK = b" \t\r\n\0\xef\xbb\xbf"

_STATUS = re.compile(rb"HTTP(?:/(\d)(?:\.(\d+))?)?[ \t]+(\d{3})(?!\d)(.*)", re.I)
_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NUMBER = re.compile(rb"[+\"]?0*(\d{1,30})")
_TIMEOUT = re.compile(rb"\btimeout\s*=\s*\"?(\d{1,9})", re.I)
_AS_SPACES = bytes.maketrans(b"\0\r", b"  ")  # RFC 9110, section 5.5
_COMPRESSIONS = (b"gzip", b"x-gzip", b"deflate", b"br", b"zstd")


def invalid(why: str) -> DownloadFailedError:
    return DownloadFailedError(f"the response is not valid HTTP: {why}")


class Head:
    """A body that is not ``chunked`` and has no ``length`` ends when the connection closes."""

    chunked = False
    length: int | None = None
    length_at_close: int | None = None
    """The number in a malformed ``Content-Length``. The body must turn out to be that long."""
    idle_seconds = inf
    """How long the server keeps the connection for another request."""

    def __init__(self, data: bytes) -> None:
        """``data`` runs from the status line to the blank line."""
        self.fields: dict[bytes, tuple[bytes, list[bytes]]] = {}
        """The first spelling and the values of each name, by its lower case."""
        self.reason = b""
        parser = httptools.HttpResponseParser(self)
        try:
            parser.feed_data(data)
            self.status, self.version = parser.get_status_code(), parser.get_http_version()
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self._parse_leniently(data)
        self._read_framing()

    def on_status(self, reason: bytes) -> None:
        self.reason = reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if (lower := name.lower()) in self.fields:
            self.fields[lower][1].append(value.rstrip())
        else:
            self.fields[lower] = name, [value.rstrip()]

    def _parse_leniently(self, data: bytes) -> None:
        first, *lines = (line.rstrip(b"\r").translate(_AS_SPACES) for line in data.split(b"\n"))
        if (status := _STATUS.match(first)) is None:
            raise invalid(f"its status line is {first[:40]!r}")
        self.version = f"{int(status[1] or 1)}.{(status[2] or b'0').decode()}"
        self.status, self.reason = int(status[3]), status[4].strip()
        fields: list[tuple[bytes, list[bytes]]] = []
        parts: list[bytes] | None = None
        for line in lines:
            name, colon, value = line.partition(b":")
            if line[:1] in (b" ", b"\t") and parts is not None:  # a folded value goes on
                parts.append(line.strip())
            elif colon and _NAME.fullmatch(name := name.strip()):
                fields.append((name, parts := [value.strip()]))
            else:
                parts = None
        self.fields.clear()
        for name, parts in fields:
            self.on_header(name, b" ".join(filter(None, parts)))

    def _read_framing(self) -> None:
        """RFC 9112, sections 6.3 and 9.3."""
        fields = self.fields
        if keep_alive := fields.get(b"keep-alive"):
            self.idle_seconds = _idle_seconds(keep_alive[1][0])
        options = b"".join(fields[b"connection"][1]).lower() if b"connection" in fields else b""
        if options.count(b"close") or (self.version != "1.1" and b"keep-alive" not in options):
            self.idle_seconds = 0
        lengths = fields[b"content-length"][1] if b"content-length" in fields else []
        if codings := fields.get(b"transfer-encoding"):
            self._read_codings(_items(codings[1]), has_length=bool(lengths))
        if self.chunked or not lengths:
            return
        if len(lengths) == 1 and lengths[0].isdigit() and len(lengths[0]) < 20:
            self.length = int(lengths[0])
        else:
            self._read_lengths(_items(lengths))

    def _read_codings(self, names: list[bytes], has_length: bool) -> None:
        names = [name.partition(b";")[0].rstrip() for name in names]
        self.chunked = b"chunked" in names
        if has_length:
            self.idle_seconds = 0
        unknown = set(names) - {b"chunked", b"identity", b"none", *_COMPRESSIONS}
        if unknown and not (self.chunked or has_length):
            raise invalid(f"its Transfer-Encoding {min(unknown)[:40]!r} is unknown")
        # The decompression middleware undoes these, as it does the content's own.
        if compressions := [name for name in names if name in _COMPRESSIONS]:
            self.on_header(b"Content-Encoding", b", ".join(compressions))

    def _read_lengths(self, values: list[bytes]) -> None:
        matches = [_NUMBER.match(value) for value in values]
        numbers = {int(match[1]) for match in matches if match}
        if len(numbers) > 1:
            raise invalid("its Content-Length values disagree")
        if any(match and match[0] == match.string.rstrip(b'"') for match in matches):
            self.length = numbers.pop()
        elif numbers:
            self.length_at_close = numbers.pop()


def _items(values: list[bytes]) -> list[bytes]:
    return [item for part in b",".join(values).lower().split(b",") if (item := part.strip())]


@lru_cache(maxsize=256)
def _idle_seconds(keep_alive: bytes) -> float:
    """A little less than the server's timeout, which began to run before the response got here."""
    if (timeout := _TIMEOUT.search(keep_alive)) is None:
        return inf
    return max(int(timeout[1]) - 1, int(timeout[1]) / 2)
