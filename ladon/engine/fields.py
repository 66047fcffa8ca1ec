"""How often each field of the records is filled in. A broken selector shows as an empty one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ladon.base.shapes import fields_of

_MOST_FIELDS = 1000
_FAR_EMPTIER = 0.25
_FEWEST_RECORDS = 20
_MOSTLY_FILLED = 0.9
_MOSTLY_DISTINCT = 0.75
_ALWAYS_FILLED = (int, float, bool)
_PLAIN = frozenset([*_ALWAYS_FILLED, str, list, tuple, type(None)])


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
        filled = self.filled
        for key, value in fields.items():
            name = f"{prefix}{key}"
            if (count := filled.get(name)) is None:
                if len(filled) >= _MOST_FIELDS:
                    continue
                count = filled[name] = 0
            is_filled = type(value) in _ALWAYS_FILLED or _is_filled(value)
            if not prefix and type(value) not in _PLAIN:
                self._count(_fields(value) or {}, f"{name}.", step)
            if is_filled:
                filled[name] = count + step

    def share(self, name: str) -> float:
        """Of the records in which the field is filled in."""
        return self.filled.get(name, 0) / self.records if self.records else 0.0

    def suspects(
        self, before: FieldCounts | None, expected: Collection[str] | None
    ) -> dict[str, str]:
        """The fields that are empty in every record, or far emptier than before, and how so.

        Unless ``expected`` is ``None``, only those fields are suspect for never having had a value.
        """
        found = {}
        for name in self.filled if self.records else ():
            now, then = self.share(name), before.share(name) if before else 0.0
            is_expected = expected is None or name in expected
            if not now and (is_expected or then >= _FAR_EMPTIER):
                found[name] = f"is empty in all {self.records:,} records"
            elif then - now >= _FAR_EMPTIER:
                found[name] = _emptier(now, then)
        return found


def _emptier(filled_now: float, filled_then: float) -> str:
    return f"is empty in {1 - filled_now:.0%} of the records, up from {1 - filled_then:.0%}"


def collapsed_fields(
    before: Sequence[object], after: Sequence[object], *, may_be_renamed: bool
) -> dict[str, str]:
    """The fields that a maintenance page or a new layout seems to have ruined, and how so.

    With ``may_be_renamed``, a field that most records lack altogether was taken out on purpose.
    """
    if min(len(before), len(after)) < _FEWEST_RECORDS:
        return {}
    values_now = _values_by_field(after)
    found = {}
    for name, then in _values_by_field(before).items():
        now = values_now.get(name, Counter())
        if may_be_renamed and now.total() < len(after) / 2:
            continue
        del then[None], now[None]
        filled_then = then.total() / len(before)
        empty_now = 1 - now.total() / len(after)
        commonest = max(now.values(), default=0) / len(after)
        if filled_then >= _MOSTLY_FILLED and empty_now > 0.5:
            found[name] = _emptier(1 - empty_now, filled_then)
        elif len(then) >= _MOSTLY_DISTINCT * len(before) and commonest > 0.5:
            value = now.most_common(1)[0][0]
            share = f"{commonest:.0%} of the records"
            found[name] = f"was mostly distinct, and now is {value!s:.80} in {share}"
    return found


def _values_by_field(records: Sequence[object]) -> dict[str, Counter[str | None]]:
    """How often each value occurs, by its shortened text. ``None`` stands for the empty ones."""
    values: dict[str, Counter[str | None]] = defaultdict(Counter)
    for record in records:
        for name, value in _flattened(record):
            if name in values or len(values) < _MOST_FIELDS:
                text = repr(value)
                short = text if len(text) <= 80 else f"{text[:80]}{hash(text)}"
                values[name][short if _is_filled(value) else None] += 1
    return values


def _flattened(record: object) -> Iterator[tuple[str, object]]:
    for key, value in (_fields(record) or {"value": record}).items():
        yield str(key), value
        for inner_key, inner in (_fields(value) or {}).items():
            yield f"{key}.{inner_key}", inner


def _is_filled(value: object) -> bool:
    """Null, blank text and an empty collection are empty. 0 and false are not."""
    if isinstance(value, str):
        return bool(value) and not value.isspace()
    if isinstance(value, list | tuple | bytes | Mapping | set | frozenset):
        return bool(value)
    return value is not None


def _fields(value: object) -> Mapping[Any, Any] | None:
    if type(value) is dict:
        return value
    return fields_of(value) or (value if isinstance(value, Mapping) else None)
