"""JSON Lines, JSON, CSV and XML. A record that cannot be exported leaves nothing in the file."""

import codecs
import csv
import json
import re
from collections.abc import Mapping
from contextlib import closing
from decimal import Decimal
from functools import lru_cache
from types import SimpleNamespace
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from itemadapter import ItemAdapter
from scrapy.exporters import BaseItemExporter

from ladon.base.shapes import field_names, fields_of
from ladon_scrapy.feeds.plain import json_bytes, plain, with_text_keys
from ladon_scrapy.feeds.spool import Spool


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


_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?\Z")
_NUMBERS = (float, bool, Decimal, type(None))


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
        self._spool = Spool()

    def export_item(self, item: Any) -> None:
        fields = self.fields(item)
        if joiner := self.options.get("join_multivalued"):
            lists = {k: v for k, v in fields.items() if isinstance(v, list | tuple)}
            fields = fields | {k: joiner.join(map(str, plain(v))) for k, v in lists.items()}
        is_known = fields.keys() <= self._columns.keys()
        if not is_known:
            fields = with_text_keys(fields)
        self._spool.add({name: cell(value) for name, value in fields.items()})
        if not is_known:
            self._columns.update(dict.fromkeys(fields))

    def finish_exporting(self) -> None:
        errors = self.options.get("errors") or "backslashreplace"
        encode = codecs.getincrementalencoder(self.charset)(errors).encode
        lines = SimpleNamespace(write=lambda line: self.file.write(encode(line)))
        writer, names = csv.writer(lines, **csv_dialect(self.options)), list(self._columns)
        if names and self.options.get("include_headers_line", True):
            writer.writerow(map(cell, names))
        with closing(self._spool):
            for rows in self._spool.batches():
                writer.writerows(map(row.get, names) for row in rows)


def csv_dialect(options: Mapping[str, Any]) -> dict[str, Any]:
    ours = ("errors", "include_headers_line", "join_multivalued")
    return {key: value for key, value in options.items() if key not in ours}


_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*\Z")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class XmlExporter(Exporter):
    """A key that is no XML name becomes ``<field name="...">``.

    XML has no way to write most control characters. An element whose name or text has one is
    marked ``escaped="true"``, and spells them and the backslash as ``\\u0001``.
    """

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
        self.file.write(self._encode(element + "\n"))

    def finish_exporting(self) -> None:
        self.file.write(self._encode(f"</{self._root}>\n"))


def _element(name: str, value: Any) -> str:
    text, children, mark = "", "", ""
    if isinstance(value, dict):
        children = "".join(_element(key, member) for key, member in value.items())
    elif isinstance(value, list):
        children = "".join(_element("value", member) for member in value)
    elif value is not None:
        text = str(value)
    if _NOT_XML.search(name + text):
        name, text, mark = _spelt_out(name), _spelt_out(text), ' escaped="true"'
    inner = children or escape(text, {"\r": "&#13;"})
    if _XML_NAME.match(name):
        return f"<{name}{mark}>{inner}</{name}>"
    return f"<field name={quoteattr(name)}{mark}>{inner}</field>"


def _spelt_out(text: str) -> str:
    return _NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\\", "\\u005c"))
