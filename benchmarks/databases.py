"""A table's first load and an update of 1% of its rows, beside dlt's merge.

python benchmarks/databases.py [ROWS]

Ladon also loads a quarter of the rows, which shows whether its memory is flat. Both tools are
given dicts; dlt-arrow is dlt given Arrow tables, which in PostgreSQL it cannot load with a list.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from feeding import sql
from harness import BIN, HERE, environment, peer
from postgres import postgres


def load(tool, place, table, count, step, folder):
    python = (BIN if tool == "ladon" else peer("dlt")) / "python"
    command = [python, HERE / "contenders/loads.py", tool, place, table, str(count), step]
    env = environment(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=folder, PYTHONPATH="")
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def rows_of_last_load(place, name):
    """PostgreSQL tells which transaction wrote each row."""
    query = f"SELECT count(*) AS n FROM {name} GROUP BY xmin::text ORDER BY xmin::text::bigint DESC"
    return sql(place, query)[0]["n"] if "://" in place else "-"


def measure(database, tool, url, count):
    with tempfile.TemporaryDirectory() as folder:
        place = url if database == "postgresql" else f"{folder}/x.{database}"
        table = f"{tool}_{count}".replace("-", "_")
        name = f'"shop.{table}"' if database == "sqlite" else f"shop.{table}"
        first, first_peak = load(tool, place, table, count, "first", folder)
        update, update_peak = load(tool, place, table, count, "update", folder)
        query = f"SELECT count(*) AS n, count(*) FILTER (WHERE stock = -1) AS changed FROM {name}"
        assert sql(place, query) == [{"n": count, "changed": count // 100}]
        written = rows_of_last_load(place, name)
    print(
        f"{database:<12}{tool:<10}{count:>9}{first:>9.2f}{first_peak:>6.0f}"
        f"{update:>10.3f}{update_peak:>6.0f}{written:>9}",
        flush=True,
    )


def main(count):
    print("database    tool           rows  first s    MB  update s    MB  written")
    with postgres() as url:
        for database in ("postgresql", "duckdb", "sqlite"):
            measure(database, "ladon", url, count // 4)
            measure(database, "ladon", url, count)
            if database != "sqlite":
                measure(database, "dlt", url, count)
            if database == "duckdb":
                measure(database, "dlt-arrow", url, count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400_000)
