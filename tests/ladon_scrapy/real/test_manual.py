"""``ladon crawl`` on Debian's PostgreSQL manual, which nginx serves with gzip and ETags."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from nginx import Nginx
from parsel import Selector
from running import read_feed, run

pytestmark = pytest.mark.slow
MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")
FIELDS = ["--field", "title=title::text", "--field", "code[]=pre::text"]


def rows_on_disk(nginx):
    """By bare parsel, from the files."""
    rows = {}
    for path in Path("site/manual").glob("*.html"):
        tree, url = Selector(body=path.read_bytes(), type="html"), nginx / f"manual/{path.name}"
        title, code = tree.css("title::text").get(), tree.css("pre::text").getall()
        rows[url] = {"url": url, "title": title, "code": code}
    return sorted(rows.values(), key=lambda row: row["url"])


def crawl_manual(nginx, *flags):
    words = ["ladon", "crawl", nginx / "manual/index.html", *FIELDS, "-O", "out.jsonl", *flags]
    result = run(*words)
    assert result.returncode == 0, result.stderr
    return sorted(read_feed("out.jsonl"), key=lambda row: row["url"])


@pytest.fixture
def nginx():
    assert MANUAL.is_dir(), "install postgresql-doc-15"
    shutil.copytree(MANUAL, "site/manual")
    with Nginx("site", server="gzip on; gzip_comp_level 1;") as server:
        yield server


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["alone", "on workers"])
def test_each_page_is_fetched_once_and_gives_its_row(nginx, flags):
    expected = rows_on_disk(nginx)
    assert len(expected) > 1000

    assert crawl_manual(nginx, *flags) == expected

    asked = Counter(nginx.url + hit.target for hit in nginx.hits if hit.target != "/robots.txt")
    asked[nginx / "manual/index.html"] -= 1  # a HEAD, to see whether the start redirects
    assert asked == {row["url"]: 1 for row in expected}


def test_an_update_finds_an_edited_page(nginx):
    crawl_manual(nginx, "--job", "job")
    page = Path("site/manual/sql-select.html")
    page.write_text(page.read_text().replace("<title>SELECT", "<title>The new SELECT"))

    assert crawl_manual(nginx, "--job", "job", "--update") == rows_on_disk(nginx)

    assert run("ladon", "changes", "job", "-O", "changes.jsonl").returncode == 0
    [change] = read_feed("changes.jsonl")
    titles = change["before"]["title"], change["record"]["title"]
    assert (change["change"], titles) == ("changed", ("SELECT", "The new SELECT"))
