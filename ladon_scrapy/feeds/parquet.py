"""Parquet, with each column's type taken from all of its values."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.exporters import Exporter, Spool
from ladon_scrapy.feeds.plain import json_bytes, plain

_TYPED = (float, bytes, datetime, date, time, timedelta, Decimal)
_ROWS_PER_GROUP = 10_000


class ParquetExporter(Exporter):
    """A column whose values share no type is text, with JSON for those that are not."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._arrow = require_extra("parquet")
        self._types: dict[str, Any] = dict.fromkeys(self.chosen_columns(), self._arrow.null())
        self._mixed: set[str] = set()
        self._spool = Spool(_ROWS_PER_GROUP)

    def export_item(self, item: Any) -> None:
        self._spool.batch.append(plain(self.fields(item), _TYPED))
        if self._spool.is_full():
            self._store()

    def _store(self) -> None:
        arrow, rows = self._arrow, self._spool.batch
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
        for name, values in columns.items():
            known = self._types.setdefault(name, arrow.null())
            try:
                schemas = [arrow.schema({name: t}) for t in (known, self._type_of(values))]
                unified = arrow.unify_schemas(schemas, promote_options="permissive")
                self._types[name] = unified.field(0).type
            except (arrow.ArrowException, ValueError, TypeError, OverflowError):
                self._mixed.add(name)
        self._spool.store((len(rows), columns))

    def _type_of(self, values: list[Any]) -> Any:
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) > 1 and kinds != {int, float}:  # Arrow would make True 1.0, or drop a time
            raise TypeError
        if kinds == {datetime}:
            (naive,) = {value.tzinfo is None for value in values if value is not None}
            return self._arrow.timestamp("us", None if naive else "UTC")
        return self._arrow.array(values).type

    def finish_exporting(self) -> None:
        from pyarrow.parquet import ParquetWriter

        arrow = self._arrow
        if self._spool.batch:
            self._store()
        # Parquet has no way to write an object without fields.
        self._mixed.update(name for name, kind in self._types.items() if "struct<>" in str(kind))
        schema = arrow.schema(self._types | dict.fromkeys(self._mixed, arrow.string()))
        with ParquetWriter(self.file, schema, **self.options) as writer:
            for count, columns in self._spool.batches():
                for name in self._mixed & columns.keys():
                    columns[name] = list(map(_text, columns[name]))
                table = {name: columns.get(name, [None] * count) for name in schema.names}
                writer.write_table(arrow.table(table, schema=schema))


def _text(value: object) -> str | None:
    if (value := plain(value)) is None:
        return None
    text = value if isinstance(value, str) else json_bytes(value).decode()
    return text.encode(errors="backslashreplace").decode()


def check_parquet(path: Path) -> None:
    from pyarrow.parquet import read_metadata

    read_metadata(path)


def join_parquet(old: Path, new: Path, out: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetFile

    exporter = ParquetExporter(out)
    for path in (old, new):
        with ParquetFile(path) as file:
            for batch in file.iter_batches(_ROWS_PER_GROUP):
                for row in batch.to_pylist():
                    exporter.export_item(row)
    exporter.finish_exporting()
