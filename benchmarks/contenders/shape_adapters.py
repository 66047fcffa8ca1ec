"""The adapters of shapes.py and updates.py."""

import json
import time

import pages
from adapter import Item, Sync

from ladon import Expansion, Ref
from ladon_scrapy import Page


class Followed(Sync):
    def discover(self, client):
        return [f"{self.url}/page/0"]

    def expand(self, ref, client):
        data = json.loads(client.get(ref).value)
        item = Item(data["id"], data["name"], data["price"], data["tags"])
        return Expansion(None, follow=[self.url + link for link in data["links"]], records=[item])


class Tables(Sync):
    def discover(self, client):
        return [self.url]

    def expand(self, ref, client):
        return Expansion(None, [f"{ref}/table/{n}" for n in range(3000)])

    def consume(self, ref, client):
        return (Item(**row) for row in json.loads(client.get(ref).value))


class Listing(Sync):
    def discover(self, client):
        return [f"{self.url}/list/0"]

    def expand(self, ref, client):
        urls, more = json.loads(client.get(ref).value)
        return Expansion(None, list(map(Ref, urls)), [self.url + more] if more else [])


def note_time(record, parent):
    print("record at", time.time(), flush=True)


class ManyRoots(Sync):
    """As with a sitemap: each page is a root, and its own leaf."""

    def discover(self, client):
        return [Ref(url) for url in json.loads(client.get(f"{self.url}/root/0").value)]

    def expand(self, ref, client):
        return Expansion(None, [ref])


class Articles(Sync):
    def __init__(self, url, count, versions):
        super().__init__(url)
        self.count, self.versions = count, versions

    def discover(self, client):
        return [f"{self.url}/catalogue/{n}" for n in range(self.count // 1000)]

    def expand(self, ref, client):
        refs = [
            Ref(f"{self.url}/article/{n}", version=price if self.versions else None)
            for n, price in json.loads(client.get(ref).value)
        ]
        return Expansion(None, refs)

    def consume(self, ref, client):
        return pages.article(Page(client.get(ref.url)))
