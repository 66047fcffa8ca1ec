"""Parquet files: writing one, and making one of two."""

import secrets
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.arrow import arrow_array, arrow_tables, arrow_type
from ladon_scrapy.feeds.columns import TYPED, Column
from ladon_scrapy.feeds.exporters import Exporter
from ladon_scrapy.feeds.plain import plain
from ladon_scrapy.feeds.spool import BATCH_BYTES, BATCH_ROWS, Spool

_WRITES = b"ladon.writes"
"""In a file's metadata: a random mark for each run that has added rows to it."""


class ParquetExporter(Exporter):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        require_extra("parquet")
        self._spool = Spool()

    def export_item(self, item: Any) -> None:
        self._spool.add(plain(self.fields(item), TYPED))

    def finish_exporting(self) -> None:
        from pyarrow.parquet import ParquetWriter

        with closing(self._spool):
            schema, tables = arrow_tables(self._spool, self.chosen_columns())
            with ParquetWriter(self.file, schema, **self.options) as writer:
                for table in tables:
                    writer.write_table(table)
                writer.add_key_value_metadata({_WRITES: secrets.token_hex(6)})


def writes_of(file: IO[bytes]) -> bytes:
    """The marks of the runs that wrote a file. Raises ``ValueError`` if it is not Parquet."""
    from pyarrow.parquet import read_metadata

    marks: bytes = (read_metadata(file).metadata or {}).get(_WRITES, b"")
    return marks


def check_parquet(file: IO[bytes]) -> None:
    from pyarrow.parquet import read_schema

    names = read_schema(file).names
    if len(set(names)) < len(names):
        raise ValueError("two of its columns have the same name")


def join_parquet(old: IO[bytes], new: IO[bytes], out: IO[bytes], options: dict[str, Any]) -> None:
    """A column that has one type in both files is copied. Any other is typed from all values."""
    import pyarrow as arrow
    from pyarrow.parquet import ParquetFile, ParquetWriter

    marks = writes_of(old) + writes_of(new)
    files = ParquetFile(old), ParquetFile(new)
    types: dict[str, Any] = {}
    retyped: dict[str, Column] = {}
    for field in (*files[0].schema_arrow, *files[1].schema_arrow):
        if types.get(field.name, arrow.null()) == arrow.null():
            types[field.name] = field.type
        elif field.type not in (arrow.null(), types[field.name]):
            retyped[field.name] = Column()
    for file in files if retyped else ():
        for batch in _batches(file, list(retyped)):
            for name, column in retyped.items():
                column.add(_values(batch[name]))
    schema = arrow.schema(types | {name: arrow_type(column) for name, column in retyped.items()})

    def array(batch: Any, field: Any) -> Any:
        index = batch.schema.get_field_index(field.name)
        if index < 0 or batch[index].type == arrow.null():
            return arrow.nulls(len(batch), field.type)
        if field.name in retyped:
            return arrow_array(_values(batch[index]), retyped[field.name])
        return batch[index]

    with ParquetWriter(out, schema, **options) as writer:
        for file in files:
            for batch in _batches(file):
                writer.write_table(arrow.table([array(batch, f) for f in schema], schema=schema))
        writer.add_key_value_metadata({_WRITES: marks})


def _batches(file: Any, names: list[str] | None = None) -> Iterator[Any]:
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        size = group.num_rows * 2 * BATCH_BYTES // max(1, group.total_byte_size)
        for batch in file.iter_batches(min(size + 1, BATCH_ROWS), [index], use_threads=False):
            yield batch.select(names) if names else batch


def _values(array: Any) -> list[Any]:
    """An array's values. Nanoseconds, which Python has no type for, become text."""
    import pyarrow as arrow

    try:
        array = array.cast(_without_nanoseconds(array.type, as_text=False))
    except arrow.ArrowInvalid:
        array = array.cast(_without_nanoseconds(array.type, as_text=True))
    values: list[Any] = plain(array.to_pylist(maps_as_pydicts="strict"), TYPED)
    return values


def _without_nanoseconds(kind: Any, *, as_text: bool) -> Any:
    import pyarrow as arrow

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
