"""The same crawl with nothing configured: at_defaults.py crawlee|async|sync URL OUT."""

import asyncio
import json
import sys

import pages


async def by_crawlee(url, save):
    from crawlee.crawlers import HttpCrawler

    crawler = HttpCrawler()

    @crawler.router.default_handler
    async def handle(context):
        body = await context.http_response.read()
        if "/leaf/" in context.request.url:
            save(pages.parse(context.request.url, body))
        else:
            await context.add_requests(json.loads(body))

    await crawler.run([url + "/"])


async def by_async_runner(url, save):
    import adapter

    from ladon import async_runner, runner
    from ladon.networking import AsyncHttpClient, HttpClientConfig

    async def on_leaf(item, _):
        save(vars(item))

    plugin = adapter.Async(url)
    async with AsyncHttpClient(HttpClientConfig()) as client:
        for root in await plugin.discover(client):
            await async_runner.async_run_crawl(root, plugin, client, runner.RunConfig(), on_leaf)


def by_sync_runner(url, save):
    import adapter

    from ladon import runner
    from ladon.networking import HttpClientConfig
    from ladon.networking.client import HttpClient

    plugin = adapter.Sync(url)
    with HttpClient(HttpClientConfig()) as client:
        for root in plugin.discover(client):
            runner.run_crawl(root, plugin, client, runner.RunConfig(), lambda i, _: save(vars(i)))


def main(mode, url, out):
    with open(out, "w") as file:

        def save(record):
            file.write(json.dumps(record) + "\n")

        if mode == "sync":
            by_sync_runner(url, save)
        else:
            asyncio.run({"crawlee": by_crawlee, "async": by_async_runner}[mode](url, save))


if __name__ == "__main__":
    main(*sys.argv[1:])
