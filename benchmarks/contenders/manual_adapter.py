"""The manuals' crawl as adapters. As a script, the async runner: URL CONCURRENCY OUT."""

from manual_work import FIELDS, row_of

from ladon import Expansion
from ladon_scrapy import Page


class Sync:
    name = "manuals"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders = url, self, [self]

    def discover(self, client):
        return [self.url]

    def expand(self, ref, client):
        return self.expansion(Page(client.get(ref)))

    def expansion(self, page):
        if not page.is_html:
            return Expansion(None)
        row, links = self.read(page)
        follow = [link for link in links if link.startswith(self.url)]
        return Expansion(None, follow=follow, records=[row])

    def read(self, page):
        values, links = page.extract_with_links(**FIELDS)
        return {"url": page.url, **values}, links


class Css(Sync):
    def read(self, page):
        return row_of(page.url, page), page.links()


class Async(Sync):
    async def discover(self, client):
        return [self.url]

    async def expand(self, ref, client):
        return self.expansion(Page(await client.get(ref)))


if __name__ == "__main__":
    import asyncio
    import json
    import sys

    from ladon import AsyncHttpClient, RunConfig, async_run_plugin

    async def main(url, width, out):
        async def save(row, _):
            file.write(json.dumps(row) + "\n")

        with open(out, "w") as file:
            async with AsyncHttpClient() as client:
                config = RunConfig(async_concurrency=int(width))
                await async_run_plugin(Async(url), client, config, save)

    asyncio.run(main(*sys.argv[1:]))
