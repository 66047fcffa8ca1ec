"""The same crawl on Crawlee: crawlee_crawler.py memory|disk URL CONCURRENCY OUT."""

import asyncio
import json
import sys

import pages
from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient

storage, url, width, out = sys.argv[1:]


async def main(file):
    n = int(width)
    crawler = HttpCrawler(
        concurrency_settings=ConcurrencySettings(n, n, desired_concurrency=n),
        storage_client=MemoryStorageClient() if storage == "memory" else None,
        http_client=ImpitHttpClient(verify=False),  # it takes no authority of ours
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        body = await context.http_response.read()
        if "/leaf/" not in context.request.url:
            # context.add_requests would pause for a second after each thousand.
            urls = json.loads(body)
            await crawler.add_requests(
                urls, batch_size=len(urls), wait_for_all_requests_to_be_added=True
            )
        elif storage == "memory":  # straight to the file, which is faster than its dataset
            file.write(json.dumps(pages.parse(context.request.url, body)) + "\n")
        else:
            await context.push_data(pages.parse(context.request.url, body))

    await crawler.run([url + "/"])
    if storage == "disk":
        async for item in (await crawler.get_dataset()).iterate_items():
            file.write(json.dumps(item) + "\n")


with open(out, "w") as output:
    asyncio.run(main(output))
