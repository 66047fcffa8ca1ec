"""The manual's examples run, each page's in order in one folder, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest
from running import REPO, read_feed, run

from ladon_scrapy.demo import shop

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run.*\n)?```(python|sh)\n((?:.*\n)*?)```")
# What each page leaves behind, and how many records that has.
RESULTS = {
    "tutorial.md": {"shop/items.jsonl": 288, "shop/items.parquet": 288},
    "adapters.md": {"shelves.csv": 32},
    "running.md": {"some.csv": 20, "again.jsonl": 288},
    "jobs.md": {"products.csv": 288, "products.parquet": 288, "shelves.csv": 32},
    "shapes.md": {"pans.csv": 18},
    "deployment.md": {"products.jsonl": 288},
}


def script_of(page):
    lines = ["set -e"]
    for number, (skipped, language, code) in enumerate(BLOCK.findall(page.read_text())):
        named = re.match(r"# file: (\S+)", code)
        if language == "python":
            Path(named[1] if named else f"example_{number}.py").write_text(code)
        if not skipped and not named:
            lines.append(code if language == "sh" else f"{sys.executable} example_{number}.py")
    return lines


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page):
    shop.serve()
    result = run("bash", "-c", "\n".join(script_of(page)))
    assert result.returncode == 0, result.stdout + result.stderr
    for name, count in RESULTS.get(page.name, {}).items():
        assert len(read_feed(name)) == count


def test_the_readmes_crawl(tmp_path):
    """Without its installation, which .ci/run does with the other command."""
    command = BLOCK.search(PAGES[0].read_text())[3].rpartition("&& .venv/bin/")[2]
    result = run(
        "bash", "-c", command.replace("products.jsonl", str(tmp_path / "out.jsonl")), cwd=REPO
    )
    assert result.returncode == 0, result.stderr
    products = read_feed("out.jsonl")
    assert len({product["url"] for product in products}) == len(products) == 288
    assert "Salt & Pepper knife, small" in {product["name"] for product in products}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_architecture_page_matches_the_folders():
    listed = re.findall(r"^\| `(\S+)/` \|", (REPO / "docs/architecture.md").read_text(), re.M)
    packages = [
        path.parent
        for name in ("ladon", "ladon_scrapy")
        for path in (REPO / name).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(str(path.relative_to(REPO)) for path in packages)
