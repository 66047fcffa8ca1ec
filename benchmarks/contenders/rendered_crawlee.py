"""The shop on Crawlee's browser crawler: rendered_crawlee.py default|tuned URL TABS OUT."""

import asyncio
import json
import os
import shutil
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import PlaywrightCrawler
from crawlee.storage_clients import MemoryStorageClient

mode, url, tabs, out = sys.argv[1:]
ARGUMENTS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
if mode == "tuned":  # with the switches that make Ladon's Chromium lighter
    ARGUMENTS += json.loads(os.environ["CHROMIUM_SWITCHES"])


async def main(file):
    n = int(tabs)
    crawler = PlaywrightCrawler(
        concurrency_settings=ConcurrencySettings(n, n, desired_concurrency=n),
        storage_client=MemoryStorageClient(),
        browser_launch_options={
            "executable_path": shutil.which("chromium"),
            "args": ARGUMENTS,
            "chromium_sandbox": os.geteuid() != 0,
        },
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        name = await context.page.text_content("h1")  # it waits for the element
        price = await context.page.text_content(".price")
        file.write(json.dumps({"url": context.request.url, "name": name, "price": price}) + "\n")
        await context.enqueue_links()

    await crawler.run([url])


with open(out, "w") as output:
    asyncio.run(main(output))
