"""``ladon crawl`` on a mkdocs-material site, which nginx serves with ETags."""

from pathlib import Path

import pytest
from nginx import Nginx
from running import environment, read_feed, run

pytestmark = pytest.mark.slow
CONFIG = """
site_name: Kitchen
site_url: {url}
theme: {{name: material, font: false}}
"""


def build(nginx, pages, moment):
    """Publish these pages as at ``moment``, which mkdocs writes as every page's ``lastmod``."""
    for old in Path("docs").rglob("*.md"):
        old.unlink()
    for name, text in pages.items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_text(f"# {Path(name).stem}\n\n{text}\n")
    Path("mkdocs.yml").write_text(CONFIG.format(url=nginx / "docs/"))
    env = environment() if moment is None else environment(SOURCE_DATE_EPOCH=str(moment))
    built = run("mkdocs", "build", "--quiet", "--site-dir", "www/docs", env=env)
    assert built.returncode == 0, built.stderr


def update(nginx):
    """The last word of each page by its path, and the statuses that the pages answered."""
    before = len(nginx.hits)
    flags = ["--job", "job", "--update", "-O", "out.jsonl", "-s", "AUTOTHROTTLE_ENABLED=0"]
    result = run("ladon", "crawl", nginx / "docs/", *flags)
    assert result.returncode == 0, result.stderr
    rows = read_feed("out.jsonl")
    pages = {r["url"].removeprefix(nginx / "docs/"): r["markdown"].split()[-1] for r in rows}
    assert len(pages) == len(rows)
    return pages, [hit.status for hit in nginx.hits[before:] if hit.target.endswith("/")]


def test_the_records_are_the_pages_through_edits_moves_and_deletions():
    sources = {"index.md": "Home", "pans.md": "Flat", "woks.md": "Round", "care/oil.md": "Thin"}
    with Nginx("www") as nginx:
        build(nginx, sources, moment=1_600_000_000)
        first = {"": "Home", "pans/": "Flat", "woks/": "Round", "care/oil/": "Thin"}
        assert update(nginx) == (first, [200] * 4)

        assert update(nginx) == (first, [304])  # the start page; the sitemap vouches for the rest

        sources["pans.md"] = "Shallow"
        sources["asia/woks.md"] = sources.pop("woks.md")
        del sources["care/oil.md"]
        build(nginx, sources, moment=None)
        assert update(nginx)[0] == {"": "Home", "pans/": "Shallow", "asia/woks/": "Round"}

        sources["pans.md"] = "Edited-later-on-the-day-of-its-lastmod"
        build(nginx, sources, moment=None)
        assert update(nginx)[0]["pans/"] == sources["pans.md"]
