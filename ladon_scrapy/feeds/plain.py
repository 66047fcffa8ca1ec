"""Records as Scrapy items, and items as the plain values that files hold."""

import base64
import enum
import ipaddress
import json
import math
from collections import deque
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from pathlib import PurePath
from types import NoneType, SimpleNamespace
from typing import Any
from uuid import UUID

import orjson
from itemadapter import ItemAdapter

from ladon.base.shapes import fields_of
from ladon.codec import MAX_DEPTH, is_pydantic_url

_AS_TEXT = (str, Decimal, Fraction, UUID, PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address)
JSON_SCALARS: frozenset[type] = frozenset({str, bool, NoneType})
"""The classes of which JSON holds every value."""
_MAX_INT_BITS = 14_000  # Python refuses to write or read an integer of over 4,300 digits
# orjson would leave out a dataclass's private fields, and round a zone's offset to minutes.
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_is_item_class = lru_cache(maxsize=1024)(ItemAdapter.is_item_class)


class UnexportableError(TypeError, ValueError):
    """A record holds something that no feed format can."""


def is_item(value: object) -> bool:
    cls: type = type(value)
    return _is_item_class(cls)


def as_item(record: object) -> Any:
    """The record itself if Scrapy takes it for an item, and otherwise a dict."""
    if is_item(record):
        return record
    if isinstance(record, Mapping | SimpleNamespace):
        return _simpler(record)
    return fields_of(record) or {"value": record}


def _simpler(value: Any) -> Any:
    """One step toward JSON's types. What the value holds is left as it is."""
    if isinstance(value, (date, time)):
        return value.isoformat()
    if (fields := fields_of(value)) is not None:
        return fields
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, _AS_TEXT) or is_pydantic_url(value):
        return "".join(str(value))  # str() of a subclass may be that subclass
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple | deque | range):
        return list(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if is_item(value):
        return dict(ItemAdapter(value))
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    cls = type(value)
    raise UnexportableError(f"a feed cannot hold a {cls.__module__}.{cls.__qualname__}")


def plain(value: Any, keep: frozenset[type] = JSON_SCALARS, depth: int = 0) -> Any:
    """A copy of the value in JSON's types and those in ``keep``, which has ``JSON_SCALARS``."""
    cls = type(value)
    if cls in keep:
        return value
    if cls is int:
        if value.bit_length() > _MAX_INT_BITS:
            raise UnexportableError(f"a feed cannot hold an integer of over {_MAX_INT_BITS} bits")
        return value
    if cls is float:
        return value if math.isfinite(value) else json.dumps(value)  # "NaN", "Infinity"
    if depth > 2 * MAX_DEPTH:
        raise UnexportableError(
            f"a feed cannot hold a value that holds itself or is over {MAX_DEPTH} deep"
        )
    if cls is dict:
        members = value.copy()
        for key, member in value.items():
            if type(key) is not str:
                return plain(with_text_keys(value), keep, depth)
            if type(member) not in keep:
                members[key] = plain(member, keep, depth + 1)
        return members
    if cls is list:
        return [m if type(m) in keep else plain(m, keep, depth + 1) for m in value]
    return plain(_simpler(value), keep, depth + 1)


def _key(key: object) -> str:
    simple = plain(key)
    return simple if isinstance(simple, str) else json.dumps(simple)


def with_text_keys(fields: dict[Any, Any]) -> dict[str, Any]:
    """The same values under the names that a feed gives their keys."""
    keys: dict[str, Any] = {}
    for key in fields:
        if (name := _key(key)) in keys:
            raise UnexportableError(
                f"the keys {keys[name]!r:.80} and {key!r:.80} would have the same name in a feed"
            )
        keys[name] = key
    return {name: fields[key] for name, key in keys.items()}


def json_bytes(value: object) -> bytes:
    try:
        data = orjson.dumps(value, _simpler, _OPTIONS)
        nulls = data.count(b"null")
        if not nulls or nulls == _top_level_nones(value):
            return data
        return orjson.dumps(plain(value))  # orjson writes NaN and infinity as null
    except orjson.JSONEncodeError:  # keys that are no text, huge integers, lone surrogates
        return json.dumps(plain(value), separators=(",", ":")).encode()


def _top_level_nones(value: object) -> int:
    return [*map(type, value.values())].count(NoneType) if type(value) is dict else 0


def check_exportable(item: object) -> None:
    """Raise ``UnexportableError`` for an item that no feed could hold."""
    try:
        orjson.dumps(item, _simpler, _OPTIONS)
    except orjson.JSONEncodeError:
        plain(item)
