"""The chunked transfer coding (RFC 9112, section 7.1).

llhttp refuses extensions and trailers that curl and browsers skip, such as ``5; name=value``, and
cannot go on after a refusal.
"""

import re
from collections.abc import Callable

from ladon_scrapy.http11.head import invalid

_SIZE = re.compile(rb"[ \t]*([0-9A-Fa-f]+)[ \t]*(?:;.*)?\r*")
_MOST_FRAMING_BYTES = 64 * 1024


class ChunkDecoder:
    def __init__(self, add: Callable[[bytes], None]) -> None:
        self.has_all_data = False
        """True from the last chunk on. Only trailers, which are skipped, can follow."""
        self._add = add
        self._left = 0
        self._after_data = False
        self._line = b""
        self._framing_bytes = 0

    def feed(self, data: bytes) -> bytes | None:
        """Pass the data on. At the end of the message, return the bytes that follow it."""
        start, size = 0, len(data)
        while start < size:
            if self._left:
                piece = data[start : start + self._left]
                start += len(piece)
                self._left -= len(piece)
                self._add(piece)
                continue
            end = data.find(b"\n", start)
            self._framing_bytes += (size if end < 0 else end + 1) - start
            if self._framing_bytes > _MOST_FRAMING_BYTES:
                raise invalid(f"a chunk's size or trailer is over {_MOST_FRAMING_BYTES:,} bytes")
            if end < 0:
                self._line += data[start:]
                break
            line, self._line, start = self._line + data[start:end], b"", end + 1
            if self._ends_message(line):
                return data[start:]
        return None

    def _ends_message(self, line: bytes) -> bool:
        is_blank = line in (b"\r", b"")
        if self.has_all_data:
            return is_blank
        if self._after_data:
            if not is_blank:
                raise invalid("a chunk is longer than its size")
            self._after_data = False
        elif size := _SIZE.fullmatch(line):
            self._left, self._framing_bytes = int(size[1], 16), 0
            self._after_data, self.has_all_data = True, not self._left
        else:
            raise invalid(f"a chunk's size is {line[:40]!r}")
        return False
