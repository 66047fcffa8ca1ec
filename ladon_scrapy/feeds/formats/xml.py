"""XML."""

import codecs
import re
from collections.abc import Mapping
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from ladon_scrapy.feeds.formats.base import BaseExporter, DocumentJoin
from ladon_scrapy.feeds.plain import plain

_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*\Z")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Exporter(BaseExporter):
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


class Join(DocumentJoin):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        root = self.export_options.get("root_element", "items")
        self.name = f"XML document of <{root}>"
        self.closing_length = len(f"</{root}>".encode())
        tag = re.escape(root.encode())
        self.opening = re.compile(
            rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>)?\s*<%b(?:\s[^>]*)?>" % tag
        )
        self.closing = re.compile(rb"\s*</%b>\s*\Z" % tag)
