"""What turns a column's values into those that a format or a database takes."""

from collections.abc import Callable
from types import NoneType
from typing import Any

from ladon_scrapy.feeds.plain import json_bytes, plain

Converter = Callable[[list[Any]], list[Any]]
"""Takes a column's values, and keeps each ``None``. It may return the list, but not change it."""


def converted(values: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def each(convert: Callable[[Any], Any]) -> Converter:
    return lambda values: converted(values, convert)


def escaped(text: str) -> str:
    """With a ``\\ud83d`` for each half of a surrogate pair, which UTF-8 cannot encode."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_text(value: object) -> str:
    """A value as JSON Lines spells it, but a text without quotes."""
    if type(value) is str and value.isascii():
        return value
    if type(value) not in (str, dict, list):
        value = plain(value)
    return escaped(value) if type(value) is str else json_bytes(value).decode()


def as_texts(values: list[Any]) -> list[Any]:
    """``as_text`` of each value but ``None``."""
    if set(map(type, values)) <= {str, NoneType}:
        whole = "".join(filter(None, values))
        if as_text(whole) == whole:
            return values
    return converted(values, as_text)
