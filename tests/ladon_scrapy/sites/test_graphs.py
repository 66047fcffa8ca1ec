"""Random sites with aliases and traps, answered in random order."""

import asyncio
import random
import zlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from running import crawl
from sites import reply
from web import canonical, html

from ladon import RunConfig, async_run_plugin
from ladon.testing import AsyncCannedClient, Canned
from ladon_scrapy import SitePlugin

HTML = {"Content-Type": "text/html"}


@dataclass
class Graph:
    """Page ``n`` is at ``/p<n>/``, and at aliases of every kind. ``/maze/`` has no end."""

    links: dict
    canonicals: dict
    listed: list
    sessions: random.Random = field(default_factory=lambda: random.Random(0))

    @classmethod
    def random(cls, seed, hosts):
        dice, count = random.Random(seed), 14
        forms = ["/p{}/", "../p{}/#top", "/%70{}/", "/p{}/index.html", "/p{}/?utm_source=x"]
        forms += ["/p{}/?PHPSESSID=SESSION", "/old{}", "/refresh{}", "/alias{}", "/p{}/?view=2"]
        forms += [f"//{host}/p{{}}/" for host in hosts] + ["/maze/", "/gone{}"]
        links = {
            n: [(dice.randrange(count), dice.choice(forms)) for _ in range(4)] for n in range(count)
        }
        links[0] += [(0, "/p0/"), (1, "/p1/")]
        # Canonical links are often wrong: they name the home page, or the index file.
        choices = ["/p{}/", "/p{}/", "/p0/", "/p{}/index.html", "/gone{}"]
        canonicals = {n: dice.choice(choices).format(n) for n in range(count)}
        return cls(links, canonicals, dice.sample(range(count), 2))

    def answer(self, url):
        parts = urlsplit(url)
        path = parts.path.removesuffix("index.html")
        if path == "/":
            return Canned(html("/p0/", "/p1/", text="Home"), headers=HTML)
        if path == "/sitemap.xml":
            return Canned("".join(f"http://{parts.netloc}/p{n}/\n" for n in self.listed))
        if path.startswith("/maze/"):
            return Canned(html("left/", "right/up.html", text="Lost"), headers=HTML)
        kind = path.strip("/").rstrip("0123456789")
        if kind not in ("p", "old", "refresh", "alias"):
            return Canned(status=404)
        n = int(path.strip("/").removeprefix(kind))
        if kind == "old":
            return Canned(status=301, headers={"Location": f"/p{n}/index.html"})
        if kind == "refresh":
            return Canned(f"<meta http-equiv=refresh content='0;url=/alias{n}'>", headers=HTML)
        session = str(self.sessions.random())
        links = [form.format(to).replace("SESSION", session) for to, form in self.links[n]]
        text = f"Page {n}" + " in its second view" * (parts.query == "view=2")
        head = canonical(self.canonicals[n] if kind == "p" else f"/p{n}/")
        return Canned(html(*links, text=text, head=head), headers=HTML)

    def texts(self):
        """What the records must say, each once."""
        texts, todo, seen = {"Home"}, [(n, "") for n in (0, 1, *self.listed)], set()
        for n, form in todo:
            if form == "/maze/":
                texts.add("Lost")
            elif form != "/gone{}":
                texts.add(f"Page {n}" + " in its second view" * ("view=2" in form))
                todo += self.links[n] if n not in seen else ()
                seen.add(n)
        return sorted(texts)


class Shuffling(AsyncCannedClient):
    def __init__(self, graph, seed):
        super().__init__({})
        self.graph, self.dice = graph, random.Random(seed)

    async def _send(self, call):
        assert len(self.calls) < 1000, "the crawl does not end"
        self.calls.append(call)
        for _ in range(self.dice.choice([0, 1, 5, 40])):
            await asyncio.sleep(0)
        return await AsyncCannedClient({call.url: self.graph.answer(call.url)})._send(call)


def rows_of(graph, timing):
    rows = []

    async def save(row, _):
        rows.append((row["url"], row["text"]))

    plugin = SitePlugin("http://a.test/", {"text": "main"})
    config = RunConfig(async_concurrency=[1, 4, 30][timing])
    result = asyncio.run(async_run_plugin(plugin, Shuffling(graph, timing), config, save))
    assert result.errors == ()
    return sorted(rows)


@pytest.mark.parametrize("seed", range(8))
def test_the_crawl_ends_with_each_page_once_whatever_the_timing(seed):
    graph = Graph.random(seed, ["a.test", "www.a.test"])
    first, *others = (rows_of(graph, timing) for timing in range(3))
    assert sorted(text for _, text in first) == graph.texts()
    assert others == [first, first]


def serve(site, graph):
    def route(call):
        found = graph.answer(site.url + call.path)
        tag = f'"{zlib.crc32(repr(found).encode())}"'
        if found.status == 200 and call.headers["If-None-Match"] == tag:
            return call.start(304, {"ETag": tag})
        return reply(found.body, found.status, {**found.headers, "ETag": tag})(call)

    site.default = route


def test_each_update_through_the_spider_gives_what_a_fresh_crawl_does(site):
    seed = 0
    graph, dice = Graph.random(seed, []), random.Random(seed)
    serve(site, graph)
    for day in range(1, 4):
        plugin = SitePlugin(site.url, {"text": "main"})
        result = crawl(plugin, {"JOBDIR": "job"}, update=True, max_gone=100)
        rows = [(row["url"].replace(site.host, "a.test"), row["text"]) for row in result.records]
        assert (result.reason, sorted(rows)) == ("finished", rows_of(graph, 0))
        other = Graph.random(1000 * day + seed, [])
        for n in dice.sample(sorted(graph.links), 4):
            graph.links[n], graph.canonicals[n] = other.links[n], other.canonicals[n]
        graph.listed[0] = other.listed[0]
