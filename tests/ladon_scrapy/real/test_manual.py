"""``ladon crawl`` on Debian's manuals, which nginx serves with gzip and ETags."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from nginx import Nginx
from parsel import Selector
from running import read_feed, run

pytestmark = pytest.mark.slow
POSTGRESQL = Path("/usr/share/doc/postgresql-doc-15/html")
PYTHON = Path("/usr/share/doc/python3.11/html")
FIELDS = ["--field", "title=title::text", "--field", "code[]=pre::text"]


def url_of(nginx, path):
    relative = path.relative_to("site")
    return nginx / (f"{relative.parent}/" if path.name == "index.html" else relative)


def rows_on_disk(nginx):
    """By bare parsel, from the files."""
    rows = []
    for path in Path("site/manual").glob("*.html"):
        tree = Selector(body=path.read_bytes(), type="html")
        title, code = tree.css("title::text").get(), tree.css("pre::text").getall()
        rows.append({"url": url_of(nginx, path), "title": title, "code": code})
    return sorted(rows, key=lambda row: row["url"])


def crawl_manual(nginx, *flags):
    words = ["ladon", "crawl", nginx / "manual/index.html", "-O", "out.jsonl", *flags]
    result = run(*words, "-s", "AUTOTHROTTLE_ENABLED=0")
    assert result.returncode == 0, result.stderr
    return sorted(read_feed("out.jsonl"), key=lambda row: row["url"])


def edit(name, old, new):
    path = Path("site/manual", name)
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def nginx():
    assert POSTGRESQL.is_dir() and PYTHON.is_dir(), "install postgresql-doc-15 and python3.11-doc"
    with Nginx("site", server="gzip on; gzip_comp_level 1;") as server:
        yield server


def test_on_workers_each_page_is_fetched_once_and_gives_its_row(nginx):
    shutil.copytree(POSTGRESQL, "site/manual")
    expected = rows_on_disk(nginx)
    assert len(expected) > 1000

    assert crawl_manual(nginx, *FIELDS, "--workers", "2") == expected

    asked = Counter(nginx.url + hit.target for hit in nginx.hits if hit.status == 200)
    asked.subtract([nginx / "manual/index.html", nginx / "manual/"])  # to compare the two
    assert +asked == {row["url"]: 1 for row in expected}


def test_pythons_tutorial_is_a_corpus_of_exactly_its_pages(nginx):
    shutil.copytree(PYTHON / "tutorial", "site/manual")
    rows = {row["url"]: row for row in crawl_manual(nginx)}

    assert sorted(rows) == sorted(url_of(nginx, path) for path in Path("site/manual").iterdir())
    classes = rows[nginx / "manual/classes.html"]
    assert "Classes provide a means of bundling data" in classes["markdown"]
    assert "Previous topic" not in classes["markdown"] and "Classes" in classes["title"]


def test_an_update_follows_an_edit_a_move_and_a_deletion_and_downloads_only_those(nginx):
    shutil.copytree(POSTGRESQL, "site/manual")
    crawl_manual(nginx, *FIELDS, "--job", "job")
    edit("sql-select.html", "<title>SELECT", "<title>The new SELECT")
    Path("site/manual/sql-abort.html").unlink()
    Path("site/manual/sql-vacuum.html").rename("site/manual/sql-hoover.html")
    edit("sql-commands.html", "sql-vacuum.html", "sql-hoover.html")
    before = len(nginx.hits)

    assert crawl_manual(nginx, *FIELDS, "--job", "job", "--update") == rows_on_disk(nginx)

    downloaded = sorted(hit.target for hit in nginx.hits[before:] if hit.status == 200)
    assert downloaded == [f"/manual/sql-{name}.html" for name in ("commands", "hoover", "select")]
    assert run("ladon", "changes", "job", "-O", "changes.jsonl").returncode == 0
    changes = Counter(row["change"] for row in read_feed("changes.jsonl"))
    assert changes == {"changed": 1, "added": 1, "removed": 2}
