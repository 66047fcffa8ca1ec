"""SQLite."""

import math
import re
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any, ClassVar

import orjson

from ladon_scrapy.feeds.columns import Kind
from ladon_scrapy.feeds.converters import as_text, as_texts, each
from ladon_scrapy.feeds.tables import dialect
from ladon_scrapy.feeds.tables.dialect import ID, MARK, Batch, Converters, Declared, names, quote

_TOKEN = re.compile(
    r"""("(?:[^"]|"")*"|`(?:[^`]|``)*`|'(?:[^']|'')*'|\[[^\]]*\]|/\*.*?\*/|--[^\n]*|[\w$]+|\S)""",
    re.DOTALL,
)
_STRICT_TYPES = {"BOOLEAN": "INTEGER", "INTEGER": "INTEGER", "BLOB": "BLOB", "INTERVAL": "REAL"}
_STRICT_TYPES["REAL"] = "ANY"  # NaN is a text
_STRICT = re.compile(r"\)[\w\s,]*\bSTRICT\b[\w\s,]*\Z", re.IGNORECASE)
_HAS_TEXT_AFFINITY = re.compile(r"(?!.*INT).*(CHAR|CLOB|TEXT)", re.IGNORECASE).match


def _float(value: float) -> float | str:
    return "NaN" if math.isnan(value) else float(value)  # or it would be NULL


