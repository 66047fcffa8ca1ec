"""PostgreSQL. Nothing outlives a transaction, so a pooler such as PgBouncer may stand between."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar

import orjson

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.columns import Kind
from ladon_scrapy.feeds.converters import as_texts, each
from ladon_scrapy.feeds.tables import dialect
from ladon_scrapy.feeds.tables.dialect import ID, Batch, Converters, Declared, names, quote

_NOT_TABLES = {"v": "a view", "m": "a materialized view", "f": "a foreign table"}
_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_NUL = "\\u0000"
"""Stands for the one character that no text can have."""
_RELATION = "to_regclass(%s)"


def _texts(values: list[Any]) -> list[Any]:
    return _replaced(as_texts(values), {"\0": _NUL})


def _replaced(texts: list[Any], replacements: Mapping[str, str]) -> list[Any]:
    whole = "".join(filter(None, texts))
    for character, replacement in replacements.items():
        if character in whole:
            texts = [text and text.replace(character, replacement) for text in texts]
    return texts


def _bytea(value: bytes) -> str:
    return f"\\x{value.hex()}"


class Dialect(dialect.Dialect):
    """Every value is sent as text, which the column's type reads."""

    types: ClassVar[Mapping[Kind, str]] = {
        Kind.NULL: "text",
        Kind.BOOL: "boolean",
        Kind.INT: "bigint",
        Kind.FLOAT: "double precision",
        Kind.DECIMAL: "numeric",
        Kind.TEXT: "text",
        Kind.BYTES: "bytea",
        Kind.DATE: "date",
        Kind.TIME: "time without time zone",
        Kind.TIMESTAMP: "timestamp without time zone",
        Kind.TIMESTAMP_UTC: "timestamp with time zone",
        Kind.DURATION: "interval",
        Kind.JSON: "json",  # jsonb would refuse \u0000, and rewrite numbers
    }
    converters: ClassVar[Converters] = {
        **dict.fromkeys((Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.DECIMAL), each(str)),
        **dict.fromkeys((Kind.DATE, Kind.TIME), each(str)),
        Kind.TEXT: _texts,
        Kind.BYTES: each(_bytea),
        Kind.TIMESTAMP: dialect.datetime_texts,
        Kind.TIMESTAMP_UTC: dialect.utc_texts,
        Kind.DURATION: each(dialect.interval_text),
        Kind.JSON: each(dialect.json_text),
    }
    to_text: ClassVar[Mapping[Kind, str]] = {
        **dialect.Dialect.to_text,
        Kind.BYTES: "replace(encode({0}, 'base64'), chr(10), '')",
    }
    reserved_names = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    max_name_bytes = 63
    max_columns = 300  # a row must fit a page of 8 KB, in which a value takes up to 24 bytes
    ignores_case = False

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        self._psycopg = require_extra("postgresql")
        timeout = {} if "connect_timeout=" in location else {"connect_timeout": 15}
        self.db = self._psycopg.connect(
            location,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="UTF8",
            **timeout,
            **passwords,
        )
        self._is_alone = False

    def begin(self, *, to_commit: bool) -> None:
        self.db.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self._wait_for_locks(dialect.WAIT_SECONDS)
        self.db.execute(
            "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; "
            "SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on"
        )
        self._take_turn(self.name)
        if self.rows("SHOW transaction_read_only") == [("on",)]:
            raise PermissionError("the connection is read-only")

    def _wait_for_locks(self, seconds: float) -> None:
        self.db.execute(f"SET LOCAL lock_timeout = {round(seconds * 1000)}")

    def _take_turn(self, name: str) -> None:
        self.db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"ladon {name}"])

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self.db.execute("SAVEPOINT ladon")
        try:
            yield
        except self._psycopg.Error:
            if not self.db.broken:
                self.db.execute("ROLLBACK TO ladon; RELEASE ladon")
            raise
        self.db.execute("RELEASE ladon")

    def columns(self) -> dict[str, Declared]:
        query = f"SELECT relkind FROM pg_class WHERE oid = {_RELATION}"
        for (kind,) in self.rows(query, self.table):
            if kind not in ("r", "p"):
                raise ValueError(f"{self.name} is {_NOT_TABLES.get(kind, 'taken')}, not a table")
        query = f"""SELECT attname, format_type(atttypid, atttypmod),
                coalesce(col_description(attrelid, attnum), ''),
                CASE WHEN atthasdef OR attidentity != '' THEN 'DEFAULT' END
            FROM pg_attribute WHERE attrelid = {_RELATION} AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum"""
        return {name: Declared(*facts) for name, *facts in self.rows(query, self.table)}

    @cached_property
    def _is_owner(self) -> bool:
        query = f"SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = {_RELATION}"
        return bool(self.rows(query, self.table)[0][0])

    def check_rights(self, rights: Collection[str]) -> None:
        lacking = [right for right in rights if not self._has_right(right)]
        if "ALTER" in lacking:
            raise PermissionError(f"only its owner can add a job's columns, such as {ID}")
        if lacking:
            raise PermissionError(f"the role lacks the right to {' and '.join(lacking)}")
        if self.rows("SELECT row_security_active(%s::text)", self.table)[0][0]:
            raise PermissionError("row security applies to the role; use one that it does not")
        query = f"""SELECT relname FROM pg_attrdef
            JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
            JOIN pg_class ON refclassid = 'pg_class'::regclass AND refobjid = pg_class.oid
            WHERE adrelid = {_RELATION} AND CASE relkind
                WHEN 'S' THEN NOT has_sequence_privilege(pg_class.oid, 'USAGE, UPDATE') END"""
        for (sequence,) in self.rows(query, self.table):
            raise PermissionError(f"the role lacks the right to use the sequence {sequence}")

    def _has_right(self, right: str) -> bool:
        if right == "ALTER":
            return self._is_owner
        function = "has_table_privilege" if right == "DELETE" else "has_any_column_privilege"
        return bool(self.rows(f"SELECT {function}(%s::text, %s)", self.table, right)[0][0])

    def dependent_tables(self) -> list[str]:
        """A key that is checked at the commit may find the same values in the new rows."""
        query = f"""SELECT conrelid::regclass::text, attname,
                has_column_privilege(conrelid, attnum, 'SELECT')
                AND has_schema_privilege(connamespace, 'USAGE')
                AND NOT row_security_active(conrelid)
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
            WHERE confrelid = {_RELATION} AND conrelid != confrelid
            AND NOT (confdeltype = 'a' AND condeferred)"""
        return [
            table
            for table, column, is_visible in self.rows(query, self.table)
            if not is_visible
            or self.rows(f"SELECT 1 FROM {table} WHERE {quote(column)} IS NOT NULL LIMIT 1")
        ]

    def create(self, types: Mapping[str, str]) -> None:
        query = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
        if self.schema and not self.rows(query, self.schema):
            self._take_turn(f"{self.schema}.")
            self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self.schema)}")
        super().create(types)

    def add_column(self, name: str, declared_type: str) -> None:
        self._lock_out_readers(f"add the column {name}")
        super().add_column(name, declared_type)

    def retype(self, name: str, new: Declared, value: str) -> None:
        self._lock_out_readers(f"make the column {name} {new.type}")
        super().retype(name, new, value)

    def _lock_out_readers(self, purpose: str) -> None:
        """``ALTER TABLE`` would wait for an open reader, and every new reader would wait for it."""
        if not self._is_owner:
            raise PermissionError(f"only the table's owner can {purpose}")

        def attempt() -> bool:
            try:
                with self._savepoint():
                    self._wait_for_locks(0.05)
                    self.db.execute(f"LOCK TABLE {self.table} IN ACCESS EXCLUSIVE MODE")
            except self._psycopg.errors.LockNotAvailable:
                return False
            return True

        if not self._is_alone:
            dialect.keep_trying(attempt, 0.5)
            self._wait_for_locks(dialect.WAIT_SECONDS)
            self._is_alone = True

    def is_in_use(self, name: str) -> bool:
        query = f"""SELECT 1 FROM pg_attribute WHERE attrelid = {_RELATION} AND attname = %s
            AND (attnotnull OR EXISTS (SELECT FROM pg_depend WHERE refobjid = attrelid
                AND refclassid = 'pg_class'::regclass AND refobjsubid = attnum))"""
        return not self._is_owner or bool(self.rows(query, self.table, name))

    def ensure_index(self, name: str, *, unique: bool) -> None:
        query = f"""SELECT 1 FROM pg_index JOIN pg_attribute
            ON attrelid = indrelid AND attnum = indkey[0]
            WHERE indrelid = {_RELATION} AND attname = %s AND indpred IS NULL AND indisvalid"""
        if not self._is_owner or self.rows(query, self.table, name):
            return
        errors = self._psycopg.errors
        if unique:  # which a partitioned table does not support
            with suppress(errors.UniqueViolation, errors.FeatureNotSupported), self._savepoint():
                self.db.execute(f"CREATE UNIQUE INDEX ON {self.table} ({name})")
                return
        self.db.execute(f"CREATE INDEX ON {self.table} ({name})")

    def for_users_type(self, value: Any, declared_type: str) -> str:
        if isinstance(value, bytes) and declared_type == "bytea":
            return _bytea(value)
        if isinstance(value, list) and declared_type.endswith("[]"):
            return self._array(value, declared_type.removesuffix("[]"))
        return dialect.input_text(value, declared_type).replace("\0", _NUL)

    def _array(self, value: Any, element_type: str) -> str:
        if isinstance(value, list):
            return "{" + ",".join(self._array(member, element_type) for member in value) + "}"
        if value is None:
            return "NULL"
        text = self.for_users_type(value, element_type)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    def insert(self, batches: Iterable[Batch]) -> None:
        """PostgreSQL's message has the column and the value, or the constraint and the row.

        A ``COPY`` stays open until the next one is ready, so that the server works meanwhile. With
        one for all batches, libpq would hold in memory whatever a slow server had not yet read.
        """
        with ExitStack() as open_copy:
            for batch in batches:
                lines = _copy_lines(batch)
                open_copy.close()
                statement = f"COPY {self.table} ({names(batch)}) FROM STDIN"
                open_copy.enter_context(self.db.cursor().copy(statement)).write(lines)

    def update(self, batch: Batch, reset: Mapping[str, str]) -> None:
        try:
            with self._savepoint():
                self._update(batch, reset)
        except self._psycopg.DataError:  # which names no column
            self._raise_misfit(batch)
            raise

    def _update(self, batch: Batch, reset: Mapping[str, str]) -> None:
        values = {
            target.name: f"CAST(_ladon_row ->> {number} AS {self._base_types[target.name]})"
            for number, target in enumerate(batch)
        }
        condition = f"{ID} = {values.pop(ID)}"
        changes = ", ".join(f"{quote(name)} = {sql}" for name, sql in {**values, **reset}.items())
        start = f"UPDATE {self.table} SET {changes}".replace("%", "%%")
        rows = orjson.dumps(list(zip(*batch.values(), strict=True))).decode()
        source = "jsonb_array_elements(%s::jsonb) AS _ladon_rows (_ladon_row)"
        self.db.execute(f"{start} FROM {source} WHERE {condition}", [rows])

    @cached_property
    def _base_types(self) -> dict[str, str]:
        """Without a length: a cast cuts a text that is too long, and an assignment refuses it."""
        query = f"""SELECT attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), -1)
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = {_RELATION}"""
        return dict(self.rows(query, self.table))

    def _raise_misfit(self, batch: Batch) -> None:
        """Find the value for which an update failed, by trying ever fewer."""
        key = next(target for target in batch if target.name == ID)
        for target in batch:
            if target.column is not None or target is key:
                continue
            ids, values = batch[key], batch[target]
            error = self._error_of({key: ids, target: values})
            while error and len(ids) > 1:
                half = len(ids) // 2
                first = self._error_of({key: ids[:half], target: values[:half]})
                part = slice(half) if first else slice(half, None)
                ids, values = ids[part], values[part]
            if error:
                raise target.misfit(values[0], self._error_of({key: ids, target: values}))

    def _error_of(self, batch: Batch) -> str | None:
        try:
            with self._savepoint():
                self._update(batch, {})
        except self._psycopg.DataError as error:
            return str(error.diag.message_primary)
        except self._psycopg.IntegrityError:  # of a row that is only partly changed
            pass
        return None

    def _among(self, ids: list[str]) -> tuple[str, object]:
        return "SELECT jsonb_array_elements_text(%s::jsonb)", orjson.dumps(ids).decode()

    def _table_before_parameter(self) -> str:
        return self.table.replace("%", "%%")

    def _streaming_cursor(self) -> Any:
        return self.db.cursor("ladon_ids")


def _copy_lines(batch: Batch) -> bytes:
    rows = zip(*map(_copy_cells, batch.values()), strict=True)
    return ("\n".join(map("\t".join, rows)) + "\n").encode()


def _copy_cells(texts: list[str | None]) -> list[str]:
    """A column in the text format of ``COPY``."""
    return ["\\N" if text is None else text for text in _replaced(texts, _COPY_ESCAPES)]
