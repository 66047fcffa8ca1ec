"""A shop that is edited at random between crawls, and an adapter with every kind of leaf."""

import json
import zlib

from sites import reply

from ladon import Expansion, LeafUnavailableError, Ref

KINDS = ("versioned", "tagged", "plain", "two requests", "several", "keyed")
PER_PAGE = 4


class Shop:
    def __init__(self, site, dice):
        self.dice, self.made, self.broken = dice, 0, set()
        self.shelves, self.prices, self.stock, self.news = {"a": [], "b": []}, {}, {}, []
        site.default = self.route
        for _ in range(18):
            self.add()

    def add(self):
        self.made += 1
        self.prices[self.made], self.stock[self.made] = 1, 1
        shelf = self.shelves[self.dice.choice("ab")]
        shelf.insert(self.dice.randint(0, len(shelf)), self.made)
        self.news.insert(0, f"news {self.made}")

    def edit(self):
        shelf = self.shelves[self.dice.choice("ab")]
        deed = self.dice.choice(["add", "price", "price", "stock", "remove", "move", "news"])
        if deed == "add" or not shelf:
            self.add()
        elif deed in ("price", "stock"):
            (self.prices if deed == "price" else self.stock)[self.dice.choice(shelf)] += 1
        elif deed == "news":
            del self.news[self.dice.randrange(len(self.news))]
        else:
            item = shelf.pop(self.dice.randrange(len(shelf)))
            if deed == "move":
                self.shelves[self.dice.choice("ab")].insert(0, item)

    def route(self, call):
        if call.hit.path in self.broken:
            return reply(status=500)(call)
        _, kind, name = call.hit.path.split("/")
        if kind in ("price", "stock"):
            page = (self.prices if kind == "price" else self.stock)[int(name)]
            if KINDS[int(name) % 6] == "plain":
                return reply(str(page))(call)
        else:
            entries = (
                self.news if kind == "news" else [[n, self.prices[n]] for n in self.shelves[kind]]
            )
            start = int(name) * PER_PAGE
            page = [entries[start : start + PER_PAGE], len(entries) > start + PER_PAGE]
        tag = f'"{zlib.crc32((body := json.dumps(page)).encode())}"'
        if call.headers["If-None-Match"] == tag:
            return reply(status=304)(call)
        return reply(body, headers={"ETag": tag})(call)

    def expected(self):
        """What a fresh crawl gives, as (name, value) in order."""
        rows = [(text, 0) for text in self.news]
        for n in (n for shelf in self.shelves.values() for n in shelf):
            kind, price = KINDS[n % 6], self.prices[n]
            if kind == "several":
                rows += [(f"item {n}.{i}", price) for i in range(price % 3)]
            else:
                rows.append((f"item {n}", price + 100 * self.stock[n] * (kind == "two requests")))
        return sorted(rows)


class Adapter:
    name = "changing"

    def __init__(self, url, step=lambda: None, concurrent=True):
        self.url, self.step, self.concurrent, self.parsed = url, step, concurrent, []
        self.source, self.expanders, self.sink = self, [self], self

    def get(self, client, path):
        self.step()
        if (result := client.get(self.url + path)).meta["status_code"] != 200:
            raise LeafUnavailableError(path)
        return json.loads(result.value)

    def discover(self, client):
        return ["/a/0", "/b/0", "/news/0"]

    def expand(self, ref, client):
        (entries, has_more), (_, kind, number) = self.get(client, ref), ref.split("/")
        follow = [f"/{kind}/{int(number) + 1}"] * has_more
        if kind == "news":
            return Expansion(kind, [], follow, [{"name": text, "value": 0} for text in entries])
        extras = {
            "versioned": lambda n, price: {"version": price},
            "keyed": lambda n, price: {"key": n},
        }
        refs = [
            Ref(f"/price/{n}", n, **extras.get(KINDS[n % 6], lambda *_: {})(n, price))
            for n, price in entries
        ]
        return Expansion(kind, refs, follow)

    def consume(self, ref, client):
        n, price = ref.raw, self.get(client, ref.url)
        self.parsed.append(n)
        if KINDS[n % 6] == "several":
            yield from ({"name": f"item {n}.{i}", "value": price} for i in range(price % 3))
        else:
            stock = self.get(client, f"/stock/{n}") if KINDS[n % 6] == "two requests" else 0
            yield {"name": f"item {n}", "value": price + 100 * stock}


def pairs(rows):
    return sorted((row["name"], int(row["value"])) for row in rows)
