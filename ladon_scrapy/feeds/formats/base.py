"""What the formats have in common.

An exporter writes records to a file. One that cannot be exported leaves nothing there. A join makes
one valid file of two: what a feed held, and what is added to it.
"""

import codecs
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import IO, Any

from itemadapter import ItemAdapter
from scrapy.exporters import BaseItemExporter

from ladon.base.shapes import field_names, fields_of

EDGE = 4096
"""How many bytes at either end of a file are read to tell what it is."""
CHUNK = 1024**2
_LAYOUT = b' \t\r\n\0,;|"[]'


class BaseExporter(BaseItemExporter):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(dont_fail=True, **options)
        self.file = file
        self.options = {key: value for key, value in options.items() if not hasattr(self, key)}
        self.charset = codecs.lookup(self.encoding or "utf-8").name

    def serialize_field(self, field: Any, name: str, value: Any) -> Any:
        return field["serializer"](value) if "serializer" in field else value

    def fields(self, item: Any) -> dict[Any, Any]:
        """The item's fields, as the feed's ``fields`` and the item's serializers want them."""
        cls: type = type(item)
        if self.fields_to_export is None:
            if isinstance(item, dict):
                return item
            if _has_plain_fields(cls):
                return fields_of(item) or {}
        return dict(self.get_serialized_fields(item))

    def chosen_columns(self) -> list[str]:
        chosen = self.fields_to_export or ()
        return list(chosen.values() if isinstance(chosen, Mapping) else chosen)


@lru_cache(maxsize=1024)
def _has_plain_fields(cls: type) -> bool:
    if (names := field_names(cls)) is None:
        return False
    return not any("serializer" in ItemAdapter.get_field_meta_from_class(cls, n) for n in names)


class BaseJoin:
    """For the formats in which one file may simply follow another."""

    closing_length = 0
    """How many bytes at the end of ``content`` a join moves to the end of the new records."""
    has_lines = False
    """Whether the file is valid after each record, so that it can be written in place."""
    is_concatenation = True
    """Whether the new bytes can be put after the old ones without reading either."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.export_options = options.get("item_export_kwargs") or {}

    def check(self, old: IO[bytes]) -> None:
        """Raise ``ValueError`` unless records can be added to this file."""
        old.seek(0, os.SEEK_END)  # finds the damage in a compressed file

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        shutil.copyfileobj(old, out, CHUNK)
        shutil.copyfileobj(new, out, CHUNK)

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        """Bytes that identify the file's records, and to which a join only appends."""
        while chunk := file.read(CHUNK):
            yield chunk.translate(None, _LAYOUT)


class DocumentJoin(BaseJoin):
    """For the formats whose records stand between an opening and a closing."""

    is_concatenation = False
    opening: re.Pattern[bytes]
    closing: re.Pattern[bytes]
    comma = b""
    name: str

    def check(self, old: IO[bytes]) -> None:
        self._inside(old)

    def _inside(self, file: IO[bytes]) -> tuple[int, int]:
        start = self.opening.match(file.read(EDGE))
        offset = file.seek(max(0, file.seek(0, os.SEEK_END) - EDGE))
        end = self.closing.search(file.read())
        if start is None or end is None:
            raise ValueError(f"it is not a complete {self.name}")
        return start.end(), max(start.end(), offset + end.start())

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        (old_start, old_end), (new_start, new_end) = self._inside(old), self._inside(new)
        old.seek(0)
        for offset in range(0, old_end, CHUNK):
            out.write(old.read(min(CHUNK, old_end - offset)))
        if old_start < old_end and new_start < new_end:
            out.write(self.comma)
        new.seek(new_start)
        shutil.copyfileobj(new, out, CHUNK)
