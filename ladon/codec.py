"""Typed refs and records as JSON, for plan files, journals and workers.

JSON's own values stand for themselves. Anything else is an object whose ``$`` names its kind.
Decoding imports nothing and calls no constructor of the user's: it looks a class up among the
modules already imported, and sets the fields of a blank instance.
"""

import base64
import enum
import ipaddress
import math
import sys
import zoneinfo
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from pathlib import Path, PurePosixPath
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID

import orjson

from ladon.base.shapes import defaults_of, field_names, fields_of, is_pydantic
from ladon.plugins.models import GivenUrl, Ref

MAX_DEPTH = 60


class CodecError(ValueError):
    """A value cannot be stored, or stored text cannot be made into a value again."""


def _datetime_text(value: datetime) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return f"{value.isoformat()} {zone}" if zone else value.isoformat()


def _datetime(text: str) -> datetime:
    moment, _, zone = text.partition(" ")
    value = datetime.fromisoformat(moment)
    return value.astimezone(zoneinfo.ZoneInfo(zone)) if zone else value


def _base64(value: bytes | bytearray) -> str:
    return base64.b64encode(value).decode()


def _unbase64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


# kind: the class, how to write a value of it, and how to read that
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "int": (int, hex, lambda text: int(text, 16)),
    "float": (float, repr, float),
    "str": (
        str,
        lambda value: _base64(value.encode(errors="surrogatepass")),
        lambda text: _unbase64(text).decode(errors="surrogatepass"),
    ),
    "url": (GivenUrl, str, GivenUrl),
    "bytes": (bytes, _base64, _unbase64),
    "bytearray": (bytearray, _base64, lambda text: bytearray(_unbase64(text))),
    "datetime": (datetime, _datetime_text, _datetime),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda v: timedelta(*v),
    ),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda v: v.as_integer_ratio(), lambda v: Fraction(v[0], v[1])),
    "uuid": (UUID, str, UUID),
    "path": (type(Path()), str, Path),
    "posixpath": (PurePosixPath, str, PurePosixPath),
    "ipv4": (ipaddress.IPv4Address, str, ipaddress.IPv4Address),
    "ipv6": (ipaddress.IPv6Address, str, ipaddress.IPv6Address),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_MAPPINGS: dict[str, type] = {
    "dict": dict,
    "frozendict": frozendict,
    "readonly": MappingProxyType,
    "ordered": OrderedDict,
    "counter": Counter,
}
_WRAPPERS = {*_COLLECTIONS, *_MAPPINGS, "enum", "namespace", "text"}
_KINDS = {
    **{cls: kind for kind, (cls, _, _) in _SCALARS.items()},
    **{cls: kind for kind, cls in (_COLLECTIONS | _MAPPINGS).items()},
}


def dumps(value: object, *, lenient: bool = False) -> bytes:
    """One line of JSON, without its line break."""
    try:
        return orjson.dumps(_encode_leniently(value) if lenient else encode(value))
    except orjson.JSONEncodeError as error:
        raise CodecError(f"cannot store a {type(value).__name__}: {error}") from None


