"""The manuals' crawl on Ladon 0.3.2: manual_original.py PARSER URL CONCURRENCY OUT.

It cannot follow links, so each level of the site is one crawl, whose leaves are that level's pages.
"""

import asyncio
import json
import sys

from manual_work import EXTRACTORS, with_parsel

from ladon.async_runner import async_run_crawl
from ladon.networking import AsyncHttpClient, HttpClientConfig
from ladon.plugins.errors import LeafUnavailableError
from ladon.plugins.models import Expansion, Ref
from ladon.runner import RunConfig

parser, site, width, out = sys.argv[1:]
read = with_parsel if parser == "own" else EXTRACTORS[parser]


class Manuals:
    name = "manuals"

    def __init__(self):
        self.source, self.expanders, self.sink = self, [self], self
        self.seen, self.waiting = {site}, [site]

    async def expand(self, ref, client):
        level, self.waiting = self.waiting, []
        return Expansion(None, [Ref(url) for url in level])

    async def consume(self, ref, client):
        result = await client.get(ref.url)
        # Its results have no headers, so the body says what is a page.
        if not result.ok or result.meta["status_code"] != 200 or b"<html" not in result.value[:999]:
            raise LeafUnavailableError(ref.url)
        row, links = read(ref.url, result.value, site)
        self.waiting += [link for link in dict.fromkeys(links) if link not in self.seen]
        self.seen.update(links)
        return row


async def main(file):
    async def save(row, _):
        file.write(json.dumps(row) + "\n")

    plugin, config = Manuals(), RunConfig(async_concurrency=int(width))
    async with AsyncHttpClient(HttpClientConfig()) as client:
        while plugin.waiting:
            await async_run_crawl(Ref(site), plugin, client, config, save)


with open(out, "w") as output:
    asyncio.run(main(output))
