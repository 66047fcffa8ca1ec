"""DuckDB."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import orjson
lazy import pyarrow as arrow

from ladon.base import files
from ladon.base.extras import require_extra
from ladon_scrapy.feeds.arrow import arrow_type
from ladon_scrapy.feeds.columns import MAX_DIGITS, Column, Kind
from ladon_scrapy.feeds.converters import as_texts, each
from ladon_scrapy.feeds.tables import dialect
from ladon_scrapy.feeds.tables.dialect import (
    ID,
    Batch,
    Converters,
    Declared,
    Target,
    literal,
    names,
    quote,
)

MEMORY_LIMIT = "128MB"
_IS_NESTED = re.compile(r"(STRUCT|MAP)\(|.*\]\Z").match


class Dialect(dialect.Dialect):
    types: ClassVar[Mapping[Kind, str]] = {
        Kind.NULL: "VARCHAR",
        Kind.BOOL: "BOOLEAN",
        Kind.INT: "BIGINT",
        Kind.FLOAT: "DOUBLE",
        Kind.DECIMAL: "DECIMAL",
        Kind.TEXT: "VARCHAR",
        Kind.BYTES: "BLOB",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        Kind.TIMESTAMP: "TIMESTAMP",
        Kind.TIMESTAMP_UTC: "TIMESTAMP WITH TIME ZONE",
        Kind.DURATION: "INTERVAL",
        Kind.JSON: "JSON",
    }
    converters: ClassVar[Converters] = {
        Kind.FLOAT: each(float),
        Kind.TEXT: as_texts,
        Kind.JSON: each(dialect.json_text),
        Kind.TIMESTAMP_UTC: each(dialect.in_utc),
    }
    to_text: ClassVar[Mapping[Kind, str]] = {
        **dialect.Dialect.to_text,
        Kind.BYTES: "to_base64({0})",
    }

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        self._duckdb = require_extra("duckdb")
        require_extra("parquet")
        if not Path(location).exists():
            self._make_file(Path(location))

        def attempt() -> bool:  # only one process at a time can open the file
            try:
                self.db = self._duckdb.connect(location)
            except self._duckdb.IOException as error:
                if "lock" not in str(error).replace(location, ""):
                    raise
                return False
            return True

        dialect.keep_trying(attempt, 0.1)
        self._database, self._default_schema = self.rows(
            "SELECT current_database(), current_schema()"
        )[0]

    def _make_file(self, path: Path) -> None:
        """A kill must not leave half of a header."""
        with tempfile.TemporaryDirectory() as folder, files.Draft.beside(path) as draft:
            empty = Path(folder, "empty.duckdb")
            self._duckdb.connect(empty).close()
            draft.path.write_bytes(empty.read_bytes())
            with suppress(FileExistsError):
                files.publish_new(draft.path, path)

    @property
    def _schema(self) -> str:
        """In full, since a schema may have the name of its file."""
        return f"{quote(self._database)}.{quote(self.schema or self._default_schema)}"

    @property
    def table(self) -> str:
        return f"{self._schema}.{quote(self.name)}"

    def _catalog(self, what: str, source: str, table: str = "table_name") -> list[Any]:
        """The table's rows in one of the catalog's functions."""
        query = f"""SELECT {what} FROM {source} WHERE database_name = current_database()
            AND lower(schema_name) = lower({literal(self.schema or self._default_schema)})
            AND lower({table}) = lower({literal(self.name)})"""
        return self.rows(query)

    def begin(self, *, to_commit: bool) -> None:
        self.db.execute("BEGIN")

    @contextmanager
    def little_memory(self) -> Iterator[None]:
        """DuckDB keeps what it has written in memory, up to most of the machine's."""
        self.db.execute(f"SET memory_limit = '{MEMORY_LIMIT}'")
        try:
            yield
        except self._duckdb.OutOfMemoryException as error:
            raise MemoryError from error
        self.db.execute("RESET memory_limit")  # a commit that fails could not be tried again

    def columns(self) -> dict[str, Declared]:
        if self._catalog("1", "duckdb_views()", "view_name"):
            raise ValueError(f"{self.name} is a view, not a table")
        what = "column_index, column_name, data_type, coalesce(comment, ''), column_default"
        rows = sorted(self._catalog(what, "duckdb_columns()"))
        return {name: Declared(*facts) for _, name, *facts in rows}

    def check_rights(self, rights: Collection[str]) -> None:
        """Whoever could open the file has them all."""

    def dependent_tables(self) -> list[str]:
        what = "table_name, constraint_column_names[1]"
        return [
            table
            for table, column in self._catalog(what, "duckdb_constraints()", "referenced_table")
            if table.lower() != self.name.lower()
            and self.rows(
                f"SELECT 1 FROM {self._schema}.{quote(table)} "
                f"WHERE {quote(column)} IS NOT NULL LIMIT 1"
            )
        ]

    def type_of(self, column: Column) -> str:
        if column.kind is Kind.DECIMAL:
            return f"DECIMAL({MAX_DIGITS},{column.scale})"
        return super().type_of(column)

    def create(self, types: Mapping[str, str]) -> None:
        self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
        super().create(types)

    def is_in_use(self, name: str) -> bool:
        constraints = self._catalog("constraint_column_names", "duckdb_constraints()")
        return any(name in columns for (columns,) in constraints)

    def retype(self, name: str, new: Declared, value: str) -> None:
        """DuckDB changes no type while the table has an index, even one that this transaction
        has dropped. So such a table is made again, from its own statements.
        """
        indexes = self._catalog("index_name, sql, comment", "duckdb_indexes()")
        if not indexes:
            super().retype(name, new, value)
            return
        statement, comment = self._catalog("sql, comment", "duckdb_tables()")[0]
        columns = self.columns()
        is_generated = dict(self._catalog("column_name, is_generated", "duckdb_columns()"))
        self.db.execute(f"CREATE TEMPORARY TABLE _ladon_copy AS FROM {self.table}")
        self.db.execute(f"DROP TABLE {self.table}")
        self.db.execute(statement)
        super().retype(name, new, "NULL")
        stored = [column for column in columns if not is_generated[column]]
        values = [value if column == name else quote(column) for column in stored]
        self.db.execute(
            f"INSERT INTO {self.table} ({', '.join(map(quote, stored))}) "
            f"SELECT {', '.join(values)} FROM _ladon_copy"
        )
        self.db.execute("DROP TABLE _ladon_copy")
        for column, declared in columns.items():
            if declared.comment and column != name:
                self.comment(column, declared.comment)
        if comment:
            self.db.execute(f"COMMENT ON TABLE {self.table} IS {literal(comment)}")
        for index, statement, comment in indexes:
            self.db.execute(statement)
            if comment:
                self.db.execute(
                    f"COMMENT ON INDEX {self._schema}.{quote(index)} IS {literal(comment)}"
                )

    def ensure_index(self, name: str, *, unique: bool) -> None:
        """DuckDB holds a whole index in memory, and scans a column quickly without one."""

    def for_users_type(self, value: Any, declared_type: str) -> str:
        if isinstance(value, bytes) and declared_type == "BLOB":
            return "".join(f"\\x{byte:02X}" for byte in value)
        return dialect.input_text(value, declared_type)

    def insert(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            data = _arrow_table(batch)
            rows = self._checked_rows(batch, data)
            self._execute_on(data, f"INSERT INTO {self.table} ({names(batch)}) {rows}")

    def update(self, batch: Batch, reset: Mapping[str, str]) -> None:
        """Only columns that differ are set. To set one that has an index, DuckDB deletes the row
        and inserts it again, which a foreign key does not allow.
        """
        data = _arrow_table(batch)
        rows = self._checked_rows(batch, data)
        values = {t.name: f"fresh.{quote(t.name)}" for t in batch if t.name != ID} | dict(reset)
        tests = [f"bool_or(held.{quote(n)} IS DISTINCT FROM {sql})" for n, sql in values.items()]
        join = f"({rows}) AS fresh WHERE held.{ID} = fresh.{ID}"
        query = f"SELECT {', '.join(tests)} FROM {self.table} AS held, {join}"
        differs = dict(zip(values, self._execute_on(data, query)[0], strict=True))
        changes = ", ".join(f"{quote(n)} = {sql}" for n, sql in values.items() if differs[n])
        if changes:
            self._execute_on(data, f"UPDATE {self.table} AS held SET {changes} FROM {join}")

    def _execute_on(self, data: Any, query: str) -> list[Any]:
        """Run a query in which ``_ladon_batch`` is this Arrow table."""
        # DuckDB finds this variable by its name. A registered table is kept until the commit.
        _ladon_batch = data
        return list(self.db.execute(query).fetchall())

    def _checked_rows(self, batch: Batch, data: Any) -> str:
        """The query for the batch's rows. DuckDB's own errors name no column, or no value."""
        for target, values in batch.items():
            if target.column is None:
                self._check_type(target, values)
        casts = (f"{_cast(t, f'c{n}', 'CAST')} AS {quote(t.name)}" for n, t in enumerate(batch))
        rows = f"SELECT {', '.join(casts)} FROM _ladon_batch"
        self._check_constraints(batch, data, rows)
        return rows

    def _check_type(self, target: Target, values: list[Any]) -> None:
        condition = f"{_cast(target, 'c0', 'TRY_CAST')} IS NULL"
        if dialect.is_integer_type(target.type):  # a cast would round
            condition += " OR TRY_CAST(c0 AS DOUBLE) % 1 != 0"
        query = f"SELECT c0 FROM _ladon_batch WHERE c0 IS NOT NULL AND ({condition}) LIMIT 1"
        for (value,) in self._execute_on(_arrow_table({target: values}), query):
            raise target.misfit(value, "it cannot be converted")

    def _check_constraints(self, batch: Batch, data: Any, rows: str) -> None:
        targets = {target.name: target for target in batch}
        for expression, columns in self._checks:
            if columns and targets.keys() >= set(columns):
                value = f"CAST({quote(columns[0])} AS VARCHAR)"
                query = f"SELECT {value} FROM ({rows}) WHERE NOT {expression} LIMIT 1"
                for (text,) in self._execute_on(data, query):
                    raise targets[columns[0]].misfit(text, f"it fails CHECK {expression}")

    @cached_property
    def _checks(self) -> list[tuple[str, list[str]]]:
        rows = self._catalog("expression, constraint_column_names", "duckdb_constraints()")
        return [(expression, columns) for expression, columns in rows if expression]

    def _among(self, ids: list[str]) -> tuple[str, object]:
        return "SELECT unnest(CAST(CAST(? AS JSON) AS VARCHAR[]))", orjson.dumps(ids).decode()

    def _streaming_cursor(self) -> Any:
        return self.db  # a cursor would be another connection, outside the transaction


def _arrow_table(batch: Batch) -> Any:
    """With the columns c0, c1 and so on."""
    arrays = [
        arrow.array(values, arrow_type(target.column) if target.column else arrow.string())
        for target, values in batch.items()
    ]
    return arrow.table({f"c{number}": array for number, array in enumerate(arrays)})


def _cast(target: Target, value: str, function: str) -> str:
    if _IS_NESTED(target.type):
        value = f"{function}({value} AS JSON)"
    return f"{function}({value} AS {target.type})"
