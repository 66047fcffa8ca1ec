"""A plugin to copy. Departments are its roots, shelves its branches and products its leaves.

Each stage fetches and parses, and does nothing else. Pacing, retries, robots.txt, concurrency and
storage are the engine's work.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from ladon import ChildListUnavailableError, Expansion, Ref, SyncHttpClientProtocol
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
        page = Page(client.get(self.url), unavailable=ChildListUnavailableError)
        return [Ref(url) for url in page.links("nav.departments a")]


class Shelves:
    """The first expander: a department's shelves. Its record is the department's name."""

    def expand(self, ref: Ref, client: SyncHttpClientProtocol) -> Expansion[str, str]:
        page = Page(client.get(ref.url), unavailable=ChildListUnavailableError)
        name = text(page, "h1")
        return Expansion(name, [Ref(url, raw=name) for url in page.links("ul.shelves a")])


class Products:
    """The second expander: a shelf's products, from all of its pages."""

    def expand(self, ref: Ref[str], client: SyncHttpClientProtocol) -> Expansion[Shelf, Shelf]:
        urls: list[str] = []
        pages = [ref.url]
        for url in pages:  # grows by each "next" link
            page = Page(client.get(url), unavailable=ChildListUnavailableError)
            urls += page.links("ol.products a")
            pages += [link for link in page.links("a[rel=next]") if link not in pages]
        shelf = Shelf(department=ref.raw, name=text(page, "h1"))
        # What the sink needs travels in the ref, so a plan or a job has it too.
        return Expansion(shelf, [Ref(url, raw=shelf) for url in urls])


class ProductSink:
    def consume(self, ref: Ref[Shelf], client: SyncHttpClientProtocol) -> Product:
        page = Page(client.get(ref.url))
        rating = page.css(".rating::attr(data-stars)").get()  # new products have none
        return Product(
            url=ref.url,
            name=text(page, "h1"),
            department=ref.raw.department,
            shelf=ref.raw.name,
            price=Decimal(text(page, ".price").removeprefix("€")),
            in_stock=bool(page.css(".stock.available")),
            added=date.fromisoformat(page.css("time").attrib["datetime"]),
            rating=float(rating) if rating else None,
            tags=tuple(page.css(".tags li::text").getall()),
        )


def text(page: Page, css: str) -> str:
    """The text of an element that must be there. A changed layout should fail, not give blanks."""
    found = page.css(f"{css}::text").get()
    if found is None:
        raise ValueError(f"{page.url} has no {css}")
    return found.strip()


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