class Encoder:
    def __init__(self, *, lenient: bool = False) -> None:
        """``lenient`` keeps an object of any other class as its text, if it has a ``__str__``."""
        self._lenient = lenient

    def encode(self, value: Any, depth: int = 0) -> Any:
        """The value in JSON's own types."""
        cls = type(value)
        if cls is str:
            if value.isascii() or _is_unicode(value):
                return value
        elif cls is int:
            if -(2**63) <= value < 2**63:
                return value
        elif value is None or cls is bool or (cls is float and math.isfinite(value)):
            return value
        if depth > MAX_DEPTH:
            raise CodecError(f"cannot store a value that holds itself or is over {MAX_DEPTH} deep")
        depth += 1
        if cls is Ref:
            data = {"$": "ref", "url": self.encode(value.url)}
            if type(value.raw) is not dict or value.raw:
                data["raw"] = self.encode(value.raw, depth)
            if value.key is not None:
                data["key"] = self.encode(value.key, depth)
            if value.version is not None:
                data["version"] = self.encode(value.version, depth)
            if value.steps is not None:
                data["steps"] = value.steps
            return data
        if cls is list:
            return [self.encode(member, depth) for member in value]
        if cls is dict and "$" not in value and all(map(_is_name, value)):
            return {key: self.encode(member, depth) for key, member in value.items()}
        return self._tagged(value, _KINDS.get(cls), depth)

    def _tagged(self, value: Any, kind: str | None, depth: int) -> Any:
        cls: type = type(value)
        if kind is None and (fields := _fields(value)) is not None:
            members = {name: self.encode(member, depth) for name, member in fields.items()}
            return {"$": "object", "class": _class_path(cls), "fields": members}
        if kind in _SCALARS:
            return {"$": kind, "v": _SCALARS[kind][1](value)}
        if kind in _COLLECTIONS:
            items = [self.encode(member, depth) for member in value]
            # A set's order changes between processes, and equal refs must have equal text.
            return {"$": kind, "v": sorted(items, key=repr) if "set" in kind else items}
        if isinstance(value, enum.Enum):
            name = None if isinstance(value, enum.Flag) else value.name
            return {
                "$": "enum",
                "class": _class_path(cls),
                "name": name,
                "v": self.encode(value.value, depth),
            }
        if isinstance(value, int):
            return self.encode(int(value))
        if isinstance(value, Mapping):
            pairs = [
                [self.encode(key, depth), self.encode(member, depth)]
                for key, member in value.items()
            ]
            return {"$": kind or "dict", "v": pairs}
        if cls is SimpleNamespace:
            return {"$": "namespace", "v": self.encode(vars(value), depth)}
        if isinstance(value, str) or is_pydantic_url(value):  # lxml's strings, among others
            return {"$": "text", "v": str(value)}
        if cls.__module__ == "numpy" and hasattr(value, "tolist"):
            return self.encode(value.tolist(), depth)
        if self._lenient and any("__str__" in vars(base) for base in cls.__mro__[:-1]):
            return {"$": "text", "v": str(value)}
        raise CodecError(
            f"cannot store a {cls.__module__}.{cls.__qualname__}; use a dataclass, attrs or "
            "pydantic class, a named tuple, or built-in values"
        )


encode = Encoder().encode
_encode_leniently = Encoder(lenient=True).encode


def is_pydantic_url(value: object) -> bool:
    return type(value).__module__.startswith("pydantic") and hasattr(value, "unicode_string")


def _is_name(key: object) -> bool:
    return type(key) is str and (key.isascii() or _is_unicode(key))


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:  # half of a surrogate pair, as json.loads can give
        return False
    return True


def _is_scrapy_item(cls: type) -> bool:
    return any(base.__module__ == "scrapy.item" for base in cls.__mro__)


def _fields(value: Any) -> dict[str, Any] | None:
    fields = fields_of(value)
    return dict(value) if fields is None and _is_scrapy_item(type(value)) else fields


@lru_cache(maxsize=1024)
def _class_path(cls: type) -> str:
    path = f"{cls.__module__}:{cls.__qualname__}"
    try:
        _find_class(path)
    except CodecError:
        raise CodecError(
            f"cannot store a {cls.__qualname__}: its class must be defined at the top level of a "
            "module, and have no __del__"
        ) from None
    return path


def _find_class(path: str) -> Any:
    module, _, name = path.partition(":")
    if (found := sys.modules.get(module)) is None:
        raise CodecError(f"{path} is in a module that is not imported; import {module} first")
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # getattr could run a lazy import
    if not isinstance(found, type):
        raise CodecError(f"{module} has no class {name}")
    if _has_finalizer(found):
        raise CodecError(f"{path} is no class of refs or records")
    return found


@lru_cache(maxsize=1024)
def _has_finalizer(cls: Any) -> bool:
    return hasattr(cls, "__del__")


