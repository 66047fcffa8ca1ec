"""Two files of one format as one valid file: what a feed held, and what is added to it."""

import codecs
import csv
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from ladon_scrapy.feeds.exporters import csv_dialect
from ladon_scrapy.feeds.formats import LINE_FORMATS

_EDGE = 4096
_CHUNK = 1024**2
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_LAYOUT = b' \t\r\n\0,;|"[]'


class Join:
    """For the formats in which one file may simply follow another."""

    closing_length = 0
    """How many bytes at the end of ``content`` a join moves to the end of the new records."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.export_options = options.get("item_export_kwargs") or {}
        self.has_lines = options["format"] in LINE_FORMATS and "postprocessing" not in options

    def check(self, old: IO[bytes]) -> None:
        """Raise ``ValueError`` unless records can be added to this file."""
        if self.has_lines and _ARRAY.match(old.read(_EDGE)):
            raise ValueError("it is a JSON array, not JSON Lines")
        old.seek(0, os.SEEK_END)  # finds the damage in a compressed file

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        end = b"\n"
        while chunk := old.read(_CHUNK):
            out.write(chunk)
            end = end[-1:] + chunk[-2:]
        if self.has_lines and not ends_line(end):
            out.write(b"\n")
        shutil.copyfileobj(new, out, _CHUNK)

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        """Bytes that identify the file's records, and to which a join only appends."""
        while chunk := file.read(_CHUNK):
            yield chunk.translate(None, _LAYOUT)


def ends_line(data: bytes) -> bool:
    return data.endswith((b"\n", b"\n\0"))


class _Document(Join):
    """For the formats whose records stand between an opening and a closing."""

    opening: re.Pattern[bytes]
    closing: re.Pattern[bytes]
    comma = b""
    name: str

    def check(self, old: IO[bytes]) -> None:
        self._inside(old)

    def _inside(self, file: IO[bytes]) -> tuple[int, int]:
        start = self.opening.match(file.read(_EDGE))
        offset = file.seek(max(0, file.seek(0, os.SEEK_END) - _EDGE))
        end = self.closing.search(file.read())
        if start is None or end is None:
            raise ValueError(f"it is not a complete {self.name}")
        return start.end(), max(start.end(), offset + end.start())

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        (old_start, old_end), (new_start, new_end) = self._inside(old), self._inside(new)
        old.seek(0)
        for offset in range(0, old_end, _CHUNK):
            out.write(old.read(min(_CHUNK, old_end - offset)))
        if old_start < old_end and new_start < new_end:
            out.write(self.comma)
        new.seek(new_start)
        shutil.copyfileobj(new, out, _CHUNK)


class _Json(_Document):
    opening = _ARRAY
    closing = re.compile(rb"\s*\]\s*\Z")
    comma = b","
    name = "JSON array"


class _Xml(_Document):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        root = self.export_options.get("root_element", "items")
        self.name = f"XML document of <{root}>"
        self.closing_length = len(f"</{root}>".encode())
        tag = re.escape(root.encode())
        self.opening = re.compile(
            rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>)?\s*<%b(?:\s[^>]*)?>" % tag
        )
        self.closing = re.compile(rb"\s*</%b>\s*\Z" % tag)


class _Csv(Join):
    """Columns are matched by name. New ones are added, and left empty in the old rows."""

    def check(self, old: IO[bytes]) -> None:
        with self._rows(old) as rows:
            header = next(rows, [])
            delimiter = self.export_options.get("delimiter", ",")
            if len(header) == 1 and set(header[0]) & set(",;\t|"):
                raise ValueError(f"its columns are not separated by {delimiter!r}")
            if header[1:].count("") > 1 and not any(header[1:]):
                raise ValueError("its first line is a title, not a header")
            if any(any(row[len(header) :]) for row in rows):
                raise ValueError("it has rows that are longer than its first line, the header")

    @contextmanager
    def _rows(self, file: IO[bytes]) -> Iterator[Iterator[list[str]]]:
        charset = self._charset()
        limit = csv.field_size_limit(2**31 - 1)
        text = io.TextIOWrapper(file, "utf-8-sig" if charset == "utf-8" else charset, newline="")
        try:
            yield filter(None, csv.reader(text, strict=True, **csv_dialect(self.export_options)))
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
        charset = self._charset()
        if charset == "utf-8" and old.read(3) == codecs.BOM_UTF8:
            charset = "utf-8-sig"  # Excel needs it to stay
        old.seek(0)
        with self._rows(old) as old_rows, self._rows(new) as new_rows:
            header = next(old_rows, [])
            is_ours = self.options.get("mode") == "overwrite"
            places = _places(header, next(new_rows, []), exactly=is_ours)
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

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        file.readline()  # the header, which may grow
        return super().content(file)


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


class _Parquet(Join):
    def __init__(self, options: Mapping[str, Any]) -> None:
        from ladon_scrapy.feeds import parquet

        super().__init__(options)
        self._parquet = parquet

    def check(self, old: IO[bytes]) -> None:
        self._parquet.check_parquet(old)

    def write(self, old: IO[bytes], new: IO[bytes], out: IO[bytes]) -> None:
        self._parquet.join_parquet(old, new, out, self.export_options)

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        yield self._parquet.writes_of(file)


class _Impossible(Join):
    def check(self, old: IO[bytes]) -> None:
        raise ValueError(f"a postprocessed {self.options['format']} file cannot be added to")


def join_for(options: Mapping[str, Any]) -> Join:
    cls = {"json": _Json, "xml": _Xml, "csv": _Csv, "parquet": _Parquet}.get(
        options["format"], Join
    )
    if not (options.get("item_export_kwargs") or {}).get("include_headers_line", True):
        cls = Join
    return (_Impossible if cls is not Join and "postprocessing" in options else cls)(options)
