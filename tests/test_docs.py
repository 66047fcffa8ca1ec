"""The manual's examples run, each page's in order in one folder, and its links lead somewhere."""

import re
import sys
import textwrap
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from feeding import read_any
from running import REPO, read_feed, run

from ladon_scrapy.demo import shop
from ladon_scrapy.demo.catalogue import articles, pages

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run.*\n)?```(python|sh)\n((?:.*\n)*?)```")
# What each page leaves behind, and how many records that has.
RESULTS = {
    "adapters.md": {"shelves.csv": 16},
    "running.md": {"some.csv": 20, "again.jsonl": 288},
    "jobs.md": {"products.csv": 288, "products.parquet": 288, "shelves.csv": 32},
    "shapes.md": {"pans.csv": 18},
    "deployment.md": {"products.jsonl": 288},
    "scrapy.md": {"products.jsonl": 288},
    "workers.md": {"products.jsonl": 288},
    "tutorial.md": {"shop/items.jsonl": 288, "shop/items.parquet": 288, "shop/changes.jsonl": 0},
    "recipes.md": {
        "api.jsonl": 288,
        "site.csv": 81,
        "kitchen.csv": 72,
        "prices.csv": 288,
        "orders.csv": 30,
        "files.jsonl": 4,
    },
}


def script_of(page):
    """A block that starts with `# file: NAME` is that file, and `# edit: NAME` changes it."""
    lines = ["set -e"]
    for number, (skipped, language, code) in enumerate(BLOCK.findall(page.read_text())):
        named = re.match(r"# file: (\S+)", code)
        path = Path(named[1] if named else f"example_{number}.py").resolve()
        if language == "python":
            path.write_text(code)
        if edited := re.match(r"# edit: (\S+)", code):
            lines.append(f"cat {path} >> {edited[1]}")  # the later definitions win
        elif not skipped and not named:
            lines.append(code if language == "sh" else f"{sys.executable} {path}")
    return lines


def values(name, *fields):
    return sorted(tuple(row[field] for field in fields) for row in read_feed(name))


def check_the_recipes():
    prices = sorted((article.name, article.price) for article in articles())
    assert values("api.jsonl", "name", "price") == values("prices.csv", "name", "price") == prices
    stock = sorted((row["id"], row["stock"]) for row in read_any("shop.sqlite#stock"))
    assert stock == sorted((article.path, article.stock) for article in articles())
    kitchen = sorted((article.name, article.price) for article in articles("/kitchen/"))
    assert values("kitchen.csv", "title", "price") == kitchen
    assert [row for row in values("site.csv", "title", "price") if row[1]] == kitchen
    orders = [(f"Order {n + 1}", articles()[9 * n].price) for n in range(30)]
    assert values("orders.csv", "order", "total") == sorted(orders)
    for url, file in values("files.jsonl", "url", "file"):
        assert Path(file).read_bytes() == pages()[urlsplit(url).path].encode()


def check_the_tutorial():
    import duckdb

    with duckdb.connect("shop/shop.duckdb", read_only=True) as db:
        rows = db.sql("SELECT name, price, stock FROM items").fetchall()
    assert sorted(rows) == sorted((a.name, Decimal(a.price), a.stock) for a in articles())
    excerpt = re.search(r"of the template -->\n```python\n(.*?)```", text_of("tutorial.md"), re.S)
    assert textwrap.indent(excerpt[1], " " * 8) in Path("shop/shop/plugin.py").read_text()


def text_of(name):
    return (REPO / "docs" / name).read_text()


CHECKS = {"recipes.md": check_the_recipes, "tutorial.md": check_the_tutorial}


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page):
    shop.serve()
    result = run("bash", "-c", "\n".join(script_of(page)))
    assert result.returncode == 0, result.stdout + result.stderr
    for name, count in RESULTS.get(page.name, {}).items():
        assert len(read_feed(name)) == count, name
    if page.name in CHECKS:
        CHECKS[page.name]()


@pytest.mark.slow
def test_the_recipe_for_a_rendered_page():
    shop.serve()
    script_of(REPO / "docs/recipes.md")
    command = BLOCK.findall(text_of("recipes.md"))[-1][2].rstrip()
    result = run("bash", "-c", command)
    assert result.returncode == 0, result.stderr
    assert read_feed("offers.jsonl") == [{"name": article.name} for article in articles()[::50]]


@pytest.mark.slow
def test_the_examples_of_rendering():
    shop.serve()
    _, command, program = (code for _, _, code in BLOCK.findall(text_of("rendering.md")))
    offers = [article.name for article in articles()[::50]]
    assert run("bash", "-c", command).returncode == 0
    assert [record["names"] for record in read_feed("offers.jsonl")] == [offers]
    assert run(sys.executable, "-c", program).stdout == f"{ {'names': offers} }\n"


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
