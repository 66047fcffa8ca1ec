"""Files and tables that jobs of formats 1 and 2 wrote go on, with no row doubled or lost.

Each sample is a folder that the release of that format made. Its job has the leaves 1, 2 and 3.
"""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from feeding import read_any, sql
from loading import OVERWRITE, letters_in, refusal, updated

FILES = {"added.csv": {}, "added.jsonl": {}, "added.parquet": {}, "whole.json": OVERWRITE}


def unpack(version):
    with zipfile.ZipFile(Path(__file__).parent / f"samples/format-{version}.zip") as sample:
        sample.extractall()
    for name, time in json.loads(Path("times.json").read_text()).items():
        os.utime(name, ns=(time, time))


def site(**changes):
    return {key[1:]: {"a": letter} for key, letter in changes.items()}


def test_the_files_of_format_1():
    unpack(1)
    for _ in range(2):
        updated(site(_1="a", _2="b", _3="c", _4="d"), FILES)
        assert list(map(letters_in, FILES)) == ["abcdtheirs", "abcdtheirs", "abcd", "abcd"]


def test_a_file_of_format_1_that_others_have_added_to():
    unpack(1)
    with closing(sqlite3.connect("job/journal.sqlite")) as db, db:  # as if it had been made here
        query = "UPDATE facts SET name = ? WHERE name LIKE 'feed %/added.csv'"
        db.execute(query, [f"feed {Path('added.csv').resolve()}"])
    with open("added.csv", "a") as file:
        file.write("x\n")
    for _ in range(2):
        updated(site(_1="a", _2="b", _3="c", _4="d"), {"added.csv": {}})
        assert letters_in("added.csv") == "abcdtheirsx"


def test_the_files_of_format_2():
    unpack(2)
    batches = {"timed/%(batch_time)s.jsonl": {"batch_item_count": 2}}
    for _ in range(2):
        updated(site(_2="B", _3="c", _4="d"), FILES | batches)
        assert list(map(letters_in, FILES)) == ["aBbcdtheirs", "aBbcdtheirs", "aBbcd", "Bcd"]
        assert "".join(map(letters_in, sorted(Path("timed").iterdir()))) == "abBcd"


def copy_of_the_sample(table, name):
    """The sample's table in this database, as the release of format 2 declared it."""
    columns = "a TEXT, _ladon_id TEXT, _ladon_seq BIGINT, _ladon_parent BIGINT"
    sql(table, f'CREATE TABLE "{name}" ({columns})')
    for row in sql("tables.sqlite", "SELECT * FROM whole"):
        sql(table, f'INSERT INTO "{name}" VALUES {tuple(row.values())}')


@pytest.mark.parametrize(("mode", "kept"), [("overwrite", {}), ("append", {"a": "mine"})])
def test_the_tables_of_format_2(table, mode, kept):
    unpack(2)
    if ".sqlite" in table:
        table = f"tables.sqlite#{'added' if mode == 'append' else 'whole'}"
    else:
        copy_of_the_sample(table, table.partition("#")[2])
    name = table.partition("#")[2]
    sql(table, f"ALTER TABLE {name} ADD note TEXT DEFAULT 'new'")
    sql(table, f"UPDATE {name} SET note = 'mine'")
    for _ in range(2):
        updated(site(_2="B", _3="C", _4="d"), {table: {"mode": mode}})
        rows = sorted((row["a"], row["note"]) for row in read_any(table))
        assert rows == sorted((kept | {"B": "mine", "C": "mine", "d": "new"}).items())


def test_a_table_that_has_the_dot_in_its_name_goes_on(table):
    unpack(2)
    table += ".products"
    copy_of_the_sample(table, table.partition("#")[2])
    updated(site(_2="B", _4="d"), {table: OVERWRITE})
    assert letters_in(table) == "Bd"


@pytest.mark.slow
def test_an_s3_object_that_small_o_used_to_replace_is_not_added_to(monkeypatch):
    import remotes

    unpack(2)
    with remotes.s3_server() as endpoint:
        s3 = remotes.S3(endpoint, monkeypatch)
        s3.write("out.csv", b"a\na\nc\nB\n")
        message = refusal({s3.url("out.csv"): {"mode": "append"}}, "job")
    assert "may hold the job's records already" in message and "-O" in message
