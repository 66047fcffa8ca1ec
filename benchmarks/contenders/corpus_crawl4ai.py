"""The manuals as Markdown on Crawl4AI, in its HTTP mode, with no browser: URL CONCURRENCY OUT.

It follows links from a plain queue, which spares it its dispatcher's pauses between requests.
"""

import asyncio
import json
import os
import sys
from itertools import chain

# Its cache goes to the run's folder, and its LLM library fetches no price list.
os.environ["CRAWL4_AI_BASE_DIRECTORY"] = os.getcwd()
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["CRAWL4AI_NO_CLOUD_NOTICE"] = "1"

from crawl4ai import AsyncWebCrawler, BrowserConfig, CacheMode, CrawlerRunConfig
from crawl4ai.async_crawler_strategy import AsyncHTTPCrawlerStrategy

site, width, out = sys.argv[1:]


class Strategy(AsyncHTTPCrawlerStrategy):
    """Crawl4AI cannot parse a page that starts with an XML declaration, as PostgreSQL's do."""

    async def crawl(self, url, **options):
        response = await super().crawl(url, **options)
        if response.html.startswith("<?xml"):
            response.html = response.html.partition("?>")[2]
        return response


async def main(file):
    queue, seen = asyncio.Queue(), {site}
    config = CrawlerRunConfig(cache_mode=CacheMode.DISABLED, verbose=False)
    strategy = Strategy(max_connections=int(width))

    async def visit(url):
        result = await crawler.arun(url, config=config)
        if result.status_code != 200:
            return
        row = {"url": url, "title": (result.metadata or {}).get("title")}
        file.write(json.dumps(row | {"markdown": str(result.markdown)}) + "\n")
        for link in chain.from_iterable(result.links.values()):
            target = link["href"].partition("#")[0]
            if target.startswith(site) and target.endswith(".html") and target not in seen:
                seen.add(target)
                queue.put_nowait(target)

    async def work():
        while True:
            url = await queue.get()
            try:
                await visit(url)
            finally:
                queue.task_done()

    quiet = BrowserConfig(verbose=False)
    async with AsyncWebCrawler(crawler_strategy=strategy, config=quiet) as crawler:
        queue.put_nowait(site)
        workers = [asyncio.create_task(work()) for _ in range(int(width))]
        await queue.join()
        for worker in workers:
            worker.cancel()


with open(out, "w") as output:
    asyncio.run(main(output))
