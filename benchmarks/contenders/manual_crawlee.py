"""The manuals' crawl on Crawlee: manual_crawlee.py PARSER URL CONCURRENCY OUT."""

import asyncio
import json
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler, ParselCrawler
from crawlee.storage_clients import MemoryStorageClient
from manual_work import EXTRACTORS, links_of, row_of

parser, site, width, out = sys.argv[1:]


async def main(file):
    n, seen = int(width), {site}
    crawler = (ParselCrawler if parser == "own" else HttpCrawler)(
        concurrency_settings=ConcurrencySettings(n, n, desired_concurrency=n),
        storage_client=MemoryStorageClient(),
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        url, response = context.request.url, context.http_response
        if "html" not in response.headers["content-type"]:
            return
        if parser == "own":
            row, links = row_of(url, context.selector), links_of(url, context.selector, site)
        else:
            row, links = EXTRACTORS[parser](url, await response.read(), site)
        file.write(json.dumps(row) + "\n")
        # Faster than enqueue_links, which builds a request for every repeated link.
        if new := [link for link in dict.fromkeys(links) if link not in seen]:
            seen.update(new)
            await crawler.add_requests(
                new, batch_size=len(new), wait_for_all_requests_to_be_added=True
            )

    await crawler.run([site])


with open(out, "w") as output:
    asyncio.run(main(output))
