"""What a database must be able to do for a feed, and the SQL that all of them share."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar

import orjson

from ladon_scrapy.feeds.columns import Column, Kind
from ladon_scrapy.feeds.converters import Converter, as_text, converted
from ladon_scrapy.feeds.plain import json_bytes

ID, SEQ, PARENT = "_ladon_id", "_ladon_seq", "_ladon_parent"
"""The columns of a job's rows."""
WAIT_SECONDS = 120.0
"""For others to let go of a table."""
MARK = re.compile(r"Made by Ladon as ([^.]+)\.")
"""In a column's comment, which follows it through a rename or a dump, and goes when it does."""
Converters = Mapping[Kind, Converter]
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")
_INTEGER = re.compile(r"u?(tiny|small|big|huge)?int(eger)?", re.IGNORECASE)


@dataclass(frozen=True)
class Declared:
    """A column as the table has it."""

    type: str
    comment: str = ""
    default: str | None = None
    """An SQL expression."""

    @property
    def was_ours(self) -> bool:
        return MARK.search(self.comment) is not None

    @property
    def is_ours(self) -> bool:
        """Whether Ladon made it, and nobody has given it another type since."""
        mark = MARK.search(self.comment)
        return mark is not None and mark[1] == self.type

    def retyped(self, new_type: str) -> Declared:
        """What the user has added to the comment stays."""
        return Declared(new_type, MARK.sub(made_as(new_type).comment, self.comment), self.default)


def made_as(declared_type: str) -> Declared:
    return Declared(declared_type, f"Made by Ladon as {declared_type}.")


@dataclass(frozen=True)
class Target:
    """A column that is being loaded."""

    name: str
    type: str
    column: Column | None
    """What its type was taken from; ``None`` if the user chose the type."""

    def misfit(self, value: object, cause: object) -> ValueError:
        return ValueError(
            f"the value {value!r:.200} does not fit the column {self.name} ({self.type}): {cause}"
        )


Batch = Mapping[Target, list[Any]]


class Dialect(ABC):
    """One table, through a connection of the database's own DB-API driver."""

    types: ClassVar[Mapping[Kind, str]]
    """Spelt as the database reports them."""
    converters: ClassVar[Converters]
    to_text: ClassVar[Mapping[Kind, str]] = {
        Kind.TIMESTAMP: "replace(CAST({0} AS TEXT), ' ', 'T')",
        Kind.TIMESTAMP_UTC: "replace(CAST({0} AT TIME ZONE 'UTC' AS TEXT), ' ', 'T') || '+00:00'",
        Kind.DURATION: "CAST(extract(epoch FROM {0}) AS TEXT)",
    }
    """The SQL that gives a value's text, where a cast does not."""
    reserved_names: ClassVar[tuple[str, ...]] = ()
    max_name_bytes = 1000
    max_columns = 1000
    ignores_case = True
    has_schemas = True
    db: Any

    @abstractmethod
    def __init__(self, location: str, passwords: Mapping[str, str]) -> None: ...

    def choose(self, name: str) -> None:
        """``name`` may be ``schema.table``."""
        schema, dot, table = name.partition(".")
        self.schema: str | None = None
        self.name = name
        if dot and self.has_schemas:
            self.schema = schema
            self.name = table

    @property
    def table(self) -> str:
        """For use in SQL."""
        return f"{quote(self.schema)}.{quote(self.name)}" if self.schema else quote(self.name)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        cursor = self.db.execute(query, parameters) if parameters else self.db.execute(query)
        return list(cursor.fetchall())

    @abstractmethod
    def begin(self, *, to_commit: bool) -> None:
        """Start a transaction, for which other runs that write this table wait."""

    @contextmanager
    def little_memory(self) -> Iterator[None]:
        """Keep the database's memory flat in this block, or raise ``MemoryError``."""
        yield

    @abstractmethod
    def columns(self) -> dict[str, Declared]:
        """A table that does not exist has none. Raises ``ValueError`` for a view."""

    @abstractmethod
    def check_rights(self, rights: Collection[str]) -> None:
        """Raise unless the table allows these of SELECT, INSERT, UPDATE, DELETE and ALTER."""

    @abstractmethod
    def dependent_tables(self) -> list[str]:
        """Those with a row that deleting this table's rows would change, or be refused for."""

    # The table's shape

    def type_of(self, column: Column) -> str:
        return self.types[column.kind]

    def kind_of(self, declared_type: str) -> Kind:
        """Of a column that Ladon made."""
        name = declared_type.partition("(")[0]
        return next(kind for kind, own in self.types.items() if own == name and kind != Kind.NULL)

    def create(self, types: Mapping[str, str]) -> None:
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())
        self.db.execute(f"CREATE TABLE {self.table} ({columns})")
        for name, kind in types.items():
            self.comment(name, made_as(kind).comment)

    def add_column(self, name: str, declared_type: str) -> None:
        self.db.execute(f"ALTER TABLE {self.table} ADD {quote(name)} {declared_type}")
        self.comment(name, made_as(declared_type).comment)

    def retype(self, name: str, new: Declared, value: str) -> None:
        """Give a column another type, and the value of an SQL expression in each row."""
        self.db.execute(
            f"ALTER TABLE {self.table} ALTER {quote(name)} TYPE {new.type} USING {value}"
        )
        self.comment(name, new.comment)

    def comment(self, name: str, text: str) -> None:
        self.db.execute(f"COMMENT ON COLUMN {self.table}.{quote(name)} IS {literal(text)}")

    def is_in_use(self, name: str) -> bool:
        """Whether something of the user's could stand in the way of ``retype``."""
        return False

    @abstractmethod
    def ensure_index(self, name: str, *, unique: bool) -> None:
        """If the database needs one and allows it. It is unique only if the values are."""

    # Its rows

    def convert(self, target: Target, values: list[Any]) -> list[Any]:
        """The values as ``insert`` and ``update`` take them."""
        if target.column is None:
            return converted(values, lambda value: self.for_users_type(value, target.type))
        convert = self.converters.get(target.column.kind)
        return convert(values) if convert else values

    @abstractmethod
    def for_users_type(self, value: Any, declared_type: str) -> Any:
        """The value in a form from which the database converts it to that type."""

    @abstractmethod
    def insert(self, batches: Iterable[Batch]) -> None:
        """No statement may be needed to get the next batch."""

    @abstractmethod
    def update(self, batch: Batch, reset: Mapping[str, str]) -> None:
        """Change the rows with the batch's ids. ``reset`` has SQL for further columns."""

    @abstractmethod
    def _among(self, ids: list[str]) -> tuple[str, object]:
        """The SQL of a query for these ids, and its parameter."""

    def _table_before_parameter(self) -> str:
        return self.table

    def seqs_of(self, ids: list[str]) -> list[tuple[str, int]]:
        """The id and ``seq`` of each row with one of these ids."""
        among, parameter = self._among(ids)
        table = self._table_before_parameter()
        return self.rows(f"SELECT {ID}, {SEQ} FROM {table} WHERE {ID} IN ({among})", parameter)

    def delete(self, ids: list[str]) -> None:
        among, parameter = self._among(ids)
        table = self._table_before_parameter()
        self.db.execute(f"DELETE FROM {table} WHERE {ID} IN ({among})", [parameter])

    def has_rows(self, condition: str = "1 = 1") -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.table} WHERE {condition} LIMIT 1"))

    def newest_seq(self, job_id: str) -> int:
        rows = self.rows(
            f"SELECT {SEQ} FROM {self.table} WHERE {_is_of(job_id)} AND {SEQ} IS NOT NULL "
            f"ORDER BY {SEQ} DESC LIMIT 1"
        )
        return int(rows[0][0]) if rows else 0

    def ids(self, job_id: str) -> Iterator[str]:
        """Of all of a job's rows. No other statement may run until they have been read."""
        cursor = self._streaming_cursor()
        cursor.execute(f"SELECT {ID} FROM {self.table} WHERE {_is_of(job_id)}")
        while rows := cursor.fetchmany(10_000):
            yield from (row[0] for row in rows)

    def _streaming_cursor(self) -> Any:
        return self.db.cursor()


