"""Two files of one format as one valid file: what a feed held, and what is added to it."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ladon_scrapy.feeds.exporters import csv_dialect

_EDGE = 4096
LINE_FORMATS = ("jsonlines", "jsonl", "jl")


class Join:
    """For the formats in which one file may simply follow another."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.export_options = options.get("item_export_kwargs") or {}

    def check(self, old: Path) -> None:
        """Raise ``ValueError`` unless records can be added to this file."""

    def write(self, old: Path, new: Path, out: IO[bytes]) -> None:
        _copy(old, out)
        out.write(self.separator(old))
        _copy(new, out)

    def separator(self, old: Path) -> bytes:
        lines = self.options["format"] in LINE_FORMATS and "postprocessing" not in self.options
        return b"\n" if lines and not _tail(old).endswith((b"\n", b"\n\0")) else b""


class _Document(Join):
    """For the formats whose records stand between an opening and a closing."""

    opening: re.Pattern[bytes]
    closing: re.Pattern[bytes]
    comma = b""
    name: str

    def check(self, old: Path) -> None:
        self._inside(old)

    def _inside(self, path: Path) -> tuple[int, int]:
        tail = _tail(path)
        with path.open("rb") as file:
            start, end = self.opening.match(file.read(_EDGE)), self.closing.search(tail)
        if start is None or end is None:
            raise ValueError(f"it is not a complete {self.name}")
        return start.end(), max(start.end(), path.stat().st_size - len(tail) + end.start())

    def write(self, old: Path, new: Path, out: IO[bytes]) -> None:
        (old_start, old_end), (new_start, new_end) = self._inside(old), self._inside(new)
        _copy(old, out, stop=old_end)
        if old_start < old_end and new_start < new_end:
            out.write(self.comma)
        _copy(new, out, start=new_start)


class _Json(_Document):
    opening = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
    closing = re.compile(rb"\s*\]\s*\Z")
    comma = b","
    name = "JSON array"


class _Xml(_Document):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        root = self.export_options.get("root_element", "items")
        self.name = f"XML document of <{root}>"
        tag = re.escape(root.encode())
        self.opening = re.compile(
            rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>)?\s*<%b(?:\s[^>]*)?>" % tag
        )
        self.closing = re.compile(rb"\s*</%b>\s*\Z" % tag)


class _Csv(Join):
    """Columns are matched by name. New ones are added, and left empty in the old rows."""

    def check(self, old: Path) -> None:
        with self._rows(old) as rows:
            header = next(rows, [])
            delimiter = self.export_options.get("delimiter", ",")
            if len(header) == 1 and set(header[0]) & set(",;\t|"):
                raise ValueError(f"its columns are not separated by {delimiter!r}")
            if any(any(row[len(header) :]) for row in rows):
                raise ValueError("it has rows that are longer than its first line, the header")

    @contextmanager
    def _rows(self, path: Path) -> Iterator[Iterator[list[str]]]:
        charset = self._charset()
        limit = csv.field_size_limit(2**31 - 1)
        try:
            with path.open(
                encoding="utf-8-sig" if charset == "utf-8" else charset, newline=""
            ) as file:
                yield filter(
                    None, csv.reader(file, strict=True, **csv_dialect(self.export_options))
                )
        except csv.Error as error:
            raise ValueError(f"it is not valid CSV: {error}") from None
        finally:
            csv.field_size_limit(limit)

    def _charset(self) -> str:
        return codecs.lookup(self.options.get("encoding") or "utf-8").name

    def write(self, old: Path, new: Path, out: IO[bytes]) -> None:
        charset = self._charset()
        with old.open("rb") as file:
            if charset == "utf-8" and file.read(3) == codecs.BOM_UTF8:
                charset = "utf-8-sig"  # Excel needs it to stay
        with self._rows(old) as old_rows, self._rows(new) as new_rows:
            header = next(old_rows, [])
            places = _places(header, next(new_rows, []))
            text = io.TextIOWrapper(out, charset, newline="")
            writer = csv.writer(text, **csv_dialect(self.export_options))
            writer.writerows([header] if header else [])
            writer.writerows(row + [""] * (len(header) - len(row)) for row in old_rows)
            for row in new_rows:
                placed = [""] * len(header)
                for place, value in zip(places, row, strict=True):
                    placed[place] = value
                writer.writerow(placed)
            text.detach()


def _places(header: list[str], names: list[str]) -> list[int]:
    """Where in the header each name goes. The header grows by those that it lacks."""
    loose = {old.strip().casefold(): i for i, old in enumerate(header) if old not in names}
    places = []
    for name in names:
        place = header.index(name) if name in header else loose.pop(name.casefold(), len(header))
        if place == len(header):
            header.append(name)
        places.append(place)
    return places


class _Parquet(Join):
    def check(self, old: Path) -> None:
        from ladon_scrapy.feeds.parquet import check_parquet

        check_parquet(old)

    def write(self, old: Path, new: Path, out: IO[bytes]) -> None:
        from ladon_scrapy.feeds.parquet import join_parquet

        join_parquet(old, new, out)


class _Impossible(Join):
    def check(self, old: Path) -> None:
        raise ValueError(f"a postprocessed {self.options['format']} file cannot be added to")


def join_for(options: Mapping[str, Any]) -> Join:
    cls = {"json": _Json, "xml": _Xml, "csv": _Csv, "parquet": _Parquet}.get(
        options["format"], Join
    )
    if not (options.get("item_export_kwargs") or {}).get("include_headers_line", True):
        cls = Join
    return (_Impossible if cls is not Join and "postprocessing" in options else cls)(options)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _EDGE))
        return file.read()


def _copy(path: Path, out: IO[bytes], start: int = 0, stop: int | None = None) -> None:
    begin = out.tell()
    with path.open("rb") as file:
        file.seek(start)
        shutil.copyfileobj(file, out, 1024**2)
    if stop is not None:
        out.seek(begin + stop - start)
        out.truncate()
