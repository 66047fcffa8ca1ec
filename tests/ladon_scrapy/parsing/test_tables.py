import random

import pytest
from markup_samples import page_of

from ladon import LeafUnavailableError


@pytest.mark.parametrize(
    ("rows", "records"),
    [
        ("<tr><th>a<th>b<tr><td>1 <i>x</i><td>", [{"a": "1 x", "b": ""}]),
        ("<tr><th>a<th>b<tr><td>1<tr><td>1<td>2<td>3", [{"a": "1", "b": None, "3": None}, ...]),
        ("<tr><th>a<th>a<th><tr><td>1<td>2<td>3", [{"a": "1", "a 2": "2", "3": "3"}]),
        ("<tr><td><th>b<tr><th>x<td>1", [{"1": "x", "b": "1"}]),
        ("<tr><td>a<td>b<tr><td>1<td>2", [{"a": "1", "b": "2"}]),
        ("<tr><td>x<td>$1<tr><td>y<td>$2", [{"1": "x", "2": "$1"}, ...]),
        ("<tr><th>Size<td>big<tr><th>Color<td>red", [{"1": "Size", "2": "big"}, ...]),
        ("<tr><th colspan=2>Title<tr><th>a<th>b<tr><td>1<td>2", [{"a": "1", "b": "2"}]),
        ("<tr><th>a<tr><td>1<tr><th>a<tr><td>2", [{"a": "1"}, {"a": "2"}]),
        ("<tfoot><tr><td>9<thead><tr><td>a<tbody><tr><td>1", [{"a": "1"}, {"a": "9"}]),
        ("<tr><th>a<tr><td><table><tr><td>1<td>2</table>", [{"a": "1 2"}]),
        ("<tr><th>a<th>b<tr><td rowspan=0>1<td colspan=no>2<tr><td>3", [..., {"a": "1", "b": "3"}]),
        ("<thead><tr><th rowspan=9>a<tbody><tr><td>1", [{"a": "1"}]),
        ("<tr><th>a", []),
        ("", []),
        (
            "<tr><th rowspan=2>a<th colspan=2>b<tr><th>c<th>d<tr><td>1<td colspan=2>2",
            [{"a": "1", "b c": "2", "b d": "2"}],
        ),
    ],
)
def test_rows_are_named_by_the_header(rows, records):
    table = page_of(f"<table>{rows}</table>").table()
    assert len(table) == len(records)
    assert all(wanted in (row, ...) for row, wanted in zip(table, records, strict=True)), table


def test_the_caller_can_say_how_many_rows_the_header_has():
    page = page_of("<table><tr><td>a<td>b<tr><td>c<td>d</table>")
    assert page.table(header=0) == [{"1": "a", "2": "b"}, {"1": "c", "2": "d"}]


def test_the_selector_may_name_what_is_around_the_table():
    page = page_of("<table><tr><td>no</table><div><table><tr><th>a<tr><td>1</table></div>")
    assert page.table("div") == [{"a": "1"}]


def test_a_missing_table_is_the_stages_error():
    with pytest.raises(LeafUnavailableError, match="no <table> matches '#x' in http://a/"):
        page_of("<p id=x>").table("#x")


def test_any_grid_of_spans_is_filled_in():
    dice = random.Random(3)
    for _ in range(200):
        height, width = dice.randint(1, 6), dice.randint(1, 6)
        grid, markup = {}, ""
        for y in range(height):
            markup += "<tr>"
            for x in range(width):
                if (y, x) in grid:
                    continue
                free = next(n for n in range(1, 8) if (y, x + n) in grid or x + n == width)
                down, across = dice.randint(1, height - y), dice.randint(1, free)
                grid |= {(y + i, x + j): f"{y}{x}" for i in range(down) for j in range(across)}
                markup += f"<td rowspan={down} colspan={across}>{y}{x}"
        rows = [{str(x + 1): grid[y, x] for x in range(width)} for y in range(height)]
        assert page_of(f"<table>{markup}").table(header=0) == rows, markup