class Dialect(dialect.Dialect):
    """A column has no comment here, but the statement that made it is kept with its comments."""

    types: ClassVar[Mapping[Kind, str]] = {
        Kind.NULL: "TEXT",
        Kind.BOOL: "BOOLEAN",
        Kind.INT: "INTEGER",
        Kind.FLOAT: "REAL",
        Kind.DECIMAL: "DECIMAL TEXT",  # without TEXT in it, a decimal would be rounded to a float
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
        **dict.fromkeys((Kind.DATE, Kind.TIME), each(str)),
        Kind.TEXT: as_texts,
        Kind.JSON: each(dialect.json_text),
        Kind.DECIMAL: each(str),
        Kind.FLOAT: each(_float),
        Kind.TIMESTAMP: dialect.datetime_texts,
        Kind.TIMESTAMP_UTC: dialect.utc_texts,
        Kind.DURATION: each(timedelta.total_seconds),
    }
    to_text: ClassVar[Mapping[Kind, str]] = {
        Kind.BOOL: "CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {0} END",
        Kind.BYTES: "as_text({0})",
        # A whole number is stored as an integer.
        **dict.fromkeys(
            (Kind.FLOAT, Kind.DURATION), "as_text(iif(typeof({0}) = 'integer', {0} * 1.0, {0}))"
        ),
    }
    has_schemas = False

    def __init__(self, location: str, passwords: Mapping[str, str]) -> None:
        self.db = sqlite3.connect(location, timeout=0.05, isolation_level=None)
        self.db.create_function("as_text", 1, lambda v: None if v is None else as_text(v))
        self.db.execute("PRAGMA foreign_keys = ON")

    def begin(self, *, to_commit: bool) -> None:
        """A commit that had to wait for one reader would keep all new readers out meanwhile."""

        def attempt() -> bool:
            try:
                self.db.execute("BEGIN EXCLUSIVE" if to_commit else "BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
                return False
            return True

        dialect.keep_trying(attempt, 0.1)
        self.db.execute("PRAGMA defer_foreign_keys = ON")

    def _statement(self) -> str:
        """The one that makes the table, or an empty text if there is none."""
        query = """SELECT type, sql FROM sqlite_master
            WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"""
        for kind, statement in self.rows(query, self.name):
            if kind == "view":
                raise ValueError(f"{self.name} is a view, not a table")
            return str(statement)
        return ""

    def columns(self) -> dict[str, Declared]:
        statement = self._statement()
        comments = {name: comment[0][2:-2].strip() for name, comment in _marks(statement)}
        columns = {}
        query = "SELECT name, type, dflt_value FROM pragma_table_xinfo(?)"
        for name, declared_type, default in self.rows(query, self.name):
            comment = comments.get(name, "")
            mark = MARK.search(comment)
            if mark and _stored_type(mark[1], statement) == declared_type:
                declared_type = mark[1]
            columns[name] = Declared(declared_type, comment, default)
        return columns

    def check_rights(self, rights: Collection[str]) -> None:
        self.db.execute(f"DELETE FROM {self.table} WHERE 0")

    def dependent_tables(self) -> list[str]:
        """Other keys are checked at the commit, when the new rows may have the same values."""
        query = """SELECT DISTINCT tables.name, keys."from"
            FROM sqlite_master AS tables, pragma_foreign_key_list(tables.name) AS keys
            WHERE tables.type = 'table' AND keys."table" = ?1 COLLATE NOCASE
            AND tables.name != ?1 COLLATE NOCASE
            AND (keys.on_delete != 'NO ACTION' OR coalesce(keys."to", ?2) = ?2)"""
        return [
            table
            for table, column in self.rows(query, self.name, ID)
            if self.rows(f"SELECT 1 FROM {quote(table)} WHERE {quote(column)} NOT NULL LIMIT 1")
        ]

    def create(self, types: Mapping[str, str]) -> None:
        columns = ",\n  ".join(_definition(name, kind, "") for name, kind in types.items())
        self.db.execute(f"CREATE TABLE {self.table} (\n  {columns}\n)")

    def add_column(self, name: str, declared_type: str) -> None:
        definition = _definition(name, declared_type, self._statement())
        self.db.execute(f"ALTER TABLE {self.table} ADD {definition}")

    def retype(self, name: str, new: Declared, value: str) -> None:
        """SQLite has no statement for this. Any column can hold any value, though, so the type's
        name is edited in the schema, through ``PRAGMA writable_schema``.
        """
        statement = self._statement()
        comment = dict(_marks(statement))[name]
        (old_type,) = self.rows(
            "SELECT type FROM pragma_table_xinfo(?) WHERE name = ?", self.name, name
        )[0]
        end = statement.index(old_type, comment.end()) + len(old_type)
        new_type = _stored_type(new.type, statement)
        edited = f"{statement[: comment.start()]}/* {new.comment} */ {new_type}{statement[end:]}"
        (version,) = self.rows("PRAGMA schema_version")[0]
        self.db.execute("PRAGMA writable_schema = ON")
        self.db.execute(
            "UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ? COLLATE NOCASE",
            (edited, self.name),
        )
        self.db.execute(f"PRAGMA schema_version = {version + 1}")
        self.db.execute("PRAGMA writable_schema = RESET")
        self.db.execute(f"REINDEX {self.table}")  # an index's expression may depend on the type
        if value != "NULL":  # such a column is empty, or its rows are about to be deleted
            column = quote(name)
            self.db.execute(f"UPDATE {self.table} SET {column} = {value} WHERE {column} NOT NULL")

    def ensure_index(self, name: str, *, unique: bool) -> None:
        query = """SELECT 1 FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info
            WHERE NOT list.partial AND info.seqno = 0 AND info.name = ?"""
        if self.rows(query, self.name, name):
            return
        index = f"INDEX {name}_{secrets.token_hex(4)} ON {self.table} ({name})"
        try:
            self.db.execute(f"CREATE UNIQUE {index}" if unique else f"CREATE {index}")
        except sqlite3.IntegrityError:
            self.db.execute(f"CREATE {index}")

    def for_users_type(self, value: Any, declared_type: str) -> Any:
        if isinstance(value, list | dict):
            return dialect.json_text(value)
        if _HAS_TEXT_AFFINITY(declared_type):  # SQLite's own text of a float lacks digits
            return as_text(value)
        if isinstance(value, bytes) or (isinstance(value, int) and -(2**63) <= value < 2**63):
            return value
        if isinstance(value, float):
            return _float(value)
        if isinstance(value, timedelta):
            return value.total_seconds()
        return as_text(dialect.in_utc(value) if dialect.has_utc_form(value) else value)

    def insert(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            places = ", ".join("?" * len(batch))
            statement = f"INSERT INTO {self.table} ({names(batch)}) VALUES ({places})"
            self._for_each_row(statement, batch)

    def update(self, batch: Batch, reset: Mapping[str, str]) -> None:
        places = {target.name: f"?{number}" for number, target in enumerate(batch, 1)}
        condition = f"{ID} = {places.pop(ID)}"
        changes = ", ".join(f"{quote(name)} = {sql}" for name, sql in {**places, **reset}.items())
        self._for_each_row(f"UPDATE {self.table} SET {changes} WHERE {condition}", batch)

    def _for_each_row(self, statement: str, batch: Batch) -> None:
        """SQLite's message names a column or a constraint, but no value."""
        rows = list(zip(*batch.values(), strict=True))
        remaining = iter(rows)
        try:
            self.db.executemany(statement, remaining)
        except sqlite3.IntegrityError as error:
            row = dict(zip(batch, rows[-1 - len(list(remaining))], strict=True))
            cause = str(error).rpartition("failed: ")[2].rpartition(" column ")[2]
            for target, value in row.items():
                if re.search(rf"(?<!\w){re.escape(target.name)}(?![\w.])", cause, re.IGNORECASE):
                    raise target.misfit(value, error) from None
            values = {target.name: value for target, value in row.items()}
            raise ValueError(f"{error}, for the row {values!r:.500}") from None

    def _among(self, ids: list[str]) -> tuple[str, object]:
        return "SELECT value FROM json_each(?)", orjson.dumps(ids).decode()


def _definition(name: str, declared_type: str, statement: str) -> str:
    comment = dialect.made_as(declared_type).comment
    return f"{quote(name)} /* {comment} */ {_stored_type(declared_type, statement)}"


def _stored_type(declared_type: str, statement: str) -> str:
    """A STRICT table allows only a few names of types."""
    return _STRICT_TYPES.get(declared_type, "TEXT") if _STRICT.search(statement) else declared_type


def _marks(statement: str) -> Iterator[tuple[str, re.Match[str]]]:
    """The name of each column that Ladon made, and the comment that follows it."""
    previous = ""
    for token in _TOKEN.finditer(statement):
        if token[0].startswith("/*") and MARK.search(token[0]):
            yield _unquoted(previous), token
        previous = token[0]


def _unquoted(name: str) -> str:
    if name.startswith("["):
        return name[1:-1]
    if name.startswith(('"', "`", "'")):
        return name[1:-1].replace(name[0] * 2, name[0])
    return name
