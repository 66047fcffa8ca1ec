"""The type of each column of a Parquet file or a database table, taken from all of its values.

A column collects only facts that do not depend on the order of its values. Its type is the
narrowest in which every value reads back equal, and text where there is none.
"""

import enum
import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import groupby, repeat
from types import NoneType
from typing import Any

from ladon_scrapy.feeds.converters import escaped
from ladon_scrapy.feeds.plain import JSON_SCALARS
from ladon_scrapy.feeds.rows import Row, Rows
from ladon_scrapy.feeds.spool import Spool

TYPED = JSON_SCALARS | {float, bytes, datetime, date, time, timedelta, Decimal}
"""The classes whose values a column takes as they are."""
EXTRA = "_ladon_extra"
"""The column that holds, as JSON, the fields for which a table has no room."""
MAX_DIGITS = 38  # of a decimal, in Arrow's decimal128 and in DuckDB
_MAX_NESTING = 16  # readers of Parquet refuse schemas that are very deep
_MAX_MEMBERS = 256
_BATCH_CELLS = 1_000_000
_LONGEST = timedelta(microseconds=2**63 - 1)
_EXACT = Context(prec=MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)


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


def _kind_of_datetime(value: datetime) -> Kind:
    if value.utcoffset() is None:
        return Kind.TIMESTAMP
    return Kind.TIMESTAMP_UTC if MINYEAR < value.year < MAXYEAR else Kind.TEXT


def _kind_of_time(value: time) -> Kind:
    return Kind.TIME if value.tzinfo is None else Kind.TEXT


def _kind_of_duration(value: timedelta) -> Kind:
    return Kind.DURATION if -_LONGEST < value < _LONGEST else Kind.TEXT


_BY_VALUE: dict[type, Callable[[Any], Kind]] = {
    datetime: _kind_of_datetime,
    time: _kind_of_time,
    timedelta: _kind_of_duration,
}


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
            elif cls in _BY_VALUE:  # grouped, since an enum's hash is slow
                self.kinds.update(kind for kind, _ in groupby(map(_BY_VALUE[cls], alike)))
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
        finite = list(filter(Decimal.is_finite, values))
        if len(finite) < len(values):
            self.kinds.add(Kind.TEXT)
        if finite:
            # Times zero, a number keeps only its exponent, which as_tuple() is slow to give.
            zeros = map(_EXACT.multiply, finite, repeat(Decimal(0)))
            self.scale = max(self.scale, -min(map(Decimal.adjusted, zeros)))
            self.digits = max(self.digits, max(map(Decimal.adjusted, finite)) + 1)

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


def substitute_name(name: str, taken: Container[str], max_bytes: int) -> str:
    """For a field whose own name no column can have. It is the same in every run."""
    stem = escaped(name).replace("\0", "").encode()[: max_bytes - 9].decode(errors="ignore")
    checksum = zlib.crc32(name.encode(errors="surrogatepass"))
    while (substitute := f"{stem}_{checksum:08x}") in taken:
        checksum = (checksum + 1) % 2**32
    return substitute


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
        self.spool = Spool(self._surveyed)
        """Takes rows that ``plain(row, TYPED)`` has given."""
        self.columns = {name: Column(nesting) for name in first}
        """Complete once ``finish`` has been called."""
        self._room = room
        self._known = known
        self._has_rows = False
        self._nesting = nesting

    def finish(self) -> None:
        self.spool.finish()
        if self._has_rows and not self.columns:  # rows without fields are still rows
            self.columns[EXTRA] = Column()

    def _surveyed(self, added: list[Row]) -> Rows:
        rows = Rows.of(added)
        values = rows.values_by_field()
        for name in dict.fromkeys([*added[0], *values]):  # in the order in which they first came
            is_known = name in self._known
            if name not in self.columns and name != EXTRA and (self._room > 0 or is_known):
                self.columns[name] = Column(self._nesting)
                if not is_known:
                    self._room -= 1
            if name in self.columns and name != EXTRA:
                self.columns[name].add(values[name])
            else:
                self.columns.setdefault(EXTRA, Column()).kinds.add(Kind.JSON)
        self._has_rows = True
        return rows

    def batches(self) -> Iterator[dict[str, list[Any]]]:
        """The values by column, a bounded number at a time."""
        for rows in self.spool.batches():
            yield from self.by_column(rows)

    def by_column(self, rows: Rows) -> Iterator[dict[str, list[Any]]]:
        """The same for some of the rows."""
        size = max(1, _BATCH_CELLS // max(1, len(self.columns)))
        names = self.columns.keys() - {EXTRA}
        for start in range(0, rows.count, size):
            some = rows.take(range(rows.count)[start : start + size])
            batch = {name: some.column(name) for name in self.columns}
            if EXTRA in batch:
                batch[EXTRA] = [fields or None for fields in some.fields_except(names)]
            yield batch

    def close(self) -> None:
        self.spool.close()
