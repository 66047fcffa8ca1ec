"""Datasette's cursor pages: 150 of them, each known only from the one before."""

import json
import sqlite3
from contextlib import closing

import pytest
from cursor_pages import Leaves, Rows
from programs import served
from running import crawl, finish, read_feed, run, start, until

from ladon import read_job

pytestmark = pytest.mark.slow
BOOKS = [{"id": n, "title": f"Tome {n} of “Ça & là”"} for n in range(1, 3001)]
PAGES = 150


@pytest.fixture(scope="module")
def datasette(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasette")
    with closing(sqlite3.connect(folder / "books.db")) as db, db:
        db.execute("CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT)")
        db.executemany("INSERT INTO books VALUES (:id, :title)", BOOKS)
    with served(folder, "datasette", "books.db", "-h", "127.0.0.1", "-p", "{port}") as server:
        yield server


@pytest.fixture
def pages(datasette):
    """Gives the pages of the table that this test has asked for."""
    before = len(datasette.requests("/books.json"))
    return lambda: datasette.requests("/books.json")[before:]


def flags(datasette, plugin):
    return ["--plugin", plugin, "--plugin-args", json.dumps({"url": datasette.url})]


def test_records_arrive_while_the_pages_are_still_being_fetched(datasette, pages):
    fetched = []

    def on_leaf(record, parent):
        if record["id"] == 1:
            fetched.append(len(pages()))

    assert crawl(Rows(datasette.url), on_leaf=on_leaf).records == BOOKS
    assert fetched[0] <= 3 and len(pages()) == PAGES


@pytest.mark.parametrize(("plugin", "limit", "rows"), [(Rows, 2, 40), (Leaves, 30, 30)])
def test_a_leaf_limit_stops_the_paging(datasette, pages, plugin, limit, rows):
    """A page that holds its own records counts as one leaf."""
    result = crawl(plugin(datasette.url), leaf_limit=limit)
    assert sorted(result.records, key=lambda row: row["id"]) == BOOKS[:rows]
    assert result.reason == "finished" and len(pages()) == 2


@pytest.mark.parametrize("plugin", ["cursor_pages:Rows", "cursor_pages:Leaves"])
def test_try_fetches_one_page(datasette, pages, plugin):
    result = run("ladon", "try", *flags(datasette, plugin))
    assert result.returncode == 0 and f"record: {BOOKS[0]}" in result.stdout
    assert "1 to follow" in result.stdout and len(pages()) == 1


def test_a_killed_job_goes_on_from_its_last_saved_page(datasette, pages):
    words = ["ladon", "run", *flags(datasette, "cursor_pages:Rows"), "--job", "job"]
    process = start(*words, "-s", "DOWNLOAD_DELAY=0.02")
    try:
        until(lambda: len(pages()) >= 40)
    finally:
        process.kill()
    assert finish(process).returncode == -9
    saved, before = len(list(read_job("job"))), len(pages())
    assert 0 < saved < len(BOOKS)

    assert run(*words, "-O", "out.jsonl").returncode == 0

    assert read_feed("out.jsonl") == BOOKS
    # Datasette may log the request that was under way only after the kill.
    assert len(pages()) - before - (PAGES - saved // 20) in (0, 1)
