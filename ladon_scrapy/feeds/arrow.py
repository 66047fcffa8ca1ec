"""Typed columns as Arrow arrays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

lazy import pyarrow as arrow

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.columns import TYPED, Column, Kind, Table, is_clean, substitute_name
from ladon_scrapy.feeds.converters import as_text, as_texts, converted
from ladon_scrapy.feeds.plain import as_item, plain

MAX_COLUMNS = 2000
_ALIASES = {
    Kind.NULL: "null",
    Kind.BOOL: "bool",
    Kind.INT: "int64",
    Kind.FLOAT: "double",
    Kind.TEXT: "string",
    Kind.JSON: "string",
    Kind.BYTES: "binary",
    Kind.DATE: "date32",
    Kind.TIME: "time64[us]",
    Kind.TIMESTAMP: "timestamp[us]",
    Kind.DURATION: "duration[us]",
}


def arrow_type(column: Column) -> Any:
    kind = column.kind
    if kind is Kind.DECIMAL:
        return arrow.decimal128(max(1, column.digits + column.scale), column.scale)
    if kind is Kind.TIMESTAMP_UTC:
        return arrow.timestamp("us", "UTC")
    if kind is Kind.LIST and column.element:
        return arrow.list_(arrow_type(column.element))
    if kind is Kind.STRUCT:
        return arrow.struct({name: arrow_type(member) for name, member in column.members.items()})
    return arrow.type_for_alias(_ALIASES[kind])


def _converter(column: Column) -> Callable[[Any], Any] | None:
    """What makes a value fit the column's type, or ``None`` if each one does."""
    if (kind := column.kind) in (Kind.TEXT, Kind.JSON):
        return as_text
    if kind is Kind.LIST and column.element and (convert := _converter(column.element)):
        return lambda values: converted(values, convert)
    if kind is Kind.STRUCT:
        members = {n: c for n, member in column.members.items() if (c := _converter(member))}
        return lambda value: (
            value | {n: c(value[n]) for n, c in members.items() if value[n] is not None}
        )
    return None


def arrow_array(values: list[Any], column: Column) -> Any:
    convert = _converter(column)
    if convert is as_text:
        values = as_texts(values)
    elif convert is not None:
        values = converted(values, convert)
    return arrow.array(values, arrow_type(column))


def arrow_tables(table: Table) -> tuple[Any, Iterator[Any]]:
    """The schema of a table, and its rows as Arrow tables of a bounded size."""
    types: dict[str, Any] = {}
    for name, column in table.columns.items():
        name = name if is_clean(name) else substitute_name(name, table.columns, 1000)
        types[name] = arrow_type(column)
    schema = arrow.schema(types)
    return schema, (
        arrow.table([arrow_array(batch[n], c) for n, c in table.columns.items()], schema=schema)
        for batch in table.batches()
    )


def to_arrow(rows: Iterable[object]) -> Any:
    """Records as a ``pyarrow.Table``, with the types that a Parquet feed gives them."""
    require_extra("parquet")
    with closing(Table(room=MAX_COLUMNS)) as table:
        for row in rows:
            table.spool.add(plain(as_item(row), TYPED))
        table.finish()
        schema, tables = arrow_tables(table)
        return arrow.concat_tables([schema.empty_table(), *tables])
