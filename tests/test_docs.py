"""The manual's examples run, each page's in order in one folder, and its links lead somewhere."""

import ast
import re
import sys
import textwrap
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from feeding import read_any
from manual import BLOCK, DOCS, example, script_of, text_of
from reference import GENERATED
from running import REPO, read_feed, run

from ladon_scrapy.demo import shop
from ladon_scrapy.demo.catalogue import articles, pages

PAGES = sorted(DOCS.rglob("*.md"))
# What each page leaves behind, and how many records that has.
RESULTS = {
    "guides/adapters.md": {"shelves.csv": 16},
    "reference/running.md": {"some.csv": 20, "again.jsonl": 288},
    "reference/jobs.md": {"products.csv": 288, "products.parquet": 288, "shelves.csv": 32},
    "guides/operations.md": {"products.jsonl": 288},
    "guides/saving.md": {"products.csv": 288},
    "guides/sites.md": {"kitchen.parquet": 81, "pans.csv": 20, "both.jsonl": 40},
    "guides/scrapy.md": {"products.jsonl": 288},
    "guides/scaling.md": {"products.jsonl": 288, "shards.jsonl": 288},
    "guides/tutorial.md": {
        "shop/items.jsonl": 288,
        "shop/items.parquet": 288,
        "shop/changes.jsonl": 0,
    },
    "guides/recipes.md": {
        "api.jsonl": 288,
        "site.csv": 81,
        "kitchen.csv": 72,
        "prices.csv": 288,
        "orders.csv": 30,
        "files.jsonl": 4,
    },
}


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
    excerpt = re.search(
        r"of the template -->\n```python\n(.*?)```", text_of("guides/tutorial.md"), re.S
    )
    assert textwrap.indent(excerpt[1], " " * 8) in Path("shop/shop/plugin.py").read_text()


CHECKS = {"guides/recipes.md": check_the_recipes, "guides/tutorial.md": check_the_tutorial}


def name_of(page):
    return str(page.relative_to(DOCS if DOCS in page.parents else REPO))


def has_examples(page):
    """The blocks of the API's page are signatures."""
    return page.name not in GENERATED and BLOCK.search(page.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name_of)
def test_the_examples_run(page):
    shop.serve()
    result = run("bash", "-c", "\n".join(script_of(page)))
    assert result.returncode == 0, result.stdout + result.stderr
    for name, count in RESULTS.get(name_of(page), {}).items():
        assert len(read_feed(name)) == count, name
    if name_of(page) in CHECKS:
        CHECKS[name_of(page)]()


@pytest.mark.slow
def test_the_recipe_for_a_rendered_page():
    shop.serve()
    script_of(DOCS / "guides/recipes.md")
    command = example("guides/recipes.md", "offers.py:Offers")
    result = run("bash", "-c", command)
    assert result.returncode == 0, result.stderr
    assert read_feed("offers.jsonl") == [{"name": article.name} for article in articles()[::50]]


@pytest.mark.slow
def test_the_examples_of_rendering():
    shop.serve()
    _, command, program = (code for _, _, code in BLOCK.findall(text_of("guides/rendering.md")))
    offers = [article.name for article in articles()[::50]]
    assert run("bash", "-c", command).returncode == 0
    assert [record["names"] for record in read_feed("offers.jsonl")] == [offers]
    assert run(sys.executable, "-c", program).stdout == f"{ {'names': offers} }\n"


@pytest.mark.slow
def test_the_notebooks_example_runs_twice_in_a_kernel():
    import nbclient
    from nbformat.v4 import new_code_cell, new_notebook

    shop.serve()
    code = example("guides/library.md", "render=True")
    notebook = new_notebook(cells=[new_code_cell(code), new_code_cell(code)])
    nbclient.NotebookClient(notebook, timeout=100).execute()
    offers = [article.name for article in articles()[::50]]
    for cell in notebook.cells:
        shown = ast.literal_eval(cell.outputs[-1].data["text/plain"])
        assert shown == [{"url": "http://127.0.0.1:8471/offers", "names": offers}]


def prose_of(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)


@pytest.mark.parametrize("page", [*sorted(REPO.glob("*.md")), *PAGES], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize(("index", "part"), [("../README.md", "guides"), ("index.md", "reference")])
def test_every_page_is_listed(index, part):
    for page in (DOCS / part).iterdir():
        assert f"{part}/{page.name})" in text_of(index)


@pytest.mark.parametrize("name", GENERATED)
def test_the_generated_pages_are_current(name):
    assert text_of(f"reference/{name}") == GENERATED[name](), "run `python tools/reference.py`"


def test_the_architecture_page_matches_the_folders():
    listed = re.findall(r"^\| `(\S+)/` \|", (REPO / "docs/architecture.md").read_text(), re.M)
    packages = [
        path.parent
        for name in ("ladon", "ladon_scrapy")
        for path in (REPO / name).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(str(path.relative_to(REPO)) for path in packages)
