"""The classes whose instances are just their fields: dataclasses, attrs, pydantic, named tuples."""

import dataclasses
from functools import lru_cache
from typing import Any


def is_pydantic(cls: type) -> bool:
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


def fields_of(value: object) -> dict[str, Any] | None:
    """An instance's fields by name, or ``None`` if its class is of no such kind."""
    cls: type = type(value)
    if (names := field_names(cls)) is None:
        return None
    fields = {name: getattr(value, name) for name in names}
    if extra := getattr(value, "__pydantic_extra__", None):
        fields.update(extra)
    return fields
