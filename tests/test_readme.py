"""The README's examples run, and print what it shows."""

import re
import shutil
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path

import pytest
from manual import BLOCK
from ports import free_port
from postgres import postgres
from running import REPO, finish, read_feed, run, start

README = (REPO / "README.md").read_text()


@contextmanager
def demo_shop(command, port):
    process = start(*command.split(), "--port", port)
    try:
        assert "The demo shop is at" in process.stdout.readline()
        yield
    finally:
        process.kill()
        finish(process)


def examples(port):
    """The language and text of each block after the first screen, for a shop on this port."""
    text = README[README.index("\n## ") :].replace(":8471", f":{port}")
    return re.findall(r"```(\w+)\n(.*?)```", text, re.S)


def output_of(command):
    result = run("bash", "-ec", command)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_first_command(tmp_path):
    """Without its installation, which .ci/run does with the other command."""
    command = BLOCK.search(README)[3].rpartition("&& .venv/bin/")[2]
    result = run(
        "bash", "-c", command.replace("products.jsonl", str(tmp_path / "out.jsonl")), cwd=REPO
    )
    assert result.returncode == 0, result.stderr
    products = read_feed("out.jsonl")
    assert len({product["url"] for product in products}) == len(products) == 288
    assert "Salt & Pepper knife, small" in {product["name"] for product in products}


def test_the_examples_print_what_is_shown():
    shutil.copy(REPO / "scrapy.cfg", ".")
    port, printed, compared = free_port(), "", 0
    with ExitStack() as serving:
        for language, code in examples(port):
            if language == "python":
                Path(code.split()[2]).write_text(code)
            elif code.startswith("ladon demo"):
                serving.close()
                serving.enter_context(demo_shop(code, port))
            elif language == "sh":
                printed = output_of(code)
            else:
                compared += 1
                for line in code.splitlines():
                    assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed
    assert compared == 3


@pytest.mark.slow
def test_the_daily_update_keeps_a_postgresql_table_for_three_days():
    import psycopg

    port = free_port()
    blocks = [code for _, code in examples(port)]
    Path("pans.py").write_text(next(code for code in blocks if "class Pans" in code))
    update = next(code for code in blocks if "--update" in code)
    days = []
    with postgres() as url:
        for day in (1, 2, 3):
            with demo_shop(f"ladon demo --day {day}", port):
                output_of(update.replace("shop.sqlite", url))
            with psycopg.connect(url) as db:
                days.append(dict(db.execute("SELECT name, price FROM pans").fetchall()))
    assert [len(rows) for rows in days] == [18, 18, 18]
    assert [rows.get("Alpine pan, medium") for rows in days] == [
        Decimal("77.46"),
        Decimal("69.71"),
        None,
    ]
    assert days[2].keys() - days[0].keys() == {"New Alpine pan, small", "New Alpine pan, medium"}
