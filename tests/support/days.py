"""A shop that changes from day to day and has bad days, adapters for it, and a model of a job."""

import json
import zlib
from dataclasses import dataclass

from sites import reply

from ladon import Expansion, LeafUnavailableError, Ref
from ladon_scrapy import SitemapSource

KINDS = ("plain", "undeclared", "followed", "keyed", "many", "sitemap", "rows", "keyed rows")
MAINTENANCE = "maintenance"


class Shop:
    """Two shelves of items. ``trouble`` maps a path to 404, 500 or ``MAINTENANCE``."""

    def __init__(self, site, dice, kind):
        self.url, self.dice, self.kind = site.url, dice, kind
        self.per_page = 1000 if kind in ("plain", "sitemap") else 3
        self.shelves, self.prices, self.trouble = {"a": [], "b": []}, {}, {}
        self.is_shifting = False
        self.absent = []
        site.default = self.route
        for _ in range(14):
            self.add(len(self.prices))

    def add(self, item):
        self.prices.setdefault(item, 1)
        shelf = self.shelves[self.dice.choice("ab")]
        shelf.insert(self.dice.choice([0, self.dice.randint(0, len(shelf))]), item)

    def edit(self):
        shelf = self.shelves[self.dice.choice("ab")]
        deed = self.dice.choice(["add", "price", "price", "remove", "move", "return"])
        if deed == "return" and self.absent:
            self.add(self.absent.pop())
        elif deed in ("add", "return") or len(shelf) < 3:
            self.add(len(self.prices))
        elif deed == "price":
            self.prices[self.dice.choice(shelf)] += 1
        else:
            item = shelf.pop(self.dice.randrange(len(shelf)))
            self.add(item) if deed == "move" else self.absent.append(item)

    def break_something(self):
        shelf = self.dice.choice("ab")
        if self.dice.random() < 0.5 and "rows" not in self.kind:
            item = self.dice.choice(self.shelves[shelf])
            self.trouble[f"/item/{item}"] = self.dice.choice([404, 500, 500, MAINTENANCE])
        elif self.kind == "sitemap":
            self.trouble["/shelf/b/0"] = 500
        else:
            page = self.dice.randrange(len(self.pages(shelf)))
            self.trouble[f"/shelf/{shelf}/{page}"] = self.dice.choice([404, 500, 500])

    def pages(self, shelf):
        """While the shelf is shifting, each page begins with the last item of the one before."""
        items = self.shelves[shelf]
        starts = range(0, len(items), self.per_page)
        return [items[max(0, at - self.is_shifting) : at + self.per_page] for at in starts]

    def version(self, item):
        return f"v{self.prices[item]} {self.trouble.get(f'/item/{item}')}"

    def route(self, call):
        path = call.hit.path
        if self.trouble.get(path) in (404, 500):
            return reply(status=self.trouble[path])(call)
        body = self.body(path)
        tag = f'"{zlib.crc32(body.encode())}"'
        if call.headers["If-None-Match"] == tag:
            return reply(status=304)(call)
        return reply(body, headers={"ETag": tag})(call)

    def body(self, path):
        match path.split("/")[1:]:
            case ["item", item]:
                is_down = self.trouble.get(path) == MAINTENANCE
                return json.dumps(None if is_down else self.prices[int(item)])
            case ["shelf", shelf, _] if self.kind == "sitemap":
                return self.sitemap(shelf)
            case ["shelf", shelf, number]:
                pages = self.pages(shelf)
                items = [[n, self.prices[n], self.version(n)] for n in pages[int(number)]]
                return json.dumps([items, int(number) + 1 < len(pages)])
            case _ if self.kind == "sitemap":
                parts = (f"<sitemap><loc>{self.url}/shelf/{s}/0</loc></sitemap>" for s in "ab")
                return f"<sitemapindex>{''.join(parts)}</sitemapindex>"
        return json.dumps(["/shelf/a/0", "/shelf/b/0"])

    def sitemap(self, shelf):
        entries = (
            f"<url><loc>{self.url}/item/{n}</loc><lastmod>{self.version(n)}</lastmod></url>"
            for n in self.shelves[shelf]
        )
        return f"<urlset>{''.join(entries)}</urlset>"

    def reading(self, shelf, limit):
        """The items that a crawl finds on a shelf, and the status of the page that stops it."""
        found = []
        for number, page in enumerate(self.pages(shelf)):
            if limit and len(found) >= limit:
                break
            if status := self.trouble.get(f"/shelf/{shelf}/{number}"):
                return found, status
            found += [item for item in page if item not in found]
        return found[: limit or None], None


def records_of(kind, item, price, edition):
    if price is None:
        return [{"name": None, "price": 0, "edition": edition}]
    parts = range(price % 3) if kind == "many" else [0]
    return [{"name": f"{item}.{part}", "price": price, "edition": edition} for part in parts]


def model(old, shop, edition, limit):
    """What a fresh crawl gives, and the old records of what cannot be read; and the failures.

    A dataset maps what a record is known by to its listing and its records.
    """
    new, failures, unread = {}, 0, set()
    for shelf in "ab":
        items, status = shop.reading(shelf, limit)
        listing = "sitemap" if shop.kind == "sitemap" else shelf
        failures += status is not None
        unread |= {listing} if status == 500 else set()
        for item in items:
            trouble, price = shop.trouble.get(f"/item/{item}"), shop.prices[item]
            name = item if "keyed" in shop.kind else (listing, item)
            name = (name, price, edition) if shop.kind == "rows" else name
            price = None if trouble == MAINTENANCE else price
            records = records_of(shop.kind, item, price, edition)
            failures += trouble in (404, 500)
            if trouble in (404, 500):
                records = old[name][1] if trouble == 500 and name in old else []
            new[name] = listing, records
    return {name: kept for name, kept in old.items() if kept[0] in unread} | new, failures


@dataclass
class Adapter:
    url: str
    kind: str
    name = "days"
    step = staticmethod(lambda: None)

    def __post_init__(self):
        self.concurrent = None if self.kind == "undeclared" else True
        self.record_key = "name" if self.kind == "keyed rows" else None
        self.source = SitemapSource(f"{self.url}/index.xml") if self.kind == "sitemap" else self
        self.expanders, self.sink = [self], self

    def get(self, client, url):
        self.step()
        result = client.get(url)
        if not result.ok or result.meta["status_code"] != 200:
            raise LeafUnavailableError(url)
        return json.loads(result.value)

    def records(self, item, price):
        import edition  # a module that the test edits

        return records_of(self.kind, item, price, edition.NUMBER)

    def discover(self, client):
        return [Ref(self.url + path) for path in self.get(client, f"{self.url}/index.xml")]

    def expand(self, ref, client):
        if self.kind == "sitemap":
            return Expansion(None, [ref])
        items, has_more = self.get(client, ref.url)
        shelf, _, number = ref.url.rpartition("/")
        follow = [Ref(f"{shelf}/{int(number) + 1}")] if has_more else []
        if "rows" in self.kind:
            rows = [row for item, price, _ in items for row in self.records(item, price)]
            return Expansion(shelf, follow=follow, records=rows)
        leaves = [
            Ref(
                f"{self.url}/item/{item}",
                key=item if self.kind == "keyed" else None,
                version=version if item % 2 else None,
            )
            for item, _, version in items
        ]
        return Expansion(shelf, leaves, follow)

    def consume(self, ref, client):
        yield from self.records(int(ref.url.rpartition("/")[2]), self.get(client, ref.url))
