"""The manuals as Markdown on Crawlee, with trafilatura: URL CONCURRENCY OUT."""

import asyncio
import json
import sys

import trafilatura
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient
from manual_work import links_of

site, width, out = sys.argv[1:]


async def main(file):
    n, seen = int(width), {site}
    crawler = ParselCrawler(
        concurrency_settings=ConcurrencySettings(n, n, desired_concurrency=n),
        storage_client=MemoryStorageClient(),
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        url, response = context.request.url, context.http_response
        if "html" not in response.headers["content-type"]:
            return
        title = context.selector.css("title::text").get()
        markdown = trafilatura.extract(
            await response.read(), url=url, output_format="markdown", include_links=True
        )
        file.write(json.dumps({"url": url, "title": title, "markdown": markdown}) + "\n")
        if new := [link for link in links_of(url, context.selector, site) if link not in seen]:
            new = list(dict.fromkeys(new))
            seen.update(new)
            await crawler.add_requests(
                new, batch_size=len(new), wait_for_all_requests_to_be_added=True
            )

    await crawler.run([site])


with open(out, "w") as output:
    asyncio.run(main(output))
