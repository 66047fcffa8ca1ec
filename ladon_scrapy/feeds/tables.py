"""Loading rows into a database table, whose columns are added and widened to fit them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ladon_scrapy.feeds.columns import (
    EXTRA,
    Column,
    Kind,
    Table,
    converted,
    is_clean,
    substitute_name,
)
from ladon_scrapy.feeds.dialects import Dialect, quote
from ladon_scrapy.feeds.spool import Spool

ID, SEQ, PARENT = "_ladon_id", "_ladon_seq", "_ladon_parent"
"""The columns of a job's rows. Since a table says what it has, the job notes nothing of it."""
_OWN = (ID, SEQ, PARENT, EXTRA)
_DECLARED = {
    Kind.BOOL: r"bool(ean)?",
    Kind.INT: r"(big|small)?int(eger)?",
    Kind.FLOAT: r"real|float|double( precision)?",
    Kind.DECIMAL: r"(decimal|numeric)\b.*",
    Kind.TEXT: r"text|varchar|character varying",
    Kind.BYTES: r"blob|bytea",
    Kind.DATE: r"date",
    Kind.TIME: r"time( without time zone)?",
    Kind.TIMESTAMP: r"timestamp( without time zone)?",
    Kind.TIMESTAMP_UTC: r"timestamptz|timestamp with time zone",
    Kind.DURATION: r"interval",
    Kind.JSON: r"jsonb?",
}


def _kind_of(declared: str) -> Kind | None:
    """``None`` for a type of the user's own choice, to which the database converts values."""
    return next((k for k, names in _DECLARED.items() if re.fullmatch(names, declared, re.I)), None)


class SqlTable:
    """One table, within one transaction."""

    def __init__(self, dialect: Dialect, name: str) -> None:
        self._dialect, self._name, self._table = dialect, name, quote(name)
        self._execute = dialect.db.execute
        dialect.begin(name)
        self.declared = dialect.columns(name)

    def check_writable(self) -> None:
        """Raise unless the table could be changed. The transaction must not be committed."""
        if self.declared:
            self._execute(f"DELETE FROM {self._table} WHERE 1 = 0")
        else:
            self._execute(f"CREATE TABLE {self._table} ({EXTRA} TEXT)")

    def has_rows(self, condition: str = "1 = 1") -> bool:
        query = f"SELECT 1 FROM {self._table} WHERE {condition} LIMIT 1"
        return bool(self.declared and self._execute(query).fetchall())

    def position(self, job_id: str) -> int:
        """The ``seq`` of the latest record that the table has from a job."""
        if SEQ not in self.declared or ID not in self.declared:
            return 0
        prefix = job_id.replace("'", "''")
        query = f"SELECT max({SEQ}) FROM {self._table} WHERE {ID} LIKE '{prefix}:%'"
        return self._execute(query).fetchall()[0][0] or 0

    def load(self, spool: Spool, first: list[str], *, overwrite: bool, update: bool) -> None:
        """Insert the rows, in place of all others or, with ``update``, those with their ids."""
        room = self._dialect.max_columns - len(self.declared)
        rows = Table(spool, room=room, first=first, known={*self.declared, *_OWN}, nesting=0)
        columns = dict(
            zip(self._column_names(list(rows.columns)), rows.columns.values(), strict=True)
        )
        self._fit(columns, keep_values=not overwrite)
        if overwrite:
            self._execute(f"DELETE FROM {self._table}")
        elif update and spool.count:
            self._delete_rows_of(spool, columns[ID])
        if spool.count:
            self._dialect.insert(self._name, columns, self._batches(rows))

    def _batches(self, rows: Table) -> Iterator[list[list[Any]]]:
        converters = {n: self._dialect.converters.get(c.kind) for n, c in rows.columns.items()}
        for batch in rows.batches():
            yield [converted(values, converters[name]) for name, values in batch.items()]

    def _delete_rows_of(self, spool: Spool, column: Column) -> None:
        self._execute(f"CREATE TEMPORARY TABLE _ladon_ids ({ID} TEXT)")
        ids = ([[row[ID] for row in rows]] for rows in spool.batches())
        self._dialect.insert("_ladon_ids", {ID: column}, ids)
        self._execute(f"DELETE FROM {self._table} WHERE {ID} IN (SELECT {ID} FROM _ladon_ids)")

    def _column_names(self, fields: list[str]) -> list[str]:
        """A field's own name where the database allows it, and otherwise one made from it."""
        dialect = self._dialect
        fold = str.lower if dialect.ignores_case else str
        taken = set(map(fold, (*self.declared, *_OWN, *dialect.reserved_names, "")))
        names = {field: field for field in fields if field in self.declared or field in _OWN}
        for field in sorted(set(fields) - names.keys(), reverse=True):  # lower case first
            is_allowed = is_clean(field) and len(field.encode()) <= dialect.max_name_bytes
            if is_allowed and fold(field) not in taken:
                names[field] = field
            else:
                used = {*fields, *names.values()}
                names[field] = substitute_name(field, used, dialect.max_name_bytes)
            taken.add(fold(names[field]))
        return [names[field] for field in fields]

    def _fit(self, columns: dict[str, Column], *, keep_values: bool) -> None:
        type_of = self._dialect.type_of
        if not self.declared:
            parts = [f"{quote(n)} {type_of(c)}" for n, c in (columns or {EXTRA: Column()}).items()]
            self._execute(f"CREATE TABLE {self._table} ({', '.join(parts)})")
            return
        changes = [
            (name, value)
            for name, column in columns.items()
            if name in self.declared and (value := self._widen(name, column, keep_values))
        ]
        for name, value in changes:
            self._dialect.retype(self._name, name, type_of(columns[name]), value)
        for name, column in columns.items():
            if name not in self.declared:
                self._execute(f"ALTER TABLE {self._table} ADD {quote(name)} {type_of(column)}")

    def _widen(self, name: str, column: Column, keep_values: bool) -> str | None:
        """Make ``column`` cover the values that stay. If its type must change, their SQL."""
        declared, quoted = self.declared[name], quote(name)
        if (old := _kind_of(declared)) is None or column.kind is Kind.NULL:
            return None
        keep_values = keep_values and self.has_rows(f"{quoted} IS NOT NULL")
        if keep_values:
            if old in (Kind.INT, Kind.DECIMAL) and (old, column.kind) != (Kind.INT, Kind.INT):
                query = f"SELECT min({quoted}), max({quoted}) FROM {self._table}"
                extremes = self._execute(query).fetchall()[0]
                column.add([value for value in extremes if type(value) in (int, Decimal)])
            column.kinds.add(old)
        scale = re.search(r",\s*(\d+)\)", declared) if old is Kind.DECIMAL else None
        if column.kind is old and not (scale and column.scale > int(scale[1])):
            return None
        if not keep_values:
            return "NULL"
        if column.kind is Kind.TEXT and old in self._dialect.to_text:
            return self._dialect.to_text[old].format(quoted)
        return f"CAST({quoted} AS {self._dialect.type_of(column)})"
