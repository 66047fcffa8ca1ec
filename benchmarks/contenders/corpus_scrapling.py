"""The manuals as Markdown on Scrapling: URL CONCURRENCY OUT."""

import json
import logging
import sys

from manual_work import links_of
from scrapling.spiders import Spider

site, width, out = sys.argv[1:]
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
        title = response.css("title::text").get()
        markdown = response.markdown(main_content_only=True)
        yield {"url": response.url, "title": title, "markdown": markdown}
        for link in links_of(response.url, response, site):
            if link not in seen:
                seen.add(link)
                yield response.follow(link)


with open(out, "w") as file:
    file.writelines(json.dumps(row) + "\n" for row in Manuals().start().items)
