"""The classes whose instances are just their fields: dataclasses, attrs, pydantic, named tuples."""

import dataclasses
from collections.abc import Collection
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=1024)  # a class is slow to say that it lacks an attribute
def is_pydantic(cls: Any) -> bool:
    return hasattr(cls, "__pydantic_fields__")


@lru_cache(maxsize=1024)
def field_names(cls: Any) -> tuple[str, ...] | None:
    """The declared fields of such a class, or ``None`` for any other class."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    if is_pydantic(cls):
        return tuple(cls.__pydantic_fields__)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return tuple(cls._fields)
    return None


@lru_cache(maxsize=1024)
def _omitted_when_none(cls: Any) -> tuple[str, ...]:
    return tuple(getattr(cls, "__omitted_when_none__", ()))


def fields_of(value: object) -> dict[str, Any] | None:
    """An instance's fields by name, or ``None`` if its class is of no such kind."""
    cls: type = type(value)
    if (names := field_names(cls)) is None:
        return None
    fields = {name: getattr(value, name) for name in names}
    for name in _omitted_when_none(cls):
        if fields[name] is None:
            del fields[name]
    if extra := getattr(value, "__pydantic_extra__", None):
        fields.update(extra)
    return fields


def defaults_of(cls: Any, names: Collection[str]) -> dict[str, Any]:
    """The default values of those of these fields that have one."""
    found: dict[str, Any] = {}
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            if field.name in names and field.default_factory is not dataclasses.MISSING:
                found[field.name] = field.default_factory()
            elif field.name in names and field.default is not dataclasses.MISSING:
                found[field.name] = field.default
    elif hasattr(cls, "__attrs_attrs__"):
        for name, default in ((a.name, a.default) for a in cls.__attrs_attrs__ if a.name in names):
            if getattr(default, "takes_self", True) is False:
                found[name] = default.factory()
            elif type(default).__module__ != "attr._make":  # neither NOTHING nor a Factory
                found[name] = default
    elif is_pydantic(cls):
        for name, info in cls.__pydantic_fields__.items():
            if name in names and not info.is_required():
                found[name] = info.get_default(call_default_factory=True)
    else:
        found = {k: v for k, v in getattr(cls, "_field_defaults", {}).items() if k in names}
    return found
