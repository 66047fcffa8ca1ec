"""Three spider middlewares and a pipeline, which both our spider and Scrapy's run with."""

from itemadapter import ItemAdapter
from scrapy import Request
from scrapy.exceptions import DropItem
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware


class Stamps(BaseSpiderMiddleware):
    def get_processed_request(self, request, response):
        request.meta["found_on"] = response and response.url
        return request


class Filters:
    async def process_spider_output(self, response, result):
        async for element in result:
            if not (isinstance(element, Request) and element.url.endswith(".pdf")):
                yield element


class Counts(BaseSpiderMiddleware):
    def process_spider_input(self, response):
        self.crawler.stats.inc_value(f"project/status/{response.status}")

    def get_processed_item(self, item, response):
        self.crawler.stats.inc_value(f"project/depth/{response.meta['depth']}")
        return item


class Validates:
    def process_item(self, item):
        if not ItemAdapter(item)["price"]:
            raise DropItem("no price")
        return item
