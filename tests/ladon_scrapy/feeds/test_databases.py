import random
import socket
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import killing
import pytest
from feeding import export, from_json, read_any, sql
from postgres import PASSWORD
from running import crawl, run, scrapy_crawl, tree_arguments, tree_flags
from trees import Listed, plant

from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.tables import duckdb
from ladon_scrapy.feeds.targets import named_feed


def name_of(table):
    return table.partition("#")[2]


def test_columns_are_typed_and_a_new_field_adds_one(table):
    first = {"n": 1, "price": Decimal("1.10"), "day": date(2027, 1, 2), "late": None}
    second = {
        "n": 2.5,
        "price": Decimal("0.125"),
        "late": 7,
        "at": datetime(2027, 1, 2, tzinfo=UTC),
    }
    export([first], table)
    export([second | {"tags": ["a", {"b": None}]}], table)
    one, two = sorted(read_any(table), key=lambda row: row["n"])
    assert from_json(two.pop("tags")) == ["a", {"b": None}] and one.pop("tags") is None
    if ".sqlite" in table:  # which has no decimals or dates
        first |= {"price": "1.10", "day": "2027-01-02"}
        second |= {"price": "0.125", "at": "2027-01-02T00:00:00+00:00"}
    assert (one, two) == (first | {"at": None}, second | {"day": None})


def test_overwriting_keeps_the_table_its_index_and_other_tables(table):
    name = name_of(table)
    export_rows([{"key": "old", "n": "text"}], table)
    sql(table, f"CREATE TABLE {name}_mine AS SELECT 1 AS one")
    export_rows([{"key": "a", "n": 1}], table)
    sql(table, f"CREATE UNIQUE INDEX {name}_key ON {name} (key)")
    export_rows([{"key": "a", "n": 2}], table)
    failed = export([{"key": "b", "n": 3}] * 2, table, mode="overwrite")
    assert (failed.reason, failed.counts[1]) == ("fatal", 0)
    assert read_any(table) == [{"key": "a", "n": 2}] and read_any(f"{table}_mine") == [{"one": 1}]


def test_scraped_names_and_values_stay_data(table):
    table += '"; DROP TABLE x; --%s'
    names = [
        'a"); DROP TABLE records; --',
        "%s ? $1 :x",
        "name",
        "Name",
        "NAME",
        "",
        "a\x00b",
        "ab",
    ]
    names += ["é" * 40 + "1", "é" * 40 + "2", "\ud83d", "xmin", "rowid", "_ladon_id", "_LADON_SEQ"]
    record = {name: f"'); --{n}\t\\N" for n, name in enumerate(names)}
    export([record], table, settings={"JOBDIR": "job"})
    export([dict(reversed(record.items()))], table)
    one, two = read_any(table)
    assert one == two and sorted(one.values()) == sorted(record.values())
    assert all(one[name] == record[name] for name in names[:3])


def test_a_load_that_needs_more_of_duckdbs_memory_gets_it(monkeypatch):
    monkeypatch.setattr(duckdb, "MEMORY_LIMIT", "2MB")
    records = [{f"c{n}": "text" * 10 for n in range(100)}] * 3
    export(records, "out.duckdb")
    assert read_any("out.duckdb") == records


def test_jobs_share_a_table_and_each_adds_its_records_once(table):
    def run_job(folder, letters):
        plugin = Listed(letters, lambda ref, client: {"a": ref})
        crawl(plugin, {"JOBDIR": folder, "FEEDS": {table: {}}}, refresh="1")
        return "".join(sorted(row["a"] for row in read_any(table)))

    assert [run_job("one", "ab"), run_job("two", "ax")] == ["ab", "aabx"]
    assert run_job("one", "abc") == "aabcx"
    sql(table, f"DROP TABLE {name_of(table)}")
    assert run_job("two", "ax") == "ax"


@pytest.mark.parametrize(
    ("uri", "logged", "password"),
    [
        ("postgres://me:p%40ss@host/db", "postgresql://me@host/db#records", "p@ss"),
        ("postgresql://me:a/b#c@d?@host:1/db#t", "postgresql://me@host:1/db#t", "a/b#c@d?"),
        (
            "postgresql://host:1/db?password=x&user=a@b",
            "postgresql://host:1/db?user=a@b#records",
            "x",
        ),
    ],
)
def test_a_password_is_taken_out_of_the_url(uri, logged, password):
    name, options = named_feed(uri, {})
    assert (name, options["passwords"].by_parameter) == (logged, {"password": password})
    assert repr(password) not in repr(options) and named_feed(name, options) == (name, options)


@pytest.mark.parametrize("name", ["out.sqlite", "out.duckdb", "postgresql://me:s3cret@{}/db"])
def test_a_database_that_cannot_be_used_is_refused_before_any_request(name):
    asked = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if "://" not in name:
            Path(name).write_text("This is no database. " * 1000)
        feeds = {name.format("{}:{}".format(*closed.getsockname())): {}}
        result = crawl(Listed("a", lambda ref, client: asked.append(ref)), {"FEEDS": feeds})
    assert "cannot be written" in result.summary.message and not asked
    assert "s3cret" not in result.summary.message


@pytest.mark.slow
@pytest.mark.parametrize("table", ["sqlite", "postgresql"], indirect=True)
def test_every_command_loads_a_table_and_none_shows_the_password(table, site):
    expected, debug = sorted(plant(site, 1, 5)), ["-s", "LOG_LEVEL=DEBUG"]
    results = [
        scrapy_crawl(*tree_arguments(site), "-O", f"{table}_a", "-O", "out.csv.gz", *debug),
        run("ladon", "run", *tree_flags(site), "--job", "job", "-o", f"{table}_b", *debug),
        run("ladon", "export", "job", "-O", f"{table}_c"),
        run("ladon", "export", "job", "-O", "out.jsonl.gz"),
    ]
    assert [result.returncode for result in results] == [0] * 4
    for name in (f"{table}_a", f"{table}_b", f"{table}_c", "out.csv.gz", "out.jsonl.gz"):
        assert sorted(row["path"] for row in read_any(name)) == expected
    written = [path.read_text("latin-1") for path in Path("job").iterdir()]
    written += [result.stdout + result.stderr for result in results]
    assert "Stored" in results[0].stderr and not any(PASSWORD[:6] in text for text in written)


@pytest.mark.slow
def test_kills_leave_each_table_as_an_uninterrupted_run_does(site, tmp_path, postgres_url):
    kinds = ("sqlite", postgres_url, "duckdb", "csv.gz", "parquet")
    expected = killing.uninterrupted(site, tmp_path / "calm", kinds)
    feeds, landed = killing.kill_until_done(site, tmp_path / "killed", random.Random(1), kinds)
    assert feeds == expected and landed.total() >= 4
