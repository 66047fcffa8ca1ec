"""Rows that have waited on disk are what they were, and load as those in memory do."""

import random
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from feeding import export, read_any, sql
from loading import OVERWRITE, letters, letters_in, updated
from running import read_feed
from scalars import SCALARS, is_same

from ladon_scrapy.feeds import spool
from ladon_scrapy.feeds.arrow import to_arrow
from ladon_scrapy.feeds.columns import Column
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.packing import pack
from ladon_scrapy.feeds.rows import Rows

MICROSECONDS = [0, 1, 12, 123, 1234, 12345, 123456, 120000]
NAIVE = [datetime(year, 1, 2, 3, 4, 5, us) for year in (2, 999, 2027) for us in MICROSECONDS]
IN_UTC = [moment.replace(tzinfo=UTC) for moment in NAIVE]
TIMES = [moment.time() for moment in NAIVE]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(spool, "BATCH_ROWS", 2)


@pytest.mark.parametrize(
    "values",
    [
        *SCALARS,
        NAIVE + IN_UTC,
        [datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))],
        [Decimal("-0.00"), Decimal("sNaN"), Decimal("1." + "1" * 60)],
        [1, 1.0, True, -0.0, "1", Decimal(1)],
        [[Decimal("1.10")], {"a": [time(3), timedelta(1)]}],
        [],
    ],
)
def test_packed_values_come_back_exactly(values):
    assert repr(pack([None, *values]).values()) == repr([None, *values])


@pytest.mark.parametrize("seed", range(5))
def test_rows_by_column_tell_an_absent_field_from_none(seed):
    dice = random.Random(seed)
    dicts = [
        {name: dice.choice([n, None]) for name in "abcd" if dice.random() < 0.8} for n in range(4)
    ]
    rows = Rows.of(dicts)
    assert list(rows) == dicts
    assert list(rows.take([1, 3])) == dicts[1::2]
    assert rows.absent_among("abz") == [set("abz") - row.keys() for row in dicts]
    for name in "abcdz":
        assert rows.column(name) == [row.get(name) for row in dicts]


def test_a_decimals_scale_is_that_of_its_exponent():
    column = Column()
    column.add([Decimal("1E+3"), Decimal("0.000"), Decimal("-1.5")])
    assert (column.digits, column.scale) == (4, 3)


def test_columns_come_in_the_order_in_which_their_fields_first_did(small_batches):
    records = [{"b": 1, "a": 1}, {"c": 1, "a": 1}, {}, {"e": 1, "d": 1}]
    assert to_arrow(records).column_names == list("baced")


def test_awkward_values_read_back_from_many_batches(table, small_batches):
    fields = {f"f{n}": values for n, values in enumerate([*SCALARS, NAIVE, IN_UTC, TIMES])}
    records = [
        {"n": n} | {name: values[n] for name, values in fields.items() if n < len(values)}
        for n in range(len(NAIVE))
    ]
    export_rows(records, table)
    for row, record in zip(read_any(table), records, strict=True):
        for name, got in row.items():
            assert is_same(got, record.get(name)), (name, got)


def test_sqlite_spells_moments_as_isoformat_does():
    moments = list(zip(NAIVE, IN_UTC, TIMES, strict=True))
    export_rows([dict(zip("abc", row, strict=True)) for row in moments], "out.sqlite")
    texts = [list(row.values()) for row in read_any("out.sqlite")]
    assert texts == [[moment.isoformat() for moment in row] for row in moments]


def test_an_update_of_many_batches_writes_each_change(table, small_batches):
    updated(letters("abcdefg"), {table: OVERWRITE})
    updated(letters("AbCDeGhij"), {table: OVERWRITE})
    assert letters_in(table) == "AbCDeGhij"


@pytest.mark.parametrize("place", [0, 4])
def test_a_misfit_in_any_batch_is_named_and_every_record_is_kept(table, small_batches, place):
    sql(table, f"CREATE TABLE {table.partition('#')[2]} (n integer CHECK (n > 0))")
    records = [{"n": -77 if n == place else n + 1} for n in range(5)]
    message = export(records, table).summary.message
    assert "-77" in message and read_any(table) == []
    assert read_feed(message.rpartition("5 records are in ")[2]) == records
