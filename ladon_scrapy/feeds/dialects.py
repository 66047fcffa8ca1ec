"""Where SQLite, DuckDB and PostgreSQL differ. Each is reached through its own DB-API driver."""

import math
import re
import sqlite3
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, timedelta
from operator import methodcaller
from pathlib import Path
from typing import Any, ClassVar

from ladon.base import files
from ladon.base.extras import require_extra
from ladon_scrapy.feeds.arrow import arrow_type
from ladon_scrapy.feeds.columns import MAX_DIGITS, Column, Kind, as_text

WAIT_SECONDS = 120
"""For another writer to finish."""
DUCKDB_MEMORY = "128MB"
Converters = dict[Kind, Callable[[Any], Any]]
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _json(value: object) -> str:
    """Half of a surrogate pair is spelt out as in a text, since databases refuse its escape."""
    text = as_text(value)
    return _ESCAPE.sub(lambda m: "\\" + m[0] if m[1] else m[0], text) if "\\ud" in text else text


class Dialect(ABC):
    """A connection to one kind of database."""

    types: ClassVar[dict[Kind, str]] = {
        Kind.NULL: "TEXT",
        Kind.BOOL: "BOOLEAN",
        Kind.INT: "BIGINT",
        Kind.FLOAT: "DOUBLE PRECISION",
        Kind.DECIMAL: "NUMERIC",
        Kind.TEXT: "TEXT",
        Kind.BYTES: "BLOB",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        Kind.TIMESTAMP: "TIMESTAMP",
        Kind.TIMESTAMP_UTC: "TIMESTAMPTZ",
        Kind.DURATION: "INTERVAL",
        Kind.JSON: "JSON",
    }
    converters: ClassVar[Converters] = {
        Kind.FLOAT: float,
        Kind.TEXT: as_text,
        Kind.JSON: _json,
        Kind.TIMESTAMP_UTC: lambda value: value.astimezone(UTC),
    }
    to_text: ClassVar[dict[Kind, str]] = {
        Kind.TIMESTAMP: "replace(CAST({0} AS TEXT), ' ', 'T')",
        Kind.TIMESTAMP_UTC: "replace(CAST({0} AT TIME ZONE 'UTC' AS TEXT), ' ', 'T') || '+00:00'",
        Kind.DURATION: "CAST(extract(epoch FROM {0}) AS TEXT)",
    }
    """The SQL that gives a value's text, where a cast does not."""
    reserved_names: ClassVar[tuple[str, ...]] = ()
    max_name_bytes = 1000
    max_columns = 1000
    ignores_case = True
    db: Any

    @abstractmethod
    def __init__(self, location: str, passwords: Mapping[str, str]) -> None: ...

    @abstractmethod
    def begin(self, table: str) -> None:
        """Start a transaction, for which other runs that write this table wait."""

    @abstractmethod
    def columns(self, table: str) -> dict[str, str]:
        """The declared type of each column. A table that does not exist has none."""

    @abstractmethod
    def insert(
        self, table: str, columns: Mapping[str, Column], batches: Iterable[list[list[Any]]]
    ) -> None:
        """Each batch has a list of values for each column."""

    @contextmanager
    def little_memory(self) -> Iterator[None]:
        """Keep the database's memory flat in this block, or raise ``MemoryError``."""
        yield

    def type_of(self, column: Column) -> str:
        return self.types[column.kind]

    def retype(self, table: str, name: str, kind: str, value: str) -> None:
        """Give a column another type, and the value of an SQL expression in each row."""
        self.db.execute(f"ALTER TABLE {quote(table)} ALTER {quote(name)} TYPE {kind} USING {value}")


class Sqlite(Dialect):
    # A column whose type has no TEXT in its name would round a decimal to a float.
    types = Dialect.types | {Kind.INT: "INTEGER", Kind.FLOAT: "REAL", Kind.DECIMAL: "DECIMAL TEXT"}
    converters = Dialect.converters | {
        **dict.fromkeys((Kind.DATE, Kind.TIME, Kind.TIMESTAMP), methodcaller("isoformat")),
        Kind.DECIMAL: str,
        Kind.FLOAT: lambda value: "NaN" if math.isnan(value) else float(value),  # or it is NULL
        Kind.TIMESTAMP_UTC: lambda value: value.astimezone(UTC).isoformat(),
        Kind.DURATION: timedelta.total_seconds,
    }
    to_text: ClassVar[dict[Kind, str]] = {
        Kind.BOOL: "CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {0} END",
        **dict.fromkeys((Kind.FLOAT, Kind.BYTES, Kind.DURATION), "as_text({0})"),
    }

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        self.db = sqlite3.connect(location, timeout=WAIT_SECONDS, isolation_level=None)
        self.db.create_function("as_text", 1, lambda v: None if v is None else as_text(v))

    def begin(self, table: str) -> None:
        self.db.execute("BEGIN IMMEDIATE")

    def columns(self, table: str) -> dict[str, str]:
        return dict(self.db.execute("SELECT name, type FROM pragma_table_xinfo(?)", (table,)))

    def insert(
        self, table: str, columns: Mapping[str, Column], batches: Iterable[list[list[Any]]]
    ) -> None:
        sql = f"INSERT INTO {_into(table, columns)} VALUES ({', '.join('?' * len(columns))})"
        for batch in batches:
            self.db.executemany(sql, zip(*batch, strict=True))

    def retype(self, table: str, name: str, kind: str, value: str) -> None:
        table, name = quote(table), quote(name)
        self.db.execute(f"ALTER TABLE {table} ADD _ladon_new {kind}")
        self.db.execute(f"UPDATE {table} SET _ladon_new = {value}")
        self.db.execute(f"ALTER TABLE {table} DROP {name}")
        self.db.execute(f"ALTER TABLE {table} RENAME _ladon_new TO {name}")


