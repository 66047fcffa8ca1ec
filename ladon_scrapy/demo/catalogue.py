"""The demo shop's content: 4 departments, 16 shelves and 288 products, the same in every run."""

import csv
import io
import random
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from html import escape
from typing import NamedTuple

_SHELVES = {
    "Kitchen": ("Kettles", "Knives", "Pans", "Teapots"),
    "Garden": ("Lanterns", "Planters", "Rakes", "Trowels"),
    "Workshop": ("Chisels", "Clamps", "Mallets", "Saws"),
    "Study": ("Inkwells", "Lamps", "Notebooks", "Pens"),
}
_STYLES = ("Alpine", "Café", "Harbour", "Heirloom", "Nordic", "Salt & Pepper")
_SIZES = ("small", "medium", "large")
_TAGS = ("bestseller", "gift", "handmade", "recycled", "repairable")
_PRODUCTS_PER_PAGE, _ROWS_PER_PAGE, _ORDERS = 10, 100, 30


class Article(NamedTuple):
    path: str
    name: str
    price: str
    stock: str
    added: date
    stars: float | None
    tags: list[str]


def _article(path: str, name: str) -> Article:
    dice = random.Random(name)
    added = date(2024, 1, 1) + timedelta(dice.randrange(700))
    stock = dice.choice(["available"] * 4 + ["sold-out"])
    tags = dice.sample(_TAGS, dice.randrange(3))
    stars = dice.randint(25, 50) / 10
    price = f"{dice.randrange(450, 12000) / 100:.2f}"
    return Article(path, name, price, stock, added, stars if dice.random() < 0.8 else None, tags)


@cache
def articles(under: str = "/") -> list[Article]:
    """The products whose path starts with ``under``."""
    if under != "/":
        return [article for article in articles() if article.path.startswith(under)]
    found = []
    for department, shelves in _SHELVES.items():
        for shelf in shelves:
            singular = shelf.lower().replace("knives", "knifes").removesuffix("s")
            names = [f"{style} {singular}, {size}" for style in _STYLES for size in _SIZES]
            path = f"/{department}/{shelf}/".lower()
            found += [_article(f"{path}{number}", name) for number, name in enumerate(names, 1)]
    return found


def _shelf_on(day: int, shelf: str) -> list[Article]:
    """Each night a shelf loses its oldest product, gains one, and has its next oldest reduced."""
    stocked = list(articles(shelf))
    for night in range(1, day):
        gone, oldest, *others = stocked
        reduced = oldest._replace(price=f"{Decimal(oldest.price) * Decimal('0.9'):.2f}")
        new = _article(f"{shelf}{len(stocked) + night}", f"New {gone.name.removeprefix('New ')}")
        stocked = [reduced, *others, new]
    return stocked


def html(title: str, body: str = "") -> str:
    title = escape(title)
    return f'<!doctype html><meta charset="utf-8"><title>{title}</title><h1>{title}</h1>{body}'


def _links(tag: str, kind: str, links: dict[str, str]) -> str:
    items = "".join(f'<li><a href="{url}">{escape(name)}</a></li>' for url, name in links.items())
    return f'<{tag} class="{kind}">{items}</{tag}>'


def _paginated(path: str, title: str, bodies: list[str]) -> Iterable[tuple[str, str]]:
    for number, body in enumerate(bodies, 1):
        more = f'<a rel="next" href="?page={number + 1}">More</a>' * (number < len(bodies))
        yield path if number == 1 else f"{path}?page={number}", html(title, body + more)


def _batches(items: list[Article], size: int) -> list[list[Article]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _product_page(article: Article) -> str:
    _, name, price, stock, added, stars, tags = article
    rating = f'<p class="rating" data-stars="{stars}"></p>' if stars else ""
    return html(
        name,
        f'<p class="price">€{price}</p><p class="stock {stock}">{stock}</p>'
        f'<time datetime="{added}">{added:%d %B %Y}</time>{rating}'
        f'<ul class="tags">{"".join(f"<li>{tag}</li>" for tag in tags)}</ul>',
    )


def _shop_pages(day: int) -> Iterable[tuple[str, str]]:
    departments = {f"/{name.lower()}/": name for name in _SHELVES}
    yield "/", html("The Ladon demo shop", _links("nav", "departments", departments))
    for home, department in departments.items():
        shelves = {f"{home}{name.lower()}/": name for name in _SHELVES[department]}
        yield home, html(department, _links("ul", "shelves", shelves))
        for path, shelf in shelves.items():
            stocked = _shelf_on(day, path)
            listings = [
                _links("ol", "products", {article.path: article.name for article in batch})
                for batch in _batches(stocked, _PRODUCTS_PER_PAGE)
            ]
            yield from _paginated(path, shelf, listings)
            yield from ((article.path, _product_page(article)) for article in stocked)


def _price_table(rows: list[Article]) -> str:
    cells = "".join(
        f'<tr><td class="name">{escape(row.name)}</td><td class="price">{row.price}</td></tr>'
        for row in rows
    )
    return (
        f"<table><thead><tr><th>Product</th><th>€</th></tr></thead><tbody>{cells}</tbody></table>"
    )


def _price_file(rows: list[Article]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([("name", "price"), *((row.name, row.price) for row in rows)])
    return text.getvalue()


def _recipe_pages() -> Iterable[tuple[str, str]]:
    """The pages for the manual's recipes. No page of the shop links to them."""
    tables = [_price_table(rows) for rows in _batches(articles(), _ROWS_PER_PAGE)]
    yield from _paginated("/prices", "Price list", tables)

    files = {f"/files/{name.lower()}.csv": name for name in _SHELVES}
    yield "/files/", html("Price lists", _links("ul", "files", files))
    yield from ((path, _price_file(articles(f"/{name.lower()}/"))) for path, name in files.items())

    orders = {f"/orders/{number}": f"Order {number}" for number in range(1, _ORDERS + 1)}
    yield "/orders/", html("Your orders", _links("ol", "orders", orders))
    for (path, title), article in zip(orders.items(), articles()[::9], strict=False):
        yield path, html(title, f'<p class="total">{article.price}</p>')

    offers = [article.name for article in articles()[::50]]
    script = (
        f"for (const textContent of {offers}) document.querySelector('.offers')"
        ".append(Object.assign(document.createElement('li'), {textContent}))"
    )
    yield "/offers", html("Offers", f'<ul class="offers"></ul><script>{script}</script>')


@cache
def pages(day: int = 1) -> dict[str, str]:
    """Everything that a GET can ask for, by its path. Only the shelves change with the day."""
    robots = "User-agent: *\nDisallow: /basket\n"
    return {"/robots.txt": robots, **dict(_shop_pages(day)), **dict(_recipe_pages())}
