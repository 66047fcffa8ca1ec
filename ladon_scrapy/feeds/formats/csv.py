"""CSV."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from decimal import Decimal
from types import SimpleNamespace
from typing import IO, Any

from ladon_scrapy.feeds.formats.base import BaseExporter, BaseJoin
from ladon_scrapy.feeds.plain import json_bytes, plain, with_text_keys
from ladon_scrapy.feeds.spool import Spool

_TWO_ROW_HEADER = "its header has two rows, or a title above it"
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?\Z")
_NUMBERS = (float, bool, Decimal, type(None))


def cell(value: Any) -> Any:
    """A CSV cell. An apostrophe keeps a spreadsheet from running text as a formula."""
    if type(value) is not str:
        if type(value) in _NUMBERS:
            return value
        if type(value := plain(value)) is not str:
            return json_bytes(value).decode() if isinstance(value, dict | list) else value
    return f"'{value}" if _FORMULA.match(value) and not _NEGATIVE_NUMBER.match(value) else value


class Exporter(BaseExporter):
    """The header has every field of every record, so the rows are written at the end."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._columns: dict[Any, None] = dict.fromkeys(self.chosen_columns())
        self._spool = Spool(list)

    def export_item(self, item: Any) -> None:
        fields = self.fields(item)
        if joiner := self.options.get("join_multivalued"):
            lists = {k: v for k, v in fields.items() if isinstance(v, list | tuple)}
            fields = fields | {k: joiner.join(map(str, plain(v))) for k, v in lists.items()}
        is_known = fields.keys() <= self._columns.keys()
        if not is_known:
            fields = with_text_keys(fields)
        self._spool.add({name: cell(value) for name, value in fields.items()})
        if not is_known:
            self._columns.update(dict.fromkeys(fields))

    def finish_exporting(self) -> None:
        errors = self.options.get("errors") or "backslashreplace"
        encode = codecs.getincrementalencoder(self.charset)(errors).encode
        lines = SimpleNamespace(write=lambda line: self.file.write(encode(line)))
        writer, names = csv.writer(lines, **_dialect(self.options)), list(self._columns)
        if names and self.options.get("include_headers_line", True):
            writer.writerow(map(cell, names))
        with closing(self._spool):
            for rows in self._spool.batches():
                writer.writerows(map(row.get, names) for row in rows)


def _dialect(options: Mapping[str, Any]) -> dict[str, Any]:
    ours = ("errors", "include_headers_line", "join_multivalued")
    return {key: value for key, value in options.items() if key not in ours}


class Join(BaseJoin):
    """Columns are matched by name. New ones are added, and left empty in the old rows."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.is_concatenation = not self.export_options.get("include_headers_line", True)

    def check(self, old: IO[bytes]) -> None:
        if self.is_concatenation:
            super().check(old)
            return
        with self._rows(old) as rows:
            header, second = next(rows, []), next(rows, [])
            delimiter = self.export_options.get("delimiter", ",")
            if len(header) == 1 and set(header[0]) & set(",;\t|"):
                raise ValueError(f"its columns are not separated by {delimiter!r}")
            if header[1:].count("") > 1 and not any(header[1:]):
                raise ValueError("its first line is a title, not a header")
            if any(any(row[len(header) :]) for row in itertools.chain([second], rows)):
                raise ValueError("it has rows that are longer than its first line, the header")
            if _names_groups(header, second):
                raise ValueError(_TWO_ROW_HEADER)

    @contextmanager
    def _rows(self, file: IO[bytes]) -> Iterator[Iterator[list[str]]]:
        charset = self._charset()
        limit = csv.field_size_limit(2**31 - 1)
        text = io.TextIOWrapper(file, "utf-8-sig" if charset == "utf-8" else charset, newline="")
        try:
            yield filter(None, csv.reader(text, strict=True, **_dialect(self.export_options)))
        except csv.Error as error:
            raise ValueError(f"it is not valid CSV: {error}") from None
        except UnicodeDecodeError:
            raise ValueError(f"its text is not in {charset}, the feed's encoding") from None
        finally:
            csv.field_size_limit(limit)
            text.detach()

    def _charset(self) -> str:
        return codecs.lookup(self.options.get("encoding") or "utf-8").name

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        if self.is_concatenation:
            super().write(old, new, out)
            return
        charset = self._charset()
        if charset == "utf-8" and old.read(3) == codecs.BOM_UTF8:
            charset = "utf-8-sig"  # Excel needs it to stay
        old.seek(0)
        with self._rows(old) as old_rows, self._rows(new) as new_rows:
            header, names = next(old_rows, []), next(new_rows, [])
            second = list(itertools.islice(old_rows, 1))
            is_ours = self.options.get("mode") == "overwrite"
            if second and not is_ours and _is_header(second[0], header, names):
                raise ValueError(_TWO_ROW_HEADER)
            places = _places(header, names, exactly=is_ours)
            text = io.TextIOWrapper(out, charset, newline="")
            writer = csv.writer(text, **_dialect(self.export_options))
            writer.writerows([header] if header else [])
            for row in itertools.chain(second, old_rows):
                writer.writerow(row + [""] * (len(header) - len(row)))
            for row in new_rows:
                placed = [""] * len(header)
                for place, value in zip(places, row, strict=True):
                    placed[place] = value
                writer.writerow(placed)
            text.detach()

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        if not self.is_concatenation:
            file.readline()  # the header, which may grow
        return super().content(file)


def _names_groups(first: list[str], second: list[str]) -> bool:
    """Whether the first row has merged cells over a row of names.

    A spreadsheet saves a merged cell as its text and then empty cells, and pandas repeats the text.
    """
    names = [name.strip() for name in second]
    if not all(any(map(str.isalpha, name)) for name in names[1:]):
        return False
    cells = [name.strip() for name in first[: len(names)]]
    return any(right in ("", left) for left, right in itertools.pairwise(cells))


def _is_header(second: list[str], first: list[str], names: list[str]) -> bool:
    """Whether most of the new records' names are in the second row, and not in the first."""
    only_below = _folded(second) - _folded(first)
    return 2 * len(only_below & _folded(names)) > len(names)


def _folded(names: list[str]) -> set[str]:
    return {name.strip().casefold() for name in names} - {""}


def _places(header: list[str], names: list[str], *, exactly: bool) -> list[int]:
    """Where in the header each name goes. The header grows by those that it lacks.

    Unless ``exactly``, a name is also found where someone has typed it in another case.
    """
    exact, wanted = {old: i for i, old in reversed(list(enumerate(header)))}, set(names)
    others = () if exactly else enumerate(header)
    loose = {old.strip().casefold(): i for i, old in others if old not in wanted}
    places = []
    for name in names:
        place = exact.pop(name) if name in exact else loose.pop(name.casefold(), len(header))
        if place == len(header):
            header.append(name)
        places.append(place)
    return places
