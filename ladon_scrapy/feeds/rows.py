"""A batch of rows, held by column. So it is stored, typed and converted a list at a time."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, repeat
from operator import itemgetter
from typing import Any

from ladon_scrapy.feeds.packing import Packed, pack

Row = dict[str, Any]


@dataclass(frozen=True)
class Rows:
    count: int
    shared: dict[str, list[Any]]
    """The values of each field that all the rows have."""
    others: list[Row]
    """Each row's other fields, which as columns could be mostly gaps. Empty if none has any."""

    @staticmethod
    def of(rows: list[Row]) -> Rows:
        shared = {}
        for name in rows[0]:
            with suppress(KeyError):
                shared[name] = list(map(itemgetter(name), rows))
        has_others = max(map(len, rows)) > len(shared)
        others = [_without(shared, row) for row in rows] if has_others else []
        return Rows(len(rows), shared, others)

    def __reduce__(self) -> tuple[Any, ...]:
        packed = {name: pack(values) for name, values in self.shared.items()}
        return _unpacked, (self.count, packed, self.others)

    def __iter__(self) -> Iterator[Row]:
        for number in range(self.count):
            row = {name: values[number] for name, values in self.shared.items()}
            yield row | self.others[number] if self.others else row

    def column(self, name: str) -> list[Any]:
        """A value for each row: ``None`` where it lacks the field."""
        if name in self.shared:
            return self.shared[name]
        if self.others:
            return list(map(dict.get, self.others, repeat(name)))
        return [None] * self.count

    def values_by_field(self) -> dict[str, list[Any]]:
        """Without gaps. The shared fields come first, and the others in the order of the rows."""
        values = defaultdict(list)
        for row in self.others:
            for name, value in row.items():
                values[name].append(value)
        return self.shared | values

    def fields_except(self, names: Container[str]) -> list[Row]:
        shared = _without(names, self.shared)
        return [_without(names, row) for row in Rows(self.count, shared, self.others)]

    def absent_among(self, names: Iterable[str]) -> list[frozenset[str]]:
        """For each row, those of these fields that it lacks. One that is ``None`` is not absent."""
        unshared = frozenset(names).difference(self.shared)
        return list(map(unshared.difference, self.others)) or [unshared] * self.count

    def where(self, conditions: Iterable[bool]) -> Rows:
        return self.take(list(compress(range(self.count), conditions)))

    def take(self, numbers: Sequence[int]) -> Rows:
        """The rows at these places, which must be in ascending order."""
        if len(numbers) == self.count:
            return self
        shared = {name: [values[n] for n in numbers] for name, values in self.shared.items()}
        others = [self.others[n] for n in numbers] if self.others else []
        return Rows(len(numbers), shared, others)


def _unpacked(count: int, packed: dict[str, Packed], others: list[Row]) -> Rows:
    return Rows(count, {name: column.values() for name, column in packed.items()}, others)


def _without(names: Container[str], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
