"""The manuals' crawl as adapters. As a script, the async runner: URL CONCURRENCY OUT."""

from manual_work import FIELDS, row_of

from ladon import Expansion, Ref
from ladon_scrapy import Page


class Sync:
    """In the template's style: ``extract``, then ``links``, and a ``Ref`` for each link."""

    name = "manuals"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders = url, self, [self]

    def discover(self, client):
        return [Ref(self.url)]

    def expand(self, ref, client):
        return self.expansion(Page(client.get(ref.url)))

    def expansion(self, page):
        if not page.is_html:
            return Expansion(None)
        return Expansion(
            None,
            records=[self.row(page)],
            follow=[Ref(url) for url in page.links() if url.startswith(self.url)],
        )

    def row(self, page):
        return {"url": page.url, **page.extract(**FIELDS)}


class Css(Sync):
    def row(self, page):
        return row_of(page.url, page)


class Async(Sync):
    async def discover(self, client):
        return [Ref(self.url)]

    async def expand(self, ref, client):
        return self.expansion(Page(await client.get(ref.url)))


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
