"""JSON Lines."""

import codecs
import json
import re
import shutil
from typing import IO, Any

from ladon_scrapy.feeds.formats.base import CHUNK, EDGE, BaseExporter, BaseJoin
from ladon_scrapy.feeds.plain import json_bytes, plain

ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")


class Exporter(BaseExporter):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._encoder = codecs.getincrementalencoder(self.charset)()

    def export_item(self, item: Any) -> None:
        self.write(self.json(item) + b"\n")

    def json(self, item: Any, indent: int | None = None) -> bytes:
        if not (self.options or indent) and self.charset.startswith("utf"):
            return json_bytes(self.fields(item))
        options: dict[str, Any] = {
            "ensure_ascii": not self.charset.startswith("utf"),
            "indent": indent,
        }
        text = json.dumps(plain(self.fields(item)), **options | self.options)
        return text.encode(errors="backslashreplace")

    def write(self, utf8: bytes) -> None:
        self.file.write(utf8 if self.charset == "utf-8" else self._encoder.encode(utf8.decode()))


class Join(BaseJoin):
    has_lines = True

    def check(self, old: IO[bytes]) -> None:
        if ARRAY_START.match(old.read(EDGE)):
            raise ValueError("it is a JSON array, not JSON Lines")
        super().check(old)

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        end = b"\n"
        while chunk := old.read(CHUNK):
            out.write(chunk)
            end = end[-1:] + chunk[-2:]
        if not ends_line(end):
            out.write(b"\n")
        shutil.copyfileobj(new, out, CHUNK)


def ends_line(data: bytes) -> bool:
    return data.endswith((b"\n", b"\n\0"))
