"""``ladon crawl`` on a stock MediaWiki."""

import pytest
from mediawiki import mediawiki
from running import read_feed, run

pytestmark = pytest.mark.slow


def update(wiki):
    """Each record's Markdown by its title in the URL, and the log."""
    wiki.script("runJobs")  # it marks the pages whose links have changed colour
    flags = ["--job", "job", "--update", "-O", "out.jsonl", "-s", "AUTOTHROTTLE_ENABLED=0"]
    result = run("ladon", "crawl", wiki / "Main_Page", *flags)
    assert result.returncode == 0, result.stderr
    rows = read_feed("out.jsonl")
    pages = {row["url"].removeprefix(wiki / ""): row["markdown"] for row in rows}
    assert len(pages) == len(rows)
    return pages, result.stderr


def test_the_records_are_the_articles_through_edits_moves_and_deletions():
    with mediawiki("wiki") as wiki:
        wiki.edit("Main Page", "See [[Pan]], [[Skillet]], [[Wok]], [[Crème brûlée]] and [[Oven]].")
        wiki.edit("Pan", "A '''pan''' is flat.\n== Uses ==\nFrying [[Eggs]].")
        wiki.edit("Skillet", "#REDIRECT [[Pan]]")
        wiki.edit("Wok", "A wok is round.")
        wiki.edit("Crème brûlée", "It is sweet.")
        wiki.edit("Eggs", "They are oval.")

        pages, log = update(wiki)
        assert sorted(pages) == ["Cr%C3%A8me_br%C3%BBl%C3%A9e", "Eggs", "Main_Page", "Pan", "Wok"]
        assert "A **pan** is flat." in pages["Pan"]
        assert f"dead link: {wiki / 'Kitchen:About'} (on {wiki / 'Main_Page'})" in log

        wiki.edit("Eggs", "They are fragile.")
        wiki.edit("Oven", "It is hot.")
        wiki.move("Wok", "Chinese wok")
        wiki.delete("Crème brûlée")

        pages, _ = update(wiki)
        assert sorted(pages) == ["Chinese_wok", "Eggs", "Main_Page", "Oven", "Pan"]
        assert "They are fragile." in pages["Eggs"]
