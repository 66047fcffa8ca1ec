"""The manuals' crawl as a hand-written spider: -a url=URL -a parser=PARSER."""

import scrapy
from manual_work import EXTRACTORS, links_of, row_of
from scrapy.http import HtmlResponse


class Spider(scrapy.Spider):
    name = "manuals"
    allowed_domains = ("127.0.0.1",)

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        if not isinstance(response, HtmlResponse):
            return
        if self.parser in EXTRACTORS:
            row, links = EXTRACTORS[self.parser](response.url, response.body, self.url)
        else:
            row, links = row_of(response.url, response), links_of(response.url, response, self.url)
        yield row
        yield from map(scrapy.Request, links)
