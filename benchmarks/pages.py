"""The pages of the benchmark site, and the parsing that every contender does on them."""

import json
import os
import random

_DICE = random.Random(7)
_WORDS = ["".join(_DICE.choices("etaoinshrdlu", k=_DICE.randint(3, 9))) for _ in range(2000)]
PARSES = int(os.environ.get("BENCH_PARSES", 1))
"""How many times each HTML page is parsed, for the work in which parsing dominates."""


def _text(words):
    return " ".join(_DICE.choices(_WORDS, k=words))


_JSON = json.dumps(
    {"id": "@", "name": "item @", "price": 9.5, "tags": _WORDS[:5], "text": _text(275)}
).replace('"@"', "@")
_ROW = (
    '<tr class="offer"><td><a href="/o/{}">{}</a></td><td class="price">{}.50</td><td>{}</td></tr>'
)


def json_page(number):
    """About 2 KB."""
    return _JSON.replace("@", str(number)).encode()


def html_page(size=400, price=9):
    """By default 100 KB. It serves for every leaf, so the server need compress it only once."""
    rows = "".join(_ROW.format(i, _text(3), i + price - 9, _text(22)) for i in range(size))
    return f"<html><body><h1>item</h1><table>{rows}</table></body></html>".encode()


def parse(url, body):
    if body[:1] == b"{":
        data = json.loads(body)
        return {name: data[name] for name in ("id", "name", "price", "tags")}
    from parsel import Selector

    for _ in range(PARSES):
        page = Selector(body.decode())
        prices = page.css("td.price::text").getall()
    number = int(url.rpartition("/")[2])
    name = f"{page.css('h1::text').get()} {number}"
    return {"id": number, "name": name, "price": float(prices[9]), "tags": prices[:5]}


def article(page):
    """A record from a ``Page`` or a Scrapy response. Each call adds a byte to the file `parsed`."""
    with open("parsed", "ab") as tally:
        tally.write(b".")
    prices, number = page.css("td.price::text").getall(), int(page.url.rpartition("/")[2])
    return {"id": number, "name": page.css("h1::text").get(), "price": float(prices[9])}
