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
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import orjson
from itemadapter import ItemAdapter

from ladon.base.shapes import fields_of
from ladon.codec import MAX_DEPTH, is_pydantic_url

_AS_TEXT = (str, Decimal, Fraction, UUID, PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address)
_JSON_SCALARS = (str, int, bool, type(None))
_is_item_class = lru_cache(maxsize=1024)(ItemAdapter.is_item_class)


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
    if (fields := fields_of(value)) is not None:
        return fields
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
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
    raise TypeError(f"a feed cannot hold a {type(value).__module__}.{type(value).__qualname__}")


def plain(value: Any, keep: tuple[type, ...] = (), depth: int = 0) -> Any:
    """The value in JSON's types and those in ``keep``."""
    cls = type(value)
    if cls in _JSON_SCALARS or cls in keep:
        return value
    if cls is float:
        return value if math.isfinite(value) else None
    if depth > 2 * MAX_DEPTH:
        raise ValueError(
            f"a feed cannot hold a value that holds itself or is over {MAX_DEPTH} deep"
        )
    if cls is dict:
        return {
            key if type(key) is str else _key(key): plain(member, keep, depth + 1)
            for key, member in value.items()
        }
    if cls is list:
        return [plain(member, keep, depth + 1) for member in value]
    return plain(_simpler(value), keep, depth + 1)


def _key(key: object) -> str:
    simple = plain(key)
    return simple if isinstance(simple, str) else json.dumps(simple)


def json_bytes(value: object) -> bytes:
    try:
        return orjson.dumps(value, _simpler, orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError:  # keys that are no text, huge integers, lone surrogates
        return json.dumps(plain(value), separators=(",", ":")).encode()
