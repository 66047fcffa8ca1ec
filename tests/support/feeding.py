"""Writing records to feeds, and reading every kind of feed back."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from running import crawl, read_feed
from trees import Listed

FORMATS = ["jsonl", "json", "csv", "xml", "parquet"]


def export(records, *names, settings=None, **options):
    feeds = {name: dict(options) for name in names}
    plugin = Listed(range(len(records)), lambda n, _: records[n])
    return crawl(plugin, {"FEEDS": feeds, **(settings or {})}, min_records="0")


def is_database(name):
    return "://" in str(name) or str(name).partition("#")[0].endswith((".sqlite", ".duckdb"))


def sql(name, query):
    """Run a statement in a feed's database. Gives the rows as dicts."""
    location = str(name).partition("#")[0]
    if "://" in location:
        import psycopg

        db = psycopg.connect(location, autocommit=True)
    elif location.endswith(".duckdb"):
        import duckdb

        with duckdb.connect(location) as db:
            rows = db.sql(query)
            return [] if rows is None else rows.to_arrow_table().to_pylist()
    else:
        db = sqlite3.connect(location, isolation_level=None)
    with closing(db):
        cursor = db.execute(query)
        names = [column[0] for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []


def read_any(name):
    """The rows of a file or a table, without the columns that a job adds."""
    if is_database(name):
        table = (str(name).partition("#")[2] or "records").replace('"', '""')
        own = ("_ladon_id", "_ladon_seq", "_ladon_parent")
        rows = sql(name, f'SELECT * FROM "{table}"')
        return [{key: value for key, value in row.items() if key not in own} for row in rows]
    if (path := Path(name)).suffix != ".gz":
        return read_feed(path)
    unpacked = path.with_name(f"unpacked-{path.stem}")
    try:
        unpacked.write_bytes(gzip.decompress(path.read_bytes()))
        return read_feed(unpacked)
    finally:
        unpacked.unlink(missing_ok=True)


def from_json(value):
    """psycopg parses a JSON column, and the other drivers give its text."""
    return json.loads(value) if isinstance(value, str) else value
