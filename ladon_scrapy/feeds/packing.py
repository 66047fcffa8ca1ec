"""A column's values in the form that is quickest to write to the spool and to read back.

pickle notes each object that it meets, and takes a decimal or a datetime apart into several.
"""

import marshal
import pickle
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import orjson

from ladon_scrapy.feeds.converters import converted


class Packed(NamedTuple):
    data: bytes
    read: Callable[[bytes], list[Any]]
    parse: Callable[[str], Any] | None = None
    """For values that were packed as their texts."""

    def values(self) -> list[Any]:
        values = self.read(self.data)
        return converted(values, self.parse) if self.parse else values


def pack(values: list[Any]) -> Packed:
    """Takes values that ``plain`` has given."""
    if all(value is None or type(value) is Decimal for value in values):
        return Packed(marshal.dumps(converted(values, str)), marshal.loads, Decimal)
    if all(value is None or _has_exact_text(value) for value in values):
        return Packed(orjson.dumps(values), orjson.loads, datetime.fromisoformat)
    try:
        return Packed(marshal.dumps(values), marshal.loads)
    except ValueError:  # it knows only the built-in types
        return Packed(pickle.dumps(values), pickle.loads)


def _has_exact_text(value: object) -> bool:
    """Whether it is a datetime that orjson spells exactly. It rounds an offset to minutes."""
    return type(value) is datetime and (value.tzinfo is None or value.tzinfo is UTC)
