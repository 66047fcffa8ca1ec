"""A job's table gets only the difference between two snapshots."""

import random
import shutil
import sqlite3
from contextlib import closing
from time import monotonic
from types import SimpleNamespace

import pytest
from feeding import read_any, sql
from loading import OVERWRITE, letters, letters_in, refusal, update, updated

from ladon_scrapy.cli import main
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.tables import dialect

# For logic that has no SQL of its own, and so is the same in every database.
in_sqlite = pytest.mark.parametrize("table", ["sqlite"], indirect=True)


def name_of(table):
    return table.partition("#")[2]


def add_notes(table):
    """A column of the user's own, which a row loses if it is deleted and inserted again."""
    sql(table, f"ALTER TABLE {name_of(table)} ADD note TEXT")
    sql(table, f"UPDATE {name_of(table)} SET note = 'mine'")


def notes(table):
    return {row["a"]: row["note"] for row in read_any(table)}


def tamper(table):
    """Change a value that only a write of its row would put right."""
    sql(table, f"UPDATE {name_of(table)} SET a = 'x' WHERE a = 'a'")


def test_an_update_changes_rows_in_place_and_keeps_the_users_column(table):
    updated(letters("abc"), {table: OVERWRITE})
    add_notes(table)
    updated(letters("aBd"), {table: OVERWRITE})
    assert notes(table) == {"a": "mine", "B": "mine", "d": None}


def test_rows_of_unchanged_records_and_the_users_own_rows_are_not_written(table):
    updated(letters("abc"), {table: OVERWRITE})
    tamper(table)
    sql(table, f"INSERT INTO {name_of(table)} (a) VALUES ('z')")
    updated(letters("abc"), {table: OVERWRITE})
    updated(letters("aB"), {table: OVERWRITE})
    assert letters_in(table) == "Bxz"


def test_a_field_that_a_record_loses_is_emptied_also_in_a_column_of_the_users(table):
    columns = "a TEXT, price INTEGER, stock INTEGER DEFAULT 9"
    sql(table, f"CREATE TABLE {name_of(table)} ({columns})")
    updated({"1": {"a": "a", "price": 1, "stock": 2, "extra": 3}}, {table: OVERWRITE})
    updated({"1": {"a": "a"}}, {table: OVERWRITE})
    assert read_any(table) == [{"a": "a", "price": None, "stock": 9, "extra": None}]


def test_a_table_that_missed_updates_gets_only_the_difference(table):
    updated(letters("abcd"), {table: OVERWRITE})
    add_notes(table)
    tamper(table)
    for site in ("abd", "aB", "aBde"):
        updated(letters(site), {})
    updated(letters("aBde"), {table: OVERWRITE})
    assert notes(table) == {"x": "mine", "B": "mine", "d": "mine", "e": None}


@in_sqlite
def test_export_writes_only_the_difference_too(table):
    updated(letters("abc"), {table: OVERWRITE})
    add_notes(table)
    updated(letters("aBd"), {})
    assert main(["export", "job", "-O", table]) == 0
    assert notes(table) == {"a": "mine", "B": "mine", "d": None}


@in_sqlite
def test_a_dataset_can_shrink_to_nothing_and_be_refilled(table):
    for site in ("ab", "", "bc"):
        updated(letters(site), {table: OVERWRITE | {"store_empty": False}})
        assert letters_in(table) == site


@in_sqlite
def test_a_jobs_first_load_with_capital_o_replaces_what_others_wrote(table):
    updated(letters("ab"), {table: OVERWRITE}, job="one")
    updated(letters("c"), {table: OVERWRITE}, job="two")
    assert letters_in(table) == "c"
    updated(letters("ab"), {table: OVERWRITE}, job="one")
    assert letters_in(table) == "ab"


@in_sqlite
def test_capital_o_after_small_o_removes_what_has_gone(table):
    updated(letters("abc"), {table: {}})
    updated(letters("aB"), {table: {}})
    assert letters_in(table) == "aBc"
    updated(letters("aB"), {table: OVERWRITE})
    assert letters_in(table) == "aB"


@pytest.mark.parametrize("second", ["ab", "aBcd"], ids=["a removal", "changes"])
@in_sqlite
def test_a_table_that_was_restored_from_a_copy_catches_up(table, second):
    name = name_of(table)
    updated(letters("cab"), {table: OVERWRITE})
    sql(table, f"CREATE TABLE {name}_copy AS SELECT * FROM {name}")
    updated(letters(second), {table: OVERWRITE})
    sql(table, f"DELETE FROM {name}")
    sql(table, f"INSERT INTO {name} SELECT * FROM {name}_copy")
    updated(letters(second), {table: OVERWRITE})
    assert letters_in(table) == second


@in_sqlite
def test_a_job_that_was_restored_from_a_copy_puts_its_table_right(table):
    updated(letters("ab"), {table: OVERWRITE})
    shutil.copytree("job", "copy")
    updated(letters("aBc"), {table: OVERWRITE})
    updated({"a": {"a": "a"}, "b": {"a": "y"}}, {table: OVERWRITE}, job="copy")
    assert letters_in(table) == "ay"


