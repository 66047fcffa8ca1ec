"""The type of each column of a Parquet file or a database table, taken from all of its values.

A column collects only facts that do not depend on the order of its values. Its type is the
narrowest in which every value reads back equal, and text where there is none.
"""

import enum
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from types import NoneType
from typing import Any

from ladon_scrapy.feeds.plain import json_bytes, plain
from ladon_scrapy.feeds.spool import Spool

TYPED = (float, bytes, datetime, date, time, timedelta, Decimal)
"""What a column can hold beyond JSON's types."""
EXTRA = "_ladon_extra"
"""The column that holds, as JSON, the fields for which a table has no room."""
MAX_DIGITS = 38  # of a decimal, in Arrow's decimal128 and in DuckDB
_MAX_NESTING = 16  # readers of Parquet refuse schemas that are very deep
_MAX_MEMBERS = 256
_BATCH_CELLS = 1_000_000
_LONGEST = timedelta(microseconds=2**63 - 1)


class Kind(enum.Enum):
    NULL = enum.auto()
    BOOL = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    DECIMAL = enum.auto()
    TEXT = enum.auto()
    BYTES = enum.auto()
    DATE = enum.auto()
    TIME = enum.auto()
    TIMESTAMP = enum.auto()
    TIMESTAMP_UTC = enum.auto()
    DURATION = enum.auto()
    LIST = enum.auto()
    STRUCT = enum.auto()
    JSON = enum.auto()


_NESTED = {Kind.LIST, Kind.STRUCT, Kind.JSON}
_BY_CLASS = {bool: Kind.BOOL, float: Kind.FLOAT, str: Kind.TEXT, bytes: Kind.BYTES, date: Kind.DATE}


def _kind_of_moment(value: datetime | time | timedelta) -> Kind:
    if isinstance(value, timedelta):
        return Kind.DURATION if -_LONGEST < value < _LONGEST else Kind.TEXT
    if isinstance(value, time):
        return Kind.TIME if value.tzinfo is None else Kind.TEXT
    if value.utcoffset() is None:
        return Kind.TIMESTAMP
    return Kind.TIMESTAMP_UTC if MINYEAR < value.year < MAXYEAR else Kind.TEXT


class Column:
    def __init__(self, nesting: int = _MAX_NESTING) -> None:
        """Lists and dicts that lie deeper than ``nesting`` are JSON."""
        self.kinds: set[Kind] = set()
        self.digits = self.scale = 0
        """How many digits the numbers need before the point, and how many after it."""
        self.element: Column | None = None
        self.members: dict[str, Column] = {}
        self._nesting = nesting
        self._least = self._greatest = 0

    def add(self, values: list[Any]) -> None:
        """Take account of values that ``plain(value, TYPED)`` has given."""
        classes = set(map(type, values))
        for cls in classes - {NoneType}:
            if cls in _BY_CLASS:
                self.kinds.add(_BY_CLASS[cls])
                continue
            alike: list[Any] = (
                values if len(classes) == 1 else [v for v in values if type(v) is cls]
            )
            if cls is int:
                self._add_integers(alike)
            elif cls is Decimal:
                self._add_decimals(alike)
            elif cls is not list and cls is not dict:
                self.kinds.update(map(_kind_of_moment, alike))
            elif not self._nesting:
                self.kinds.add(Kind.JSON)
            elif cls is list:
                self.kinds.add(Kind.LIST)
                self.element = self.element or Column(self._nesting - 1)
                self.element.add([member for value in alike for member in value])
            elif Kind.JSON not in self.kinds:
                self._add_dicts(alike)

    def _add_integers(self, values: list[int]) -> None:
        self.kinds.add(Kind.INT)
        self._least, self._greatest = min(self._least, *values), max(self._greatest, *values)
        self.digits = max(self.digits, len(str(max(-self._least, self._greatest))))

    def _add_decimals(self, values: list[Decimal]) -> None:
        self.kinds.add(Kind.DECIMAL)
        for value in values:
            if isinstance(exponent := value.as_tuple().exponent, str):  # NaN or infinity
                self.kinds.add(Kind.TEXT)
            else:
                self.digits = max(self.digits, value.adjusted() + 1)
                self.scale = max(self.scale, -exponent)

    def _add_dicts(self, values: list[dict[str, Any]]) -> None:
        """Dicts are a struct only if all have the same keys, so that none gains a key."""
        names = (self.members or values[0]).keys()
        if not (
            0 < len(names) <= _MAX_MEMBERS
            and all(value.keys() == names for value in values)
            and all(map(is_clean, names))
        ):
            self.kinds.add(Kind.JSON)
            self.members = {}
            return
        self.kinds.add(Kind.STRUCT)
        self.members = self.members or {name: Column(self._nesting - 1) for name in names}
        if any(list(value) != list(self.members) for value in values):
            self.members = dict(sorted(self.members.items()))
        for name, member in self.members.items():
            member.add([value[name] for value in values])

    @property
    def kind(self) -> Kind:
        kinds = self.kinds
        if not kinds:
            return Kind.NULL
        if kinds == {Kind.INT} and self._least >= -(2**63) and self._greatest < 2**63:
            return Kind.INT
        if kinds <= {Kind.INT, Kind.DECIMAL}:
            return Kind.DECIMAL if self.digits + self.scale <= MAX_DIGITS else Kind.TEXT
        if kinds <= {Kind.INT, Kind.FLOAT}:
            return Kind.FLOAT if max(-self._least, self._greatest) <= 2**53 else Kind.TEXT
        if len(kinds) > 1:
            return Kind.JSON if kinds <= _NESTED else Kind.TEXT
        if kinds <= _NESTED and any(inner.mixes_shapes() for inner in self._inner_columns()):
            return Kind.JSON
        return next(iter(kinds))

    def _inner_columns(self) -> list[Column]:
        return [self.element] if self.element else list(self.members.values())

    def mixes_shapes(self) -> bool:
        """Whether, as text, a list or a dict here could not be told from a text like it."""
        return bool(self.kinds & _NESTED and self.kinds - _NESTED)


