"""An HTML table as a dict for each row."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from turbohtml import Element

from ladon_scrapy.parsing.limits import Allowance
from ladon_scrapy.parsing.text import whole_text

# The HTML standard's limits.
_MOST_COLUMNS = 1000
_MOST_ROWS = 65534
# What a cell costs in memory, however short its text.
_OVERHEAD = 16
_SPAN = re.compile(r"\s*\+?0*(\d{1,9})", re.ASCII)
_LOOKS_LIKE_DATA = re.compile(r"\W{0,3}\d")


class _Cell(NamedTuple):
    element: Element
    text: str


class _Row(NamedTuple):
    group: str
    """``thead``, ``tbody`` or ``tfoot``."""
    cells: list[_Cell | None]
    """One for each column. A cell that spans is in each of its places."""


def read_table(
    table: Element, header: int | None, allowance: Allowance
) -> list[dict[str, str | None]]:
    """``header`` is the number of rows that name the columns, or None to tell it from the table."""
    rows = [row for group in _groups(table) for row in _rows(*group, allowance) if row.cells]
    rows.sort(key=lambda row: ("thead", "tbody", "tfoot").index(row.group))
    width = max((len(row.cells) for row in rows), default=0)
    if header is None:
        header = _header_size(rows)
    allowance.spend(_OVERHEAD * width * len(rows))
    names = _names(rows[:header], width)
    allowance.spend(sum(map(len, names)) * len(rows))
    heading_texts = {_texts(row, width) for row in rows[:header]}
    records = []
    for row in rows[header:]:
        texts = _texts(row, width)
        is_repeated_header = texts in heading_texts and _is_heading(row)
        if not is_repeated_header:
            records.append(dict(zip(names, texts, strict=True)))
    return records


def _groups(table: Element) -> Iterator[tuple[str, list[Element]]]:
    """The table's own rows, in the groups within which a cell can span."""
    loose: list[Element] = []
    for child in _children(table, "thead", "tbody", "tfoot", "tr"):
        if child.tag == "tr":
            loose.append(child)
        else:
            yield "tbody", loose
            loose = []
            yield child.tag, _children(child, "tr")
    yield "tbody", loose


def _children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent if isinstance(child, Element) and child.tag in tags]


def _rows(group: str, elements: list[Element], allowance: Allowance) -> list[_Row]:
    rows = [_Row(group, []) for _ in elements]
    for number, row in enumerate(elements):
        taken = rows[number].cells
        column = 0
        for element in _children(row, "td", "th"):
            while column < len(taken) and taken[column] is not None:
                column += 1
            cell = _Cell(element, whole_text(element))
            width = min(_span(element, "colspan") or 1, _MOST_COLUMNS)
            height = min(_span(element, "rowspan") or _MOST_ROWS, _MOST_ROWS)  # 0 is "to the end"
            for spanned in rows[number : number + height]:
                gap = max(column - len(spanned.cells), 0)
                allowance.spend(_OVERHEAD * gap + (_OVERHEAD + len(cell.text)) * width)
                spanned.cells.extend([None] * gap)
                spanned.cells[column : column + width] = [cell] * width
            column += width
    return rows


def _span(cell: Element, name: str) -> int:
    value = cell.attr(name)
    found = None if value is None else _SPAN.match(value)
    return int(found[1]) if found else 1


def _header_size(rows: list[_Row]) -> int:
    """The rows of ``<thead>``, or else the leading rows of ``<th>``, or a first row of names."""
    if rows and rows[0].group == "thead":
        return sum(row.group == "thead" for row in rows)
    headings = list(takewhile(_is_heading, rows))
    while len(headings) > 1 and _is_title(headings[-1]):  # that of the first section
        headings.pop()
    if headings:
        return len(headings) if len(headings) < len(rows) else 1
    if len(rows) < 2:
        return 0
    first = [cell for cell in rows[0].cells if cell is not None and cell.element.tag == "td"]
    names = {cell.text for cell in first if cell.text and not _LOOKS_LIKE_DATA.match(cell.text)}
    return 1 if len(names) == len(rows[0].cells) else 0


def _is_heading(row: _Row) -> bool:
    """Whether all its cells are ``<th>``, but for an empty corner."""
    cells = [cell for cell in row.cells if cell is not None]
    if len(cells) > 1 and not cells[0].text:
        cells = [cell for cell in cells if cell is not cells[0]]
    return bool(cells) and all(cell.element.tag == "th" for cell in cells)


def _is_title(row: _Row) -> bool:
    """Whether one cell spans all of it."""
    return len(row.cells) > 1 and row.cells[0] is row.cells[-1]


def _names(header: list[_Row], width: int) -> list[str]:
    """A column's headings, joined. One without any has its number, and no two are the same."""
    below_title = [row for row in header if not _is_title(row) or len(row.cells) < width]
    headings = [_texts(row, width) for row in below_title or header]
    names: dict[str, None] = {}
    uses: dict[str, int] = {}
    for column in range(width):
        words = dict.fromkeys(texts[column] for texts in headings)
        name = wanted = " ".join(filter(None, words)) or str(column + 1)
        while name in names:
            uses[wanted] = uses.get(wanted, 1) + 1
            name = f"{wanted} {uses[wanted]}"
        names[name] = None
    return list(names)


def _texts(row: _Row, width: int) -> tuple[str | None, ...]:
    texts = [None if cell is None else cell.text for cell in row.cells]
    return (*texts, *[None] * (width - len(texts)))
