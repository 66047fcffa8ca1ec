"""What a page declares about itself, in ``meta`` elements and in JSON-LD."""

import html
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turbohtml import Document

Item = Mapping[str, Any]

# Items of these types tell of something other than the page.
_OTHER_TYPES = ("WebSite", "Organization", "Person", "ImageObject", "Review", "Comment")
_MAX_LENGTH = 10_000
_MOST_VALUES = 50


class Declared:
    """The declared values by name. Each is text on one line, and none is empty."""

    def __init__(self, document: Document, json_ld: Sequence[Item]) -> None:
        self.metas: dict[str, list[str]] = {}
        for meta in document.select("meta[content]"):
            content = one_line(meta.attr("content"))
            for name in {meta.attr("property"), meta.attr("name"), meta.attr("http-equiv")}:
                if name and content:
                    self.metas.setdefault(name.strip().lower(), []).append(content)
        self.by_id = {item["@id"]: item for item in json_ld if isinstance(item.get("@id"), str)}
        items = [item for item in json_ld if item.get("@type") not in _OTHER_TYPES]
        items += [item["mainEntity"] for item in items if isinstance(item.get("mainEntity"), dict)]
        self.items = sorted(items, key=lambda item: "headline" not in item)  # articles first

    def meta(self, *names: str) -> Iterator[str]:
        """The contents of the ``meta`` elements with these names, in the order of the names."""
        for name in names:
            yield from self.metas.get(name, ())

    def json_ld(self, name: str, field: str = "@value") -> Iterator[str]:
        """The values of a property. Of a value that is itself an item, this field."""
        for values in self.json_ld_lists(name, field):
            yield from values

    def json_ld_lists(self, name: str, field: str) -> Iterator[list[str]]:
        """The values of a property, as one list for each item."""
        for item in self.items[:_MOST_VALUES]:
            values = item.get(name)
            values = values[:_MOST_VALUES] if isinstance(values, list) else [values]
            texts = (self._text(value, field) for value in values)
            yield [text for text in texts if text]

    def _text(self, value: object, field: str) -> str:
        if isinstance(value, dict):
            reference = value.get("@id")
            if field not in value and isinstance(reference, str):
                value = self.by_id.get(reference, value)
            value = value.get(field)
        if not isinstance(value, str):
            return ""
        # Many sites escape text for HTML inside JSON. In a URL, "&copy=1" is no such escape.
        return one_line(value if field == "url" else html.unescape(value[:_MAX_LENGTH]))


def one_line(text: str | None) -> str:
    """The text with its white space collapsed, cut at a length that no real value has."""
    return " ".join((text or "")[:_MAX_LENGTH].split())