def test_a_dropped_column_and_a_newly_chosen_field_are_filled_for_every_row(table):
    site = {"1": {"a": "a", "b": 1, "c": 2}}
    updated(site, {table: OVERWRITE | {"fields": ["a", "b"]}})
    updated(site, {table: OVERWRITE})
    sql(table, f"ALTER TABLE {name_of(table)} RENAME b TO old_b")
    updated(site, {table: OVERWRITE})
    assert read_any(table) == [{"a": "a", "old_b": 1, "b": 1, "c": 2}]


class SmallLetters:
    def __init__(self, options):
        pass

    def accepts(self, item):
        return item["a"].islower()


@in_sqlite
def test_a_record_that_the_filter_now_leaves_out_loses_its_row(table):
    feeds = {table: OVERWRITE | {"item_filter": SmallLetters}}
    updated(letters("ab"), feeds)
    updated(letters("aB"), feeds)
    assert letters_in(table) == "a"


def a_row_for_each_letter(item):
    return [{"a": letter} for letter in item["a"]]


def test_a_record_that_is_several_rows_has_just_its_current_ones(table):
    feeds = {table: OVERWRITE | {"item_processor": a_row_for_each_letter}}
    for one, two in [("ab", "c"), ("d", "ef"), ("d", "ghi")]:
        updated({"1": {"a": one}, "2": {"a": two}}, feeds)
        assert letters_in(table) == one + two


def relate(table):
    """Make another table with a row that refers to each row of the feed's."""
    name = name_of(table)
    cascade = "" if ".duckdb" in table else "ON DELETE CASCADE"  # which DuckDB lacks
    sql(table, f"CREATE TABLE {name}_tags (a TEXT REFERENCES {name} (_ladon_id) {cascade})")
    sql(table, f"INSERT INTO {name}_tags SELECT _ladon_id FROM {name}")


@pytest.fixture
def related(table):
    if ".duckdb" in table:  # where a key must be declared
        sql(table, f"CREATE TABLE {name_of(table)} (_ladon_id TEXT PRIMARY KEY)")
    updated(letters("abc"), {table: OVERWRITE})
    relate(table)
    return table


def test_rows_that_refer_to_unchanged_and_changed_records_stay(related):
    for site in ("abc", "aBcd"):
        updated(letters(site), {related: OVERWRITE})
        assert (letters_in(related), len(read_any(f"{related}_tags"))) == (site, 3)


def test_a_removed_record_has_the_effect_that_the_foreign_key_declares(related):
    result = update(letters("ab"), {related: OVERWRITE})
    if ".duckdb" in related:
        assert "foreign key" in result.summary.message and letters_in(related) == "abc"
    else:
        assert (letters_in(related), len(read_any(f"{related}_tags"))) == ("ab", 2)


@pytest.mark.parametrize("job", [None, "another"])
def test_replacing_rows_that_another_table_refers_to_is_refused(related, job):
    assert f"those of {name_of(related)}_tags refer to them" in refusal({related: OVERWRITE}, job)
    assert len(read_any(f"{related}_tags")) == 3


def test_after_a_failed_load_the_table_catches_up_and_no_other_feed_repeats(table):
    sql(table, f"CREATE TABLE {name_of(table)} (a TEXT CHECK (a != 'B'))")
    feeds = {"added.csv": {}, table: OVERWRITE, "whole.json": OVERWRITE}
    updated(letters("abc"), feeds)
    message = update(letters("aB"), feeds).summary.message
    assert name_of(table) in message and "added.csv" not in message and "B" in message
    assert list(map(letters_in, feeds)) == ["aBbc", "abc", "aB"]
    updated(letters("ad"), feeds)
    assert list(map(letters_in, feeds)) == ["aBbcd", "ad", "ad"]


@in_sqlite
def test_whichever_updates_a_table_takes_part_in_it_ends_as_the_dataset(table):
    dice = random.Random(7)
    for _ in range(12):
        site = "".join(dice.choice([small, small, small.upper(), ""]) for small in "abcdef")
        takes_part = dice.random() < 0.6
        updated(letters(site), {table: OVERWRITE} if takes_part else {})
        assert not takes_part or letters_in(table) == site


@pytest.mark.parametrize("first", ["", "abc"], ids=["a first crawl", "an update"])
@in_sqlite
def test_a_refused_run_changes_no_row_until_it_is_accepted(table, first):
    if first:
        updated(letters(first), {table: OVERWRITE})
    else:
        sql(table, f"CREATE TABLE {name_of(table)} (a TEXT)")
    assert update(letters("aB"), {table: OVERWRITE}, min_records="3").reason == "check_failed"
    assert letters_in(table) == first
    assert update(letters("aB"), {table: OVERWRITE}, min_records="3", accept="1").counts[1] == 2
    assert letters_in(table) == "aB"


def test_a_load_that_waits_for_an_open_sqlite_reader_blocks_no_other_reader(monkeypatch):
    def other_reader(seconds):
        """Runs each time that the load pauses."""
        with closing(sqlite3.connect("out.sqlite", timeout=0)) as other:
            seen.extend(other.execute("SELECT a FROM records"))
        reader.close()

    export_rows([{"a": "a"}], "out.sqlite")
    reader, seen = sqlite3.connect("out.sqlite"), []
    reader.executescript("BEGIN; SELECT * FROM records")
    monkeypatch.setattr(dialect, "time", SimpleNamespace(monotonic=monotonic, sleep=other_reader))
    export_rows([{"a": "b"}], "out.sqlite")
    assert seen == [("a",)] and letters_in("out.sqlite") == "b"
