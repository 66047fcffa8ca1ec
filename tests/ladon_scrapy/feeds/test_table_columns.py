"""Ladon widens its own columns, and leaves the user's as they are."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from feeding import export, read_any, sql
from loading import OVERWRITE, refusal, update, updated
from running import read_feed
from scalars import SCALARS, is_same
from scrapy.utils.misc import load_object

from ladon.base.errors import FeedError
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.registry import FORMATS
from ladon_scrapy.feeds.tables.feed import DatabaseFeed
from ladon_scrapy.feeds.targets import named_feed


def name_of(table):
    return table.partition("#")[2]


def create(table, columns):
    strict = "STRICT" if ".sqlite" in table and "numeric" not in columns else ""
    sql(table, f"CREATE TABLE {name_of(table)} ({columns}) {strict}")


def types(table):
    if ".sqlite" in table:
        query = f"SELECT name, type FROM pragma_table_info('{name_of(table)}')"
    else:
        query = f"""SELECT column_name AS name, data_type AS type FROM information_schema.columns
            WHERE table_name = '{name_of(table)}' ORDER BY ordinal_position"""
    return [(row["name"], row["type"]) for row in sql(table, query)]


def test_the_users_columns_keep_their_types_and_the_database_converts_the_values(table):
    create(table, "n integer, price numeric(10,2), day date")
    before = types(table)
    records = [{"n": "7", "price": 9.5, "day": "2026-03-01"}]
    records += [{"n": 7.0, "price": Decimal("9.5"), "day": date(2026, 3, 1)}]
    assert export(records, table).reason == "finished"
    day = "2026-03-01" if ".sqlite" in table else date(2026, 3, 1)
    assert (types(table), read_any(table)) == (before, [{"n": 7, "price": 9.5, "day": day}] * 2)


@pytest.mark.parametrize("value", ["seven", 7.5, -1])
@pytest.mark.parametrize("by_update", [False, True])
def test_a_value_that_does_not_fit_is_named_and_nothing_changes(table, value, by_update):
    create(table, "stock integer CHECK (stock > 0)")
    site = {str(n): {"stock": n, "ours": n} for n in range(1, 6)}
    updated(site, {table: OVERWRITE})
    before = types(table), read_any(table)
    site = {key: record | {"ours": "wider", "new": 1} for key, record in site.items()}
    site["4" if by_update else "6"] = {"stock": value}
    message = update(site, {table: OVERWRITE}).summary.message
    assert "stock" in message and str(value) in message
    assert (types(table), read_any(table)) == before


def test_without_a_job_the_records_of_a_refused_load_are_kept_in_a_file(table):
    create(table, "n integer")
    message = export([{"n": 1}, {"n": "x"}], table).summary.message
    assert read_feed(message.rpartition("2 records are in ")[2]) == [{"n": 1}, {"n": "x"}]


@pytest.mark.parametrize("table", ["duckdb", "postgresql"], indirect=True)
@pytest.mark.slow
def test_a_column_that_the_user_has_retyped_is_theirs(table):
    export_rows([{"n": 1}], table)
    sql(table, f"ALTER TABLE {name_of(table)} ALTER n TYPE smallint")
    assert "70000" in export([{"n": 70_000}], table).summary.message
    with pytest.raises(FeedError, match="text"):
        export_rows([{"n": "text"}], table)
    assert [kind.lower() for _, kind in types(table)] == ["smallint"]


def test_a_field_that_a_record_lacks_gets_the_columns_default(table):
    create(table, "a text, state text NOT NULL DEFAULT 'new'")
    export([{"a": "a"}, {"a": "b", "state": "sold"}], table)
    assert {row["a"]: row["state"] for row in read_any(table)} == {"a": "new", "b": "sold"}


def test_a_field_finds_the_users_column_in_another_case(table):
    create(table, "productname text")
    export([{"productName": "a"}], table)
    assert read_any(table) == [{"productname": "a"}]


def test_a_column_is_widened_in_place_with_its_indexes(table):
    name = name_of(table)
    export([{"n": 1, "last": 0}], table)
    sql(table, f"CREATE UNIQUE INDEX {name}_n ON {name} (n)")
    for value in (2.5, "x"):
        assert export([{"n": value}], table).reason == "finished"
    assert [column for column, _ in types(table)] == ["n", "last"]
    assert sorted(row["n"].removesuffix(".0") for row in read_any(table)) == ["1", "2.5", "x"]
    assert export([{"n": "x"}], table).reason == "fatal"  # the index is still unique


def test_a_widened_sqlite_column_keeps_the_constraints_that_the_user_gave_it():
    export([{"n": 1}], "out.sqlite")
    ((statement,),) = (row.values() for row in sql("out.sqlite", "SELECT sql FROM sqlite_master"))
    sql("out.sqlite", "DROP TABLE records")
    constraints = "*/ INTEGER NOT NULL DEFAULT 5 CHECK (n != 13)"
    sql("out.sqlite", statement.replace("*/ INTEGER", constraints))
    sql("out.sqlite", "CREATE INDEX big ON records (n) WHERE n > 5")
    export([{"n": 10}], "out.sqlite")
    export([{"n": "x"}, {"other": 1}], "out.sqlite")
    assert [row["n"] for row in read_any("out.sqlite")] == ["10", "x", "5"]
    assert [export([{"n": n}], "out.sqlite").reason for n in (13, None)] == ["fatal"] * 2
    assert sql("out.sqlite", "PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_columns_are_added_to_a_strict_table_and_widened_there():
    create("out.sqlite#records", "mine integer")
    export([{"n": 1, "day": date(2027, 1, 2), "yes": True}], "out.sqlite")
    export([{"n": 0.5, "day": "soon", "yes": "no"}], "out.sqlite")
    rows = [(row["n"], row["day"], row["yes"]) for row in read_any("out.sqlite")]
    assert rows == [(1, "2027-01-02", "true"), (0.5, "soon", "no")]
    assert sql("out.sqlite", "PRAGMA integrity_check") == [{"integrity_check": "ok"}]


@pytest.mark.slow
def test_a_duckdb_table_that_is_made_again_keeps_all_that_the_user_gave_it():
    table = "out.duckdb#shop.t"
    sql(table, "CREATE SCHEMA shop")
    sql(table, """CREATE TABLE shop.t (k INT PRIMARY KEY, "a b" DECIMAL(9, 2) AS (k * 2))""")
    export([{"k": 1, "n": 1}], table)
    sql(table, "CREATE INDEX by_n ON shop.t (n); COMMENT ON COLUMN shop.t.k IS 'the key'")
    assert export([{"k": 2, "n": "x"}], table).reason == "finished"
    rows = sql(table, "FROM shop.t ORDER BY k")
    assert rows == [{"k": 1, "a b": 2, "n": "1"}, {"k": 2, "a b": 4, "n": "x"}]
    assert sql(table, "SELECT index_name FROM duckdb_indexes()") == [{"index_name": "by_n"}]
    assert sql(table, "SELECT 1 FROM duckdb_columns() WHERE comment = 'the key'")
    assert export([{"k": 2}], table).reason == "fatal"


@pytest.mark.parametrize("table", ["duckdb", "postgresql"], indirect=True)
@pytest.mark.slow
def test_values_reach_the_users_arrays_binaries_and_times(table):
    create(table, "tags text[], seal bytea, took interval, seen timestamp")
    india = timezone(timedelta(hours=5, minutes=30))
    seen = datetime(2027, 1, 2, 5, 30, tzinfo=india)
    record = {"tags": ['a,"b"\\\n', None], "seal": b"\xff\\", "took": timedelta(1, 2)}
    updated({"1": record | {"seen": seen}, "2": {}}, {table: OVERWRITE})
    updated(dict.fromkeys("12", record | {"seen": seen}), {table: OVERWRITE})
    for row in read_any(table):
        assert row.pop("seen").replace(tzinfo=UTC) == seen and is_same(row, record)


@pytest.mark.parametrize("table", ["duckdb", "postgresql"], indirect=True)
@pytest.mark.slow
def test_a_name_with_a_dot_is_a_table_in_that_schema(table):
    schema = name_of(table)
    for site in ({"1": {"a": 1}}, {"1": {"a": "x"}}):
        updated(site, {f"{table}.products": OVERWRITE})
    assert sql(table, f"SELECT a FROM {schema}.products") == [{"a": "x"}]


def test_a_view_is_refused_before_any_request(table):
    sql(table, f"CREATE VIEW {name_of(table)} AS SELECT 1 AS a")
    assert f"{name_of(table)} is a view" in refusal({table: {}})


def test_the_message_names_the_feed_that_failed_and_the_others_are_stored():
    create("bad.sqlite#records", "a text CHECK (a != 'a')")
    message = export([{"a": "a"}], "good.csv", "bad.sqlite").summary.message
    assert "bad.sqlite" in message and "CHECK" in message and "good.csv" not in message
    assert Path("good.csv").read_text() == "a\na\n"


def load(table, records, mode):
    """As a run's feed does, without the time that starting a crawl takes."""
    uri, options = named_feed(table, {"mode": mode})
    feed = DatabaseFeed(uri, feed_options=options)
    try:
        feed.prepare(None)
        exporter = load_object(FORMATS[options["format"]].exporter)(feed.open(None))
        for record in records:
            exporter.export_item(record)
        feed.store(None)
    finally:
        feed.release()


