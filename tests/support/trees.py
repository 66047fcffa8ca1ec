"""A site that is a tree of JSON pages, and adapters for it."""

import json
import random
import time
from dataclasses import dataclass
from itertools import product

from sites import reply

import ladon
from ladon import ChildListUnavailableError, Expansion, LeafUnavailableError, Ref


@dataclass(frozen=True)
class Node:
    path: str


def plant(site, *widths, jitter=0.0, delay=0.0):
    """Serve a tree with these many children at each level. Returns its leaves' paths in order."""
    dice = random.Random(1)

    def route(call):
        path = call.hit.path.rstrip("/")
        depth = path.count("/")
        children = [f"{path}/{i}" for i in range(widths[depth])] if depth < len(widths) else []
        time.sleep(delay + dice.random() * jitter)
        reply({"path": path, "children": children})(call)

    site.default = route
    return ["".join(f"/{i}" for i in place) for place in product(*map(range, widths))]


def page(result, unavailable):
    """A page may ask for an exception, with {"raise": name}."""
    if not result.ok or result.meta["status_code"] != 200:
        raise unavailable(str(result.error or result.meta["status_code"]))
    data = json.loads(result.value)
    if name := data.get("raise"):
        raise getattr(ladon, name, ValueError)(f"asked for {name}")
    return data


class Stages:
    def __init__(self, url):
        self.url = url

    def refs(self, result):
        return [
            Ref(self.url + path) for path in page(result, ChildListUnavailableError)["children"]
        ]

    def expansion(self, result):
        return Expansion(Node(page(result, ChildListUnavailableError)["path"]), self.refs(result))

    def record(self, result):
        return Node(page(result, LeafUnavailableError)["path"])

    def discover(self, client):
        return self.refs(client.get(self.url + "/"))

    def expand(self, ref, client):
        return self.expansion(client.get(str(ref)))

    def consume(self, ref, client):
        return self.record(client.get(str(ref)))


class AsyncStages(Stages):
    async def discover(self, client):
        return self.refs(await client.get(self.url + "/"))

    async def expand(self, ref, client):
        return self.expansion(await client.get(str(ref)))

    async def consume(self, ref, client):
        return self.record(await client.get(str(ref)))


class Tree:
    name = "tree"
    concurrent = True
    stages = Stages

    def __init__(self, url, levels=1):
        self.source, self.sink = self.stages(url), self.stages(url)
        self.expanders = [self.stages(url) for _ in range(levels)]


class AsyncTree(Tree):
    stages = AsyncStages


class Listed:
    """One root with these leaves, which this function consumes."""

    name = "listed"
    concurrent = True

    def __init__(self, leaves, consume=lambda ref, client: ref):
        self.source, self.expanders = self, [self]
        self.sink = consume if hasattr(consume, "consume") else _Sink(consume)
        self.leaves = leaves

    def discover(self, client):
        return ["root"]

    def expand(self, ref, client):
        return Expansion("parent", list(self.leaves))


class _Sink:
    def __init__(self, consume):
        self.consume = consume


def note_leaf(record, other):
    """A callback whose calls another process can count."""
    with open("callbacks.log", "a") as log:
        log.write(f"{record.path} {getattr(other, 'path', other)}\n")
