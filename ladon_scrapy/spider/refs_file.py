"""A file of roots: one a line, or a spreadsheet's CSV with one column of URLs."""

import csv
import io
import re
from itertools import dropwhile, takewhile
from pathlib import Path

from ladon.base.errors import UsageError

_URL = re.compile(r"https?://\S", re.I)
_HOST_NAME = re.compile(
    r"(?:(?:[\w-]+\.)+[^\W\d][\w-]+|\d+(?:\.\d+){3}|localhost)(?::\d+)?(?:[/?]\S*)?", re.I
)
_DELIMITERS = ("\t", ";", ",")

Rows = list[list[str]]


def read_refs(path: Path) -> list[str]:
    """The roots, in order. Blank lines and those that start with ``#`` are passed over."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"refs: {path} is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise UsageError(f"cannot use {path}: {error.strerror}") from None
    refs = _without_comments([line.strip() for line in text.split("\n")])
    # In a plain list, a comma or a semicolon is part of the URL.
    has_header = len(refs) > 1 and _is_heading(refs[0]) and all(map(_URL.search, refs[1:]))
    if path.suffix.lower() in (".csv", ".tsv") or has_header:
        try:
            refs = _from_table(path, text) or refs
        except csv.Error as error:
            raise UsageError(f"refs: {path} is not valid CSV: {error}") from None
    if not refs:
        raise UsageError(f"refs: {path} lists no URL")
    return refs


def _from_table(path: Path, text: str) -> list[str]:
    """The column of URLs from its first one on, or nothing if the table has none."""
    rows = _rows(text)
    width = max(map(len, rows), default=0)
    columns = [[row[n] for row in rows if n < len(row) and row[n]] for n in range(width)]
    counts = [sum(map(_is_address, cells)) for cells in columns]
    found = [n for n, count in enumerate(counts) if 2 * count > max(counts)]
    # Names such as "Shop.com" may stand beside the URLs.
    found = [n for n in found if any(map(_URL.match, columns[n]))] or found
    if len(found) > 1:
        names = " and ".join(f"{n + 1} ({columns[n][0][:60]})" for n in found)
        raise UsageError(f"refs: {path} has URLs in the columns {names}; keep one of them")
    if not found:
        return []
    return list(dropwhile(_is_heading, _without_comments(columns[found[0]])))


def _rows(text: str) -> Rows:
    """The cells, by the delimiter that splits the header, or else every row, if any does."""
    for delimiter in _DELIMITERS:
        rows = _split(text, delimiter)
        headers = list(takewhile(lambda row: all(map(_is_heading, row)), rows))
        if all(len(row) > 1 for row in headers[-1:] or rows):
            return rows
    return _split(text, _DELIMITERS[0])


def _split(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader)
    return [row for row in rows if any(row) and not row[0].startswith("# ")]


def _is_heading(text: str) -> bool:
    """A mistyped URL is none: it must fail where the user sees it."""
    return not _is_address(text) and ":/" not in text


def _is_address(text: str) -> bool:
    return bool(_URL.match(text) or _HOST_NAME.fullmatch(text))


def _without_comments(lines: list[str]) -> list[str]:
    return [line for line in lines if line and not line.startswith("#")]
