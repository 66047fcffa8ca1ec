"""JSON Lines, JSON, CSV and XML. A record that cannot be exported leaves nothing in the file."""

import codecs
import csv
import io
import json
import pickle
import re
import tempfile
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from itemadapter import ItemAdapter
from scrapy.exporters import BaseItemExporter

from ladon.base.shapes import field_names, fields_of
from ladon_scrapy.feeds.plain import json_bytes, plain


class Exporter(BaseItemExporter):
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


class JsonLinesExporter(Exporter):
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


class JsonExporter(JsonLinesExporter):
    _separator = b"\n"

    def start_exporting(self) -> None:
        self.write(b"[")

    def export_item(self, item: Any) -> None:
        self.write(self._separator + self.json(item, self.indent or None))
        self._separator = b",\n"

    def finish_exporting(self) -> None:
        self.write(b"\n]\n")


class Spool:
    """Rows set aside on disk, for formats that must know every column before the first row."""

    def __init__(self, batch_size: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batch_size = batch_size
        self._stored = 0
        self.batch: list[Any] = []

    def is_full(self) -> bool:
        return len(self.batch) >= self._batch_size

    def store(self, batch: object) -> None:
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self._stored += 1
        self.batch = []

    def batches(self) -> Iterator[Any]:
        with self._file:
            self._file.seek(0)
            for _ in range(self._stored):
                yield pickle.load(self._file)


_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?\Z")
_NUMBERS = (int, float, bool, Decimal, type(None))


def cell(value: Any) -> Any:
    """A CSV cell. An apostrophe keeps a spreadsheet from running text as a formula."""
    if type(value) is not str:
        if type(value) in _NUMBERS:
            return value
        if type(value := plain(value)) is not str:
            return json_bytes(value).decode() if isinstance(value, dict | list) else value
    return f"'{value}" if _FORMULA.match(value) and not _NEGATIVE_NUMBER.match(value) else value


class CsvExporter(Exporter):
    """The header has every field of every record, so the rows are written at the end."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._columns: dict[Any, None] = dict.fromkeys(self.chosen_columns())
        self._spool = Spool(1000)

    def export_item(self, item: Any) -> None:
        fields = self.fields(item)
        if joiner := self.options.get("join_multivalued"):
            lists = {k: v for k, v in fields.items() if isinstance(v, list | tuple)}
            fields = fields | {k: joiner.join(map(str, plain(v))) for k, v in lists.items()}
        columns = self._columns
        if not fields.keys() <= columns.keys():
            columns = columns | dict.fromkeys(fields)
        self._spool.batch.append([cell(fields.get(name)) for name in columns])
        self._columns = columns
        if self._spool.is_full():
            self._spool.store(self._spool.batch)

    def finish_exporting(self) -> None:
        self._spool.store(self._spool.batch)
        errors = self.options.get("errors") or "backslashreplace"
        encode = codecs.getincrementalencoder(self.charset)(errors).encode
        writer = csv.writer(text := io.StringIO(), **csv_dialect(self.options))
        width = len(self._columns)
        if width and self.options.get("include_headers_line", True):
            writer.writerow(map(cell, self._columns))
        for rows in self._spool.batches():
            writer.writerows(row + [None] * (width - len(row)) for row in rows)
            self.file.write(encode(text.getvalue()))
            text.seek(0)
            text.truncate()


def csv_dialect(options: Mapping[str, Any]) -> dict[str, Any]:
    ours = ("errors", "include_headers_line", "join_multivalued")
    return {key: value for key, value in options.items() if key not in ours}


_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*\Z")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class XmlExporter(Exporter):
    """A key that is no XML name becomes ``<field name="...">``."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._root = self.options.get("root_element", "items")
        self._item = self.options.get("item_element", "item")
        self._encode = codecs.getincrementalencoder(self.charset)("xmlcharrefreplace").encode

    def start_exporting(self) -> None:
        encoding = self.encoding or "utf-8"
        self.file.write(
            self._encode(f'<?xml version="1.0" encoding="{encoding}"?>\n<{self._root}>\n')
        )

    def export_item(self, item: Any) -> None:
        element = _element(self._item, plain(self.fields(item)))
        self.file.write(self._encode(_NOT_XML.sub("\ufffd", element) + "\n"))

    def finish_exporting(self) -> None:
        self.file.write(self._encode(f"</{self._root}>\n"))


def _element(name: str, value: Any) -> str:
    if isinstance(value, dict):
        inner = "".join(_element(key, member) for key, member in value.items())
    elif isinstance(value, list):
        inner = "".join(_element("value", member) for member in value)
    else:
        inner = "" if value is None else escape(str(value), {"\r": "&#13;"})
    if _XML_NAME.match(name):
        return f"<{name}>{inner}</{name}>"
    return f"<field name={quoteattr(name)}>{inner}</field>"
