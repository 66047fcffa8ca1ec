"""A plugin to copy. Departments are its roots, shelves its branches and products its leaves.

Each stage fetches and parses, and does nothing else. Pacing, retries, robots.txt, concurrency and
storage are the engine's work.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from ladon import Expansion, Ref, SyncHttpClientProtocol
from ladon_scrapy import Page
from ladon_scrapy.demo import shop


@dataclass(frozen=True)
class Shelf:
    department: str
    name: str


@dataclass(frozen=True)
class Product:
    url: str
    name: str
    department: str
    shelf: str
    price: Decimal
    in_stock: bool
    added: date
    rating: float | None
    tags: tuple[str, ...]


class Departments:
    """The source: the front page links to every department."""

    def __init__(self, url: str) -> None:
        self.url = url

    def discover(self, client: SyncHttpClientProtocol) -> list[Ref]:
        page = Page(client.get(self.url))
        return [Ref(url) for url in page.links("nav.departments a")]


class Shelves:
    """The first expander: a department's shelves. Its record is the department's name."""

    def expand(self, ref: Ref, client: SyncHttpClientProtocol) -> Expansion[str, str]:
        page = Page(client.get(ref.url))
        name = required(page, page.extract(name="h1"), "name")
        return Expansion(name, [Ref(url, raw=name) for url in page.links("ul.shelves a")])


class Products:
    """The second expander: the products on one page of a shelf. It follows the next page."""

    def expand(self, ref: Ref[str], client: SyncHttpClientProtocol) -> Expansion[Shelf, Shelf]:
        page = Page(client.get(ref.url))
        shelf = Shelf(ref.raw, required(page, page.extract(name="h1"), "name"))
        return Expansion(
            shelf,
            # What the sink needs travels in the ref, so a plan or a job has it too.
            [Ref(url, raw=shelf) for url in page.links("ol.products a")],
            follow=[Ref(url, raw=ref.raw) for url in page.links("a[rel=next]")],
        )


class ProductSink:
    def consume(self, ref: Ref[Shelf], client: SyncHttpClientProtocol) -> Product:
        page = Page(client.get(ref.url))
        found = page.extract(
            name="h1",
            price=".price::number",
            available=".stock.available",
            added="time::attr(datetime)",
            rating=".rating::attr(data-stars)",  # new products have none
            tags=[".tags li"],
        )
        return Product(
            url=ref.url,
            name=required(page, found, "name"),
            department=ref.raw.department,
            shelf=ref.raw.name,
            price=required(page, found, "price"),
            in_stock=found["available"] is not None,
            added=date.fromisoformat(required(page, found, "added")),
            rating=float(found["rating"]) if found["rating"] else None,
            tags=tuple(found["tags"]),
        )


def required(page: Page, found: dict[str, Any], field: str) -> Any:
    """A field that must be there. A changed layout should fail, not give blanks."""
    if found[field] is None:
        raise ValueError(f"{page.url} has no {field}")
    return found[field]


class ShopPlugin:
    """The stages, put together."""

    name = "shop"
    concurrent = True  # no call depends on state that another has left

    def __init__(self, url: str) -> None:
        self.source = Departments(url)
        self.expanders = (Shelves(), Products())
        self.sink = ProductSink()


class DemoPlugin(ShopPlugin):
    """The same, with the shop served for as long as the process lives."""

    def __init__(self, port: int = shop.PORT) -> None:
        super().__init__(shop.serve(port))
