"""Tables, brought into the plain grid that Markdown has, or else taken apart."""

from turbohtml import Element

_PARTS = ("table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th")
_PAGE_PARTS = "h1, h2, h3, h4, h5, h6, pre, blockquote, form"
_LONGEST_CELL = 700  # characters, for a cell of several paragraphs in a table with no header
_MAX_GROWTH = 8  # how many times its own cells a table's grid may hold


def prepare_tables(root: Element) -> None:
    """Makes each table of data a full grid, and plain blocks of each that lays out the page."""
    grids = set()
    for table in root.select("table"):
        if holds_data(table) and _fill_grid(table):
            for caption in table.select("caption"):
                caption.tag = "p"
                table.insert_before(caption)
            grids.add(table)
            grids.update(_break_at_code(table))
    _take_apart(root, grids)


def holds_data(table: Element) -> bool:
    """Whether the table is one of data, and not a way to lay out the page."""
    if table.attr("role") in ("presentation", "none") or table.select_one("table"):
        return False
    if table.select_one("th"):
        return True
    if table.select_one(_PAGE_PARTS):
        return False
    cells = table.select("td:has(p + p, br + br)")
    return all(len(cell.text) <= _LONGEST_CELL for cell in cells)


def _fill_grid(table: Element) -> bool:
    """Adds an empty cell for each place that is spanned or missing, unless they are too many."""
    rows = {row: row.select("td, th") for row in table.select("tr")}
    for row in [row for row, cells in rows.items() if not cells]:
        row.extract()
    lengths = [len(cells) for cells in rows.values()]
    if not any(lengths):
        return False
    if len(set(lengths) - {0}) == 1 and not table.select_one("[colspan], [rowspan]"):
        return True

    max_width = _MAX_GROWTH * sum(lengths) // len(rows)
    columns = _columns(list(rows.values()), max_width)
    if columns is None:
        return False
    width = max(columns.values()) + 1
    for row, cells in rows.items():
        filled = 0
        for cell in cells:
            cell.attrs.pop("colspan", None)
            cell.attrs.pop("rowspan", None)
            for _ in range(filled, columns[cell]):
                cell.insert_before(Element("td"))
            filled = columns[cell] + 1
        row.extend(Element("td") for _ in range(filled, width))
    return True


def _columns(rows: list[list[Element]], max_width: int) -> dict[Element, int] | None:
    """The column in which each cell starts, or ``None`` if one starts beyond this width."""
    columns = {}
    free_from_row = [0] * max_width
    for number, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column < max_width and free_from_row[column] > number:
                column += 1
            if column >= max_width:
                return None
            columns[cell] = column
            end = min(column + _span(cell, "colspan"), max_width)
            free_from_row[column:end] = [number + _span(cell, "rowspan")] * (end - column)
            column = end
    return columns


def _span(cell: Element, name: str) -> int:
    value = (cell.attr(name) or "").strip()
    if not value.isdecimal() or len(value) > 9:
        return 1
    if name == "rowspan" and int(value) == 0:  # to the end of the table
        return 10**9
    return max(int(value), 1)


def _break_at_code(table: Element) -> list[Element]:
    """A cell cannot hold a code block, so it follows its row, and a new table goes on from there.

    Returns the new tables.
    """
    if table.select_one("pre") is None:
        return []
    added: list[Element] = []
    last = table
    for row in table.select("tr"):
        width = len(row.select("td, th"))
        if last.tag == "pre":
            empty_header = Element("tr", None, [Element("th") for _ in range(width)])
            added.append(Element("table", None, [empty_header]))
            last.insert_after(added[-1])
            last = added[-1]
        if added:
            last.append(row)
        for block in row.select("pre"):
            if width == 1 or "\n" in block.text.strip():
                last.insert_after(block)
                last = block
    return added


def _take_apart(root: Element, grids: set[Element]) -> None:
    """Makes a plain block of every other table, and of rows and cells that stand alone."""
    parts = [part for part in root.iter_elements(_PARTS) if part.closest("table") not in grids]
    for part in parts:
        part.tag = "div"