def _is_of(job_id: str) -> str:
    return f"{ID} LIKE {literal(job_id + ':%')}"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def names(batch: Batch) -> str:
    return ", ".join(quote(target.name) for target in batch)


def keep_trying(attempt: Callable[[], bool], pause: float) -> None:
    """Wait for others without queueing, since readers would have to queue behind."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not attempt():
        if time.monotonic() > deadline:
            raise TimeoutError(f"others have kept it locked for {WAIT_SECONDS:g} seconds")
        time.sleep(pause)


def json_text(value: list[Any] | dict[str, Any]) -> str:
    """Half of a surrogate pair is spelt out as in a text, since databases refuse its escape."""
    text = json_bytes(value).decode()
    return _ESCAPE.sub(lambda m: "\\" + m[0] if m[1] else m[0], text) if "\\ud" in text else text


def in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


def datetime_texts(moments: list[Any]) -> list[Any]:
    """As ``isoformat`` gives them, in a seventh of its time. They have no zone, or UTC.

    Not for times of day, of whose microseconds orjson drops a leading zero.
    """
    texts: list[Any] = orjson.loads(orjson.dumps(moments))
    return texts


def utc_texts(moments: list[Any]) -> list[Any]:
    return datetime_texts(converted(moments, in_utc))


def has_utc_form(value: object) -> bool:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        return False
    return MINYEAR < value.year < MAXYEAR


def interval_text(duration: timedelta) -> str:
    return f"{duration.days} days {duration.seconds}.{duration.microseconds:06} seconds"


def is_integer_type(declared_type: str) -> bool:
    return _INTEGER.fullmatch(declared_type) is not None


def input_text(value: Any, declared_type: str) -> str:
    """A value as one would type it for a column of this type, in PostgreSQL and in DuckDB."""
    if type(value) is str:
        return as_text(value)
    kind = declared_type.lower()
    if isinstance(value, list | dict):
        return json_text(value)
    if kind in ("json", "jsonb"):
        return json_text([value])[1:-1]
    if isinstance(value, timedelta) and kind.startswith("interval"):
        return interval_text(value)
    if kind.startswith("timestamp") and has_utc_form(value):
        return in_utc(value).isoformat()  # a type without a zone would drop the offset
    if isinstance(value, float | Decimal) and is_integer_type(kind) and _is_whole(Decimal(value)):
        return str(int(value))
    return as_text(value)


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number.adjusted() < 40 and number == number.to_integral_value()
