"""The manuals' crawl on Scrapling: manual_scrapling.py PARSER URL CONCURRENCY OUT."""

import json
import logging
import sys

from manual_work import EXTRACTORS, links_of, row_of
from scrapling.spiders import Spider

parser, site, width, out = sys.argv[1:]
seen = {site}


class Manuals(Spider):
    name = "manuals"
    start_urls = (site,)
    allowed_domains = frozenset({"127.0.0.1", site.split("/")[2]})
    concurrent_requests = int(width)
    logging_level = logging.WARNING

    async def parse(self, response):
        if response.status != 200 or "html" not in response.headers["content-type"]:
            return
        if parser == "own":
            row, links = row_of(response.url, response), links_of(response.url, response, site)
        else:
            row, links = EXTRACTORS[parser](response.url, response.body, site)
        yield row
        for link in links:
            if link not in seen:  # faster than its own filter, which needs a request for each
                seen.add(link)
                yield response.follow(link)


with open(out, "w") as file:
    file.writelines(json.dumps(row) + "\n" for row in Manuals().start().items)
