"""The adapter that this project and the original Ladon both run."""

import json
from dataclasses import dataclass

import pages

from ladon.plugins.errors import LeafUnavailableError
from ladon.plugins.models import Expansion, Ref


@dataclass(frozen=True)
class Item:
    id: int
    name: str
    price: float
    tags: list


def _refs(result):
    return [Ref(url) for url in json.loads(result.value)]


def _item(ref, result):
    if not result.ok:
        raise LeafUnavailableError(str(result.error))
    return Item(**pages.parse(ref.url, result.value))


class Sync:
    name = "bench"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders, self.sink = url, self, [self], self

    def discover(self, client):
        return _refs(client.get(self.url + "/"))

    def expand(self, ref, client):
        return Expansion(None, _refs(client.get(ref.url)))

    def consume(self, ref, client):
        return _item(ref, client.get(ref.url))


class Async(Sync):
    async def discover(self, client):
        return _refs(await client.get(self.url + "/"))

    async def expand(self, ref, client):
        return Expansion(None, _refs(await client.get(ref.url)))

    async def consume(self, ref, client):
        return _item(ref, await client.get(ref.url))
