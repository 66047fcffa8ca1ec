"""Parquet files: writing one, and making one of two."""

import json
import secrets
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

lazy import pyarrow as arrow
lazy from pyarrow.parquet import ParquetFile, ParquetWriter

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.arrow import MAX_COLUMNS, arrow_array, arrow_tables, arrow_type
from ladon_scrapy.feeds.columns import EXTRA, TYPED, Column, Kind, Table
from ladon_scrapy.feeds.formats.base import BaseExporter, BaseJoin
from ladon_scrapy.feeds.plain import plain
from ladon_scrapy.feeds.spool import BATCH_BYTES, BATCH_ROWS

_WRITES = b"ladon.writes"
"""In a file's metadata: a random mark for each run that has added rows to it."""
_JSON = b"ladon.json"
"""In a file's metadata: which of its texts are JSON, as a ``Layout`` for each column."""
Layout = bool | list["Layout"] | dict[str, "Layout"]
"""True for JSON text, and False for a value that has none. A list's or a struct's has its shape."""


class Exporter(BaseExporter):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        require_extra("parquet")
        self._table = Table(room=MAX_COLUMNS, first=self.chosen_columns())

    def export_item(self, item: Any) -> None:
        self._table.spool.add(plain(self.fields(item), TYPED))

    def finish_exporting(self) -> None:
        with closing(self._table) as table:
            table.finish()
            if not table.columns:
                table.columns[EXTRA] = Column()  # DuckDB opens no file that has no column
            schema, tables = arrow_tables(table)
            layouts = dict(zip(schema.names, map(_layout, table.columns.values()), strict=True))
            with ParquetWriter(self.file, schema, **self.options) as writer:
                for batch in tables:
                    writer.write_table(batch)
                writer.add_key_value_metadata(_metadata(secrets.token_hex(6).encode(), layouts))


class Join(BaseJoin):
    """A column that has one type in both files is copied. Any other is typed from all values."""

    is_concatenation = False

    def check(self, old: IO[bytes]) -> None:
        names = _File(old).schema.names
        if len(set(names)) < len(names):
            raise ValueError("two of its columns have the same name")

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        yield _File(file).writes

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        both = [_File(old), _File(new)]
        files = [file for file in both if not file.is_placeholder] or both[:1]
        types, layouts, retyped = _joined_columns(files)
        schema = arrow.schema(types)

        def array(file: _File, batch: Any, field: Any) -> Any:
            index = batch.schema.get_field_index(field.name)
            if index < 0 or batch[index].type == arrow.null():
                return arrow.nulls(len(batch), field.type)
            if field.name in retyped:
                return arrow_array(file.values(batch, field.name), retyped[field.name])
            return batch[index]

        with ParquetWriter(out, schema, **self.export_options) as writer:
            for file in files:
                for batch in file.batches():
                    arrays = [array(file, batch, field) for field in schema]
                    writer.write_table(arrow.table(arrays, schema=schema))
            writer.add_key_value_metadata(_metadata(both[0].writes + both[1].writes, layouts))


class _File:
    def __init__(self, file: IO[bytes]) -> None:
        """Raises ``ValueError`` if it is not Parquet."""
        self._file = ParquetFile(file)
        self.schema = self._file.schema_arrow
        metadata = self._file.metadata.metadata or {}
        self.writes: bytes = metadata.get(_WRITES, b"")
        self.layouts: dict[str, Layout] = json.loads(metadata.get(_JSON, b"{}"))
        self.is_placeholder = self.schema.names == [EXTRA] and not self._file.metadata.num_rows

    def batches(self) -> Iterator[Any]:
        for index in range(self._file.num_row_groups):
            group = self._file.metadata.row_group(index)
            size = group.num_rows * 2 * BATCH_BYTES // max(1, group.total_byte_size)
            size = min(size + 1, BATCH_ROWS)
            yield from self._file.iter_batches(size, [index], use_threads=False)

    def values(self, batch: Any, name: str) -> list[Any]:
        """A column's values as they were before any of them became JSON text."""
        values = _values(batch[name])
        layout = self.layouts.get(name, False)
        return [_parsed(value, layout) for value in values] if layout else values


def _joined_columns(
    files: list[_File],
) -> tuple[dict[str, Any], dict[str, Layout], dict[str, Column]]:
    """Each column's type and layout, and those columns whose values must be converted."""
    null = arrow.null()
    types: dict[str, Any] = {}
    layouts: dict[str, Layout] = {}
    retyped: dict[str, Column] = {}
    for file in files:
        for field in file.schema:
            name, layout = field.name, file.layouts.get(field.name, False)
            if types.get(name, null) == null:
                types[name] = field.type
                layouts[name] = layout
            elif field.type != null and (field.type, layout) != (types[name], layouts[name]):
                retyped[name] = Column()
    for file in files if retyped else ():
        for batch in file.batches():
            for name, column in retyped.items():
                column.add(file.values(batch, name))
    for name, column in retyped.items():
        types[name] = arrow_type(column)
        layouts[name] = _layout(column)
    return types, layouts, retyped


def _layout(column: Column) -> Layout:
    if column.kind is Kind.LIST and column.element:
        element = _layout(column.element)
        return [element] if element else False
    if column.kind is Kind.STRUCT:
        members = {name: _layout(member) for name, member in column.members.items()}
        return {name: layout for name, layout in members.items() if layout} or False
    return column.kind is Kind.JSON


def _parsed(value: Any, layout: Layout) -> Any:
    if value is None or not layout:
        return value
    if isinstance(layout, list):
        return [_parsed(member, layout[0]) for member in value]
    if isinstance(layout, dict):
        return {name: _parsed(member, layout.get(name, False)) for name, member in value.items()}
    return json.loads(value)


def _metadata(writes: bytes, layouts: dict[str, Layout]) -> dict[bytes, bytes]:
    with_json = {name: layout for name, layout in layouts.items() if layout}
    return {_WRITES: writes, _JSON: json.dumps(with_json).encode()}


def _values(array: Any) -> list[Any]:
    """An array's values. Nanoseconds, which Python has no type for, become text."""
    try:
        array = array.cast(_without_nanoseconds(array.type, as_text=False))
    except arrow.ArrowInvalid:
        array = array.cast(_without_nanoseconds(array.type, as_text=True))
    values: list[Any] = plain(array.to_pylist(maps_as_pydicts="strict"), TYPED)
    return values


def _without_nanoseconds(kind: Any, *, as_text: bool) -> Any:
    if getattr(kind, "unit", None) == "ns":
        if as_text:
            return arrow.string()
        if arrow.types.is_timestamp(kind):
            return arrow.timestamp("us", kind.tz)
        return arrow.duration("us") if arrow.types.is_duration(kind) else arrow.time64("us")
    if not kind.num_fields:
        return kind
    if arrow.types.is_map(kind):
        return arrow.map_(kind.key_type, _without_nanoseconds(kind.item_type, as_text=as_text))
    if arrow.types.is_struct(kind):
        return arrow.struct([(f.name, _without_nanoseconds(f.type, as_text=as_text)) for f in kind])
    return arrow.large_list(_without_nanoseconds(kind.value_type, as_text=as_text))
