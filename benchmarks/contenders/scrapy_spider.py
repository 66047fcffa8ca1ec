"""The same crawl as a hand-written spider, for `scrapy runspider`."""

import gc

import pages
import scrapy


class Spider(scrapy.Spider):
    name = "bench"

    async def start(self):
        if self.settings.getbool("BENCH_TUNED"):
            gc.freeze()
            gc.set_threshold(20_000, 10, 100)
        yield scrapy.Request(self.url + "/")

    def parse(self, response):
        return (scrapy.Request(url, self.root) for url in response.json())

    def root(self, response):
        return (scrapy.Request(url, self.leaf) for url in response.json())

    def leaf(self, response):
        return pages.parse(response.url, response.body)