def is_clean(text: str) -> bool:
    """Whether a text has neither NUL nor half of a surrogate pair, which no name may have."""
    return "\0" not in text and escaped(text) == text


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


def substitute_name(name: str, taken: Container[str], max_bytes: int) -> str:
    """For a field whose own name no column can have. It is the same in every run."""
    stem = escaped(name).replace("\0", "").encode()[: max_bytes - 9].decode(errors="ignore")
    checksum = zlib.crc32(name.encode(errors="surrogatepass"))
    while (substitute := f"{stem}_{checksum:08x}") in taken:
        checksum = (checksum + 1) % 2**32
    return substitute


def converted(values: list[Any], convert: Callable[[Any], Any] | None) -> list[Any]:
    return [None if value is None else convert(value) for value in values] if convert else values


class Table:
    """Rows that wait on disk, with a column for each field."""

    def __init__(
        self,
        *,
        room: int,
        first: Iterable[str] = (),
        known: Container[str] = (),
        nesting: int = _MAX_NESTING,
    ) -> None:
        """There is ``room`` for so many columns besides the ``first`` and the ``known``."""
        self.spool = Spool(self._survey)
        """Takes rows that ``plain(row, TYPED)`` has given."""
        self.columns = {name: Column(nesting) for name in first}
        """Complete once ``finish`` has been called."""
        self._room = room
        self._known = known
        self._nesting = nesting

    def finish(self) -> None:
        self._survey(self.spool.last_batch)
        if self.spool.count and not self.columns:  # rows without fields are still rows
            self.columns[EXTRA] = Column()

    def _survey(self, rows: list[dict[str, Any]]) -> None:
        for name, values in _values_by_field(rows).items():
            is_known = name in self._known
            if name not in self.columns and name != EXTRA and (self._room > 0 or is_known):
                self.columns[name] = Column(self._nesting)
                if not is_known:
                    self._room -= 1
            if name in self.columns and name != EXTRA:
                self.columns[name].add(values)
            else:
                self.columns.setdefault(EXTRA, Column()).kinds.add(Kind.JSON)

    def batches(self) -> Iterator[dict[str, list[Any]]]:
        """The values by column, a bounded number at a time."""
        for rows in self.spool.batches():
            yield from self.by_column(rows)

    def by_column(self, rows: list[dict[str, Any]]) -> Iterator[dict[str, list[Any]]]:
        """The same for some of the rows."""
        size = max(1, _BATCH_CELLS // max(1, len(self.columns)))
        names = self.columns.keys() - {EXTRA}
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            batch = {name: _values_of(name, some) for name in self.columns}
            if EXTRA in batch:
                batch[EXTRA] = [
                    {name: value for name, value in row.items() if name not in names} or None
                    for row in some
                ]
            yield batch

    def close(self) -> None:
        self.spool.close()


def _values_of(name: str, rows: list[dict[str, Any]]) -> list[Any]:
    return list(map(dict.get, rows, repeat(name)))


def _values_by_field(rows: list[dict[str, Any]]) -> Mapping[str, list[Any]]:
    names = dict.fromkeys(chain.from_iterable(rows))
    is_dense = len(names) * len(rows) <= 2 * sum(map(len, rows))
    if is_dense:
        return {name: _values_of(name, rows) for name in names}
    fields: defaultdict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            fields[name].append(value)
    return fields
