"""How often each field of the records is filled in. A broken selector shows as an empty one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ladon.base.shapes import fields_of

_MOST_FIELDS = 1000
_FAR_EMPTIER = 0.25
_ALWAYS_FILLED = (int, float, bool)


@dataclass
class FieldCounts:
    records: int = 0
    filled: dict[str, int] = field(default_factory=dict)
    """A nested record's fields are named ``outer.inner``."""

    def add(self, record: object, step: int = 1) -> None:
        """A ``step`` of -1 takes the record out again."""
        self.records += step
        self._count(_fields(record) or {"value": record}, "", step)

    def _count(self, fields: Mapping[Any, Any], prefix: str, step: int) -> None:
        """Missing, null, blank text and an empty list are empty. 0 and false are not."""
        filled = self.filled
        for key, value in fields.items():
            name = f"{prefix}{key}"
            if (count := filled.get(name)) is None:
                if len(filled) >= _MOST_FIELDS:
                    continue
                count = filled[name] = 0
            if (cls := type(value)) is str:
                is_filled = bool(value) and not value.isspace()
            elif cls in _ALWAYS_FILLED:
                is_filled = True
            elif value is None or cls is list or cls is tuple:
                is_filled = bool(value)
            else:
                is_filled = not isinstance(value, bytes | Mapping | set | frozenset) or bool(value)
                if not prefix and (nested := _fields(value)):
                    self._count(nested, f"{name}.", step)
            if is_filled:
                filled[name] = count + step

    def share(self, name: str) -> float:
        """Of the records in which the field is filled in."""
        return self.filled.get(name, 0) / self.records if self.records else 0.0

    def suspects(self, before: "FieldCounts | None") -> dict[str, str]:
        """The fields that are empty in every record, or far emptier than before, and how so."""
        found = {}
        for name in self.filled if self.records else ():
            now, then = self.share(name), before.share(name) if before else 0.0
            if not now:
                found[name] = f"is empty in all {self.records:,} records"
            elif then - now >= _FAR_EMPTIER:
                found[name] = f"is empty in {1 - now:.0%} of the records, up from {1 - then:.0%}"
        return found


def _fields(value: object) -> Mapping[Any, Any] | None:
    if type(value) is dict:
        return value
    return fields_of(value) or (value if isinstance(value, Mapping) else None)