class Duckdb(Dialect):
    to_text = Dialect.to_text | {Kind.BYTES: "to_base64({0})"}

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        duckdb, self._arrow = require_extra("duckdb"), require_extra("parquet")
        if not (path := Path(location)).exists():  # a kill must not leave half of a header
            with tempfile.TemporaryDirectory() as folder, files.Draft.beside(path) as draft:
                duckdb.connect(empty := Path(folder, "empty.duckdb")).close()
                draft.path.write_bytes(empty.read_bytes())
                with suppress(FileExistsError):
                    files.publish_new(draft.path, path)
        deadline = time.monotonic() + WAIT_SECONDS
        while not hasattr(self, "db"):  # only one process at a time can open the file
            try:
                self.db = duckdb.connect(location)
            except duckdb.IOException as error:
                if "lock" not in str(error).replace(location, "") or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def begin(self, table: str) -> None:
        self.db.execute("BEGIN")

    def columns(self, table: str) -> dict[str, str]:
        query = """SELECT column_name, data_type FROM duckdb_columns()
            WHERE database_name = current_database() AND schema_name = current_schema()
            AND lower(table_name) = lower(?) ORDER BY column_index"""
        return dict(self.db.execute(query, [table]).fetchall())

    @contextmanager
    def little_memory(self) -> Iterator[None]:
        """DuckDB keeps what it has written in memory, up to most of the machine's."""
        self.db.execute(f"SET memory_limit = '{DUCKDB_MEMORY}'")
        try:
            yield
        except require_extra("duckdb").OutOfMemoryException as error:
            raise MemoryError from error
        self.db.execute("RESET memory_limit")  # a commit that fails could not be tried again

    def type_of(self, column: Column) -> str:
        if column.kind is Kind.DECIMAL:
            return f"DECIMAL({MAX_DIGITS},{column.scale})"
        return super().type_of(column)

    def insert(
        self, table: str, columns: Mapping[str, Column], batches: Iterable[list[list[Any]]]
    ) -> None:
        arrow, types = self._arrow, [arrow_type(column) for column in columns.values()]
        for batch in batches:
            arrays = {f"c{n}": arrow.array(values, types[n]) for n, values in enumerate(batch)}
            # DuckDB finds this variable by its name. A registered table is kept until the commit.
            _ladon_batch = arrow.table(arrays)
            self.db.execute(f"INSERT INTO {_into(table, columns)} SELECT * FROM _ladon_batch")


class Postgresql(Dialect):
    # The type json keeps its text. jsonb would refuse \u0000, and rewrite numbers.
    types = Dialect.types | {Kind.BYTES: "BYTEA"}
    converters = Dialect.converters | {Kind.TEXT: lambda v: as_text(v).replace("\0", "\\u0000")}
    to_text = Dialect.to_text | {Kind.BYTES: "replace(encode({0}, 'base64'), chr(10), '')"}
    reserved_names = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    max_name_bytes = 63
    max_columns = 300  # a row must fit a page of 8 KB, in which a value takes up to 24 bytes
    ignores_case = False

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        timeout = {} if "connect_timeout=" in location else {"connect_timeout": 15}
        self.db = require_extra("postgresql").connect(
            location, autocommit=True, client_encoding="UTF8", **timeout, **passwords
        )

    def begin(self, table: str) -> None:
        self.db.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.db.execute(f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SET LOCAL DateStyle = ISO")
        self.db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"ladon {table}"])

    def columns(self, table: str) -> dict[str, str]:
        query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        return dict(self.db.execute(query, [quote(table)]).fetchall())

    def insert(
        self, table: str, columns: Mapping[str, Column], batches: Iterable[list[list[Any]]]
    ) -> None:
        with self.db.cursor().copy(f"COPY {_into(table, columns)} FROM STDIN") as copy:
            for batch in batches:
                for row in zip(*batch, strict=True):
                    copy.write_row(row)


def _into(table: str, names: Iterable[str]) -> str:
    return f"{quote(table)} ({', '.join(map(quote, names))})"


DIALECTS: dict[str, type[Dialect]] = {"sqlite": Sqlite, "duckdb": Duckdb, "postgresql": Postgresql}
