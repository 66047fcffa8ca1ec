"""A warehouse: roles, views, readers and a pooler."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from feeding import export, read_any, sql
from loading import OVERWRITE, letters, letters_in, refusal, update, updated
from pooler import pgbouncer
from running import until

from ladon.jobs.records import StoredRecord
from ladon_scrapy.feeds.export import export_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def name():
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
def table(postgres_url, name):
    return f"{postgres_url}#{name}"


@pytest.fixture
def as_role(table, name):
    """Gives the table's URL for a new role that has these rights to it."""

    def make(rights):
        sql(table, f"CREATE ROLE {name} LOGIN PASSWORD 'few'")
        if rights:
            sql(table, f"GRANT {rights} ON {name} TO {name}")
        return f"postgresql://{name}:few@{table.rpartition('@')[2]}"

    return make


def test_a_role_that_may_only_insert_can_add(table, name, as_role):
    sql(table, f"CREATE TABLE {name} (a text)")
    assert export([{"a": "a"}], as_role("INSERT")).reason == "finished"
    assert letters_in(table) == "a"


def test_a_role_that_owns_nothing_keeps_a_jobs_table_current(table, name, as_role):
    updated(letters("ab"), {table: OVERWRITE}, job="owners")
    url = as_role("SELECT, INSERT, UPDATE, DELETE")
    for site in ("abc", "aBd"):
        updated(letters(site), {url: OVERWRITE})
    assert letters_in(table) == "aBd"


@pytest.mark.parametrize(
    ("columns", "rights", "options", "job", "cause"),
    [
        ("a text", "SELECT", {}, None, "lacks the right to INSERT"),
        ("a text", "SELECT, INSERT", OVERWRITE, None, "lacks the right to DELETE"),
        ("a text", "ALL", {}, "job", "only its owner can add a job's columns"),
        ("a text, n serial", "INSERT", {}, None, "lacks the right to use the sequence"),
        (None, None, {}, None, "permission denied for schema public"),
    ],
)
def test_a_missing_right_is_found_before_any_request(
    table, name, as_role, columns, rights, options, job, cause
):
    if columns:
        sql(table, f"CREATE TABLE {name} ({columns})")
    message = refusal({as_role(rights): options}, job)
    assert cause in message and f"#{name}" in message


def test_row_security_is_found_before_any_request(table, name, as_role):
    sql(table, f"CREATE TABLE {name} (a text); ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
    assert "row security" in refusal({as_role("ALL"): {}})


def test_a_read_only_connection_is_found_before_any_request(table, name, as_role):
    sql(table, f"CREATE TABLE {name} (a text)")
    url = as_role("ALL")
    sql(table, f"ALTER ROLE {name} SET default_transaction_read_only = on")
    assert "read-only" in refusal({url: {}})


def test_a_view_on_the_table_outlasts_updates_and_new_columns(table, name):
    updated({"1": {"a": "a", "late": None}}, {table: OVERWRITE})
    sql(table, f"CREATE VIEW {name}_view AS SELECT a, late FROM {name}")
    updated({"1": {"a": "b", "late": 1, "new": 2}}, {table: OVERWRITE})
    assert read_any(f"{table}_view") == [{"a": "b", "late": "1"}]


def test_a_view_that_keeps_a_column_from_being_widened_is_named_and_stays(table, name):
    export([{"n": 1}], table)
    sql(table, f"CREATE VIEW {name}_view AS SELECT n FROM {name}")
    message = export([{"n": "x"}], table).summary.message
    assert "column n must become text" in message and f"{name}_view" in message
    assert read_any(f"{table}_view") == [{"n": 1}]


def test_a_text_that_is_too_long_is_refused_and_never_cut(table, name):
    sql(table, f"CREATE DOMAIN {name}_code AS varchar(2); CREATE TABLE {name} (a {name}_code)")
    updated(letters("a"), {table: OVERWRITE})
    message = update({"a": {"a": "long"}}, {table: OVERWRITE}).summary.message
    assert "'long' does not fit the column a" in message and letters_in(table) == "a"


def test_a_load_that_waits_for_an_open_reader_blocks_no_other_reader(table, name, postgres_url):
    import psycopg

    export_rows([{"a": "a"}], table)
    attempts = "SELECT 1 FROM pg_stat_activity WHERE query ~ '^(LOCK|ALTER|ROLLBACK TO) '"
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres_url) as reader:
        reader.execute(f"SELECT * FROM {name}")
        load = pool.submit(export_rows, [{"a": "b", "new": 1}], table)
        until(lambda: sql(table, attempts))
        with psycopg.connect(postgres_url, options="-c lock_timeout=10s") as other:
            assert other.execute(f"SELECT a FROM {name}").fetchall() == [("a",)]
        assert not load.done()
    assert load.result()[0] == 1 and read_any(table) == [{"a": "b", "new": 1}]


def test_two_tables_are_updated_through_pgbouncer_in_transaction_mode(postgres_url, name):
    with pgbouncer(postgres_url) as url:
        feeds = {f"{url}#{name}_whole": OVERWRITE, f"{url}#{name}_added": {}}
        for site, takes_part in [("abc", True), ("aB", True), ("ad", False), ("Ade", True)]:
            updated(letters(site), feeds if takes_part else {})
        assert list(map(letters_in, feeds)) == ["Ade", "ABcde"]


def test_an_update_neither_writes_nor_scans_the_other_rows(table, name):
    site = {str(n): {"a": n} for n in range(10)}
    updated(site, {table: OVERWRITE})
    others = "SELECT old._ladon_id || '.' || n, -n FROM generate_series(1, 10000) AS n"
    sql(table, f"INSERT INTO {name} (_ladon_id, _ladon_seq) {others}, {name} AS old")
    sql(table, f"ANALYZE {name}")

    def counts():
        others = "SELECT 1 FROM pg_stat_activity WHERE usename = 'ladon' AND datname IS NOT NULL"
        until(lambda: len(sql(table, others)) == 1)  # a server process reports as it ends
        query = f"""SELECT n_tup_ins, n_tup_upd, n_tup_del, seq_tup_read
            FROM pg_stat_user_tables WHERE relname = '{name}'"""
        return sql(table, query)[0]

    before = counts()
    del site["1"]
    updated(site | {"2": {"a": -2}, "new": {"a": -1}}, {table: OVERWRITE})
    done = {key: count - before[key] for key, count in counts().items()}
    assert done == {"n_tup_ins": 1, "n_tup_upd": 1, "n_tup_del": 1, "seq_tup_read": 0}


def test_a_partitioned_table_takes_a_jobs_rows(table, name):
    sql(table, f"CREATE TABLE {name} (a text) PARTITION BY LIST (a)")
    sql(table, f"CREATE TABLE {name}_all PARTITION OF {name} DEFAULT")
    for seq, letter in enumerate("ab", 1):
        export_rows([StoredRecord(seq, {"a": letter}, "1", 0)], table, job_id="job")
    assert letters_in(table) == "b"