@pytest.mark.parametrize("seed", range(2))
def test_in_any_order_of_loads_each_value_reads_back_or_nothing_changes(table, seed):
    dice = random.Random(seed)
    create(table, "n integer, their_text text, their_integer integer")
    usual = {f"f{number}": dice.choice(SCALARS) for number in range(12)}
    for_integer = [0, -7, 3.0, Decimal("1E+3"), None] * 5 + [0.5, "x", 2**70, date.min]
    held, outcomes = [], set()
    for turn in range(14):
        usual[dice.choice(list(usual))] = dice.choice(SCALARS)
        records = [
            {"n": 10 * turn + n, "their_integer": dice.choice(for_integer)}
            | {"their_text": dice.choice(dice.choice(SCALARS))}
            | {name: dice.choice([*values, None]) for name, values in usual.items()}
            for n in range(3)
        ]
        mode = dice.choice(["append"] * 5 + ["overwrite"])
        before = types(table), repr(read_any(table))
        try:
            load(table, records, mode)
        except Exception as error:
            assert "their_integer" in str(error)
            assert (types(table), repr(read_any(table))) == before
            outcomes.add("refused")
            continue
        outcomes.add("loaded")
        held = held + records if mode == "append" else records
        rows = sorted(read_any(table), key=lambda row: row["n"])
        for row, record in zip(rows, held, strict=True):
            assert [name for name in record if not is_same(row[name], record[name])] == []
        if turn == 4:
            name = name_of(table)
            sql(table, f"CREATE INDEX {name}_f ON {name} (f0)")
    assert outcomes == {"loaded", "refused"}