_NESTED = (dict, list)


class Decoder:
    def __init__(self, typed: bool, shared: Callable[[str], object] | None = None) -> None:
        """Untyped, objects come as dicts and enums as values. ``shared`` finds a value by hash."""
        self._typed, self._shared = typed, shared

    def loads(self, text: bytes | str) -> Any:
        try:
            return self.decode(orjson.loads(text))
        except orjson.JSONDecodeError as error:
            raise CodecError(f"not valid JSON ({error.msg})") from None

    def decode(self, data: Any) -> Any:
        """The value that ``encode`` was given."""
        try:
            return self._decode(data)
        except CodecError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            kind = type(error).__name__
            raise CodecError(f"a stored value is damaged ({kind}: {error})") from None
        except RecursionError:
            raise CodecError("a stored value is nested too deeply") from None

    def _members(self, data: dict[str, Any]) -> dict[str, Any]:
        for name, member in data.items():
            if type(member) in _NESTED:
                data[name] = self._decode(member)
        return data

    def _decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self._decode(member) if type(member) in _NESTED else member for member in data]
        if type(data) is not dict:
            return data
        if (kind := data.pop("$", None)) is None:
            return self._members(data)
        if kind == "ref":
            return Ref(**self._members(data))
        if kind == "object":
            fields = self._members(data["fields"])
            return _instance(data["class"], fields) if self._typed else fields
        if kind in _SCALARS:
            return _SCALARS[kind][2](data["v"])
        if kind == "shared" and self._shared is not None:
            return self._shared(data["v"])
        if kind not in _WRAPPERS:
            raise CodecError(f"{kind!r} is no kind of stored value")
        value, typed = self._decode(data["v"]), self._typed
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](value) if typed else value
        if kind in _MAPPINGS:
            if not typed:
                return {str(key) if type(key) in _NESTED else key: member for key, member in value}
            return _MAPPINGS[kind](dict(value))
        if kind == "enum":
            return _member(data["class"], data["name"], value) if typed else value
        return SimpleNamespace(**value) if kind == "namespace" else value


decode, loads, loads_untyped = Decoder(True).decode, Decoder(True).loads, Decoder(False).loads


def _member(path: str, name: str | None, value: object) -> enum.Enum:
    cls = _find_class(path)
    if issubclass(cls, enum.Flag) and isinstance(value, int):
        return cls(value)  # type: ignore[no-any-return]
    if issubclass(cls, enum.Enum) and name in cls.__members__:
        return cls.__members__[name]  # type: ignore[no-any-return]
    raise CodecError(f"{path} is no enum with the member {name}")


def _instance(path: str, fields: dict[str, Any]) -> object:
    cls = _find_class(path)
    names = field_names(cls)
    extra: dict[str, Any] = {}
    if names is None:
        if not _is_scrapy_item(cls):
            raise CodecError(f"{path} is no class of refs or records")
        names = tuple(name for name in fields if name in cls.fields)
    elif is_pydantic(cls) and cls.model_config.get("extra") == "allow":
        extra = {name: fields.pop(name) for name in list(fields) if name not in names}
    if tuple(fields) != names:
        fields = defaults_of(cls, set(names) - set(fields)) | fields
        if fields.keys() != set(names):
            raise CodecError(
                f"{path} has changed its fields: it was stored with ({', '.join(fields)}) "
                f"and now has ({', '.join(names)})"
            )
    if issubclass(cls, tuple):
        return tuple.__new__(cls, [fields[name] for name in names])
    instance = object.__new__(cls)
    if is_pydantic(cls):
        fields = {
            "__dict__": {name: fields[name] for name in names},
            "__pydantic_fields_set__": set(fields),
            "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
            "__pydantic_private__": None,
        }
    elif field_names(cls) is None:
        fields = {"_values": fields}
    assign = object.__setattr__
    for name, member in fields.items():
        assign(instance, name, member)
    return instance
