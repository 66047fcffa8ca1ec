"""A column's values in the form that is quickest to write to the spool and to read back."""

import marshal
import pickle
from collections.abc import Callable
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple


class Packed(NamedTuple):
    data: bytes
    read: Callable[[bytes], list[Any]]

    def values(self) -> list[Any]:
        return self.read(self.data)


def pack(values: list[Any]) -> Packed:
    """Takes values that ``plain`` has given. pickle is slow, as it notes each object it meets."""
    if set(map(type, values)) - {NoneType} == {Decimal}:
        texts = [None if value is None else str(value) for value in values]
        return Packed(marshal.dumps(texts), _read_decimals)
    try:
        return Packed(marshal.dumps(values), marshal.loads)
    except ValueError:  # it knows only the built-in types
        return Packed(pickle.dumps(values), pickle.loads)


def _read_decimals(data: bytes) -> list[Any]:
    return [None if text is None else Decimal(text) for text in marshal.loads(data)]
