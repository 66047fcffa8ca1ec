"""Random chains of spider middlewares, over leaves that have from no record to several."""

import asyncio
import random

from recipes import Component
from scrapy import Request
from scrapy.exceptions import DontCloseSpider

from ladon import Expansion

KINDS = ("filter", "copy", "multiply", "sort", "sleep", "batch", "window", "idle", "raise")


def records_of(leaf):
    return [{"leaf": leaf, "part": part} for part in range(leaf * 7 % 4)]


class Plugin:
    """Some leaves make no request, so that their records are their parent's output."""

    name = "parts"
    concurrent = True

    def __init__(self, url, leaves):
        self.url, self.leaves = url, leaves
        self.source, self.expanders, self.sink = self, [self], self

    def discover(self, client):
        return ["root"]

    def expand(self, ref, client):
        client.get(self.url + "/list")
        return Expansion(None, list(range(self.leaves)))

    def consume(self, ref, client):
        if ref % 3:
            client.get(f"{self.url}/{ref}")
        yield from records_of(ref)


class Step(Component):
    kind, place, salt = "", 0, 0

    @classmethod
    def picks(cls, item, one_in):
        return random.Random(f"{cls.salt} {item['leaf']} {item['part']}").randrange(one_in) == 0

    @classmethod
    def made_of(cls, item):
        """What comes out for an item, sooner or later."""
        if cls.kind == "raise" and cls.picks(item, 25):
            raise KeyError("a bug")
        if cls.kind == "filter" and cls.picks(item, 4):
            return []
        if cls.kind == "multiply" and cls.picks(item, 3):
            return [item, {**item, "part": f"{item['part']}+{cls.place}"}]
        return [{**item, "copied": True}] if cls.kind == "copy" else [item]

    async def process_spider_output(self, response, result):
        if self.kind == "sort":
            for element in sorted([element async for element in result], key=str, reverse=True):
                yield element
            return
        async for element in result:
            if isinstance(element, Request):
                yield element
                continue
            if self.kind == "sleep":
                await asyncio.sleep(0.002 * self.picks(element, 2))
            self.kept += self.made_of(element)
            for item in self.due():
                yield item

    def due(self):
        count = len(self.kept)
        if self.kind == "batch":
            count *= count >= 5
        elif self.kind == "window":
            count = max(count - 3, 0)
        elif self.kind == "idle":
            count = 0
        due, self.kept = self.kept[:count], self.kept[count:]
        return due

    def spider_idle(self):
        """Straight to the pipelines, so the later middlewares do not see these."""
        if self.kept:
            scraper, (rest, self.kept) = self.crawler.engine.scraper, (self.kept, [])
            calls = (scraper.start_itemproc_async(item, response=None) for item in rest)
            self.flushing = asyncio.gather(*calls)
            soon = self.crawler.engine._slot.nextcall.schedule  # or Scrapy looks again in 5 s
            self.flushing.add_done_callback(lambda _: soon())
            raise DontCloseSpider


def chain(seed, kinds=KINDS):
    """From the spider's side on. Those that hold items come after those that choose among them."""
    dice = random.Random(seed)
    chosen = dice.choices(kinds, k=dice.randint(2, 5))
    chosen.sort(key=lambda kind: kind in ("batch", "window", "idle"))
    # A sort loses all that it has read to an exception, so other leaves would fail by chance.
    last = ("copy", "sleep") if "raise" in chosen else ("copy", "sort", "sleep")
    chosen += dice.choices(last, k=dice.randint(0, 1))
    return [  # Scrapy keeps only one class of each name
        type(f"{kind}{place}", (Step,), {"kind": kind, "place": place, "salt": dice.random()})
        for place, kind in enumerate(chosen)
    ]


def settings_of(steps):
    return {"SPIDER_MIDDLEWARES": {step: 600 - step.place for step in steps}}


def expected(steps, leaf):
    """The parts that a leaf gives, or ``None`` if a middleware raises on one."""
    items = records_of(leaf)
    try:
        for step in steps:
            items = [made for item in items for made in step.made_of(item)]
    except KeyError:
        return None
    return sorted(str(item["part"]) for item in items)


def parts_by_leaf(rows):
    parts = {}
    for row in rows:
        parts.setdefault(row["leaf"], []).append(str(row["part"]))
    return {leaf: sorted(names) for leaf, names in parts.items()}
