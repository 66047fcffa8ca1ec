"""One JSON array."""

import re
from typing import Any

from ladon_scrapy.feeds.formats import jsonl
from ladon_scrapy.feeds.formats.base import DocumentJoin


class Exporter(jsonl.Exporter):
    _separator = b"\n"

    def start_exporting(self) -> None:
        self.write(b"[")

    def export_item(self, item: Any) -> None:
        self.write(self._separator + self.json(item, self.indent or None))
        self._separator = b",\n"

    def finish_exporting(self) -> None:
        self.write(b"\n]\n")


class Join(DocumentJoin):
    opening = jsonl.ARRAY_START
    closing = re.compile(rb"\s*\]\s*\Z")
    comma = b","
    name = "JSON array"
