"""Hand-written spiders for shapes.py and updates.py. `-a count=N` chooses the articles."""

import pages
import scrapy


class Spider(scrapy.Spider):
    name = "shapes"
    count = None

    async def start(self):
        if self.count is None:
            for number in range(3000):
                yield scrapy.Request(f"{self.url}/table/{number}")
        else:
            for number in range(int(self.count) // 1000):
                yield scrapy.Request(f"{self.url}/catalogue/{number}", self.catalogue)

    def parse(self, response):
        return response.json()

    def catalogue(self, response):
        urls = (f"{self.url}/article/{number}" for number, _ in response.json())
        return (scrapy.Request(url, pages.article) for url in urls)
