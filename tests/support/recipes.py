"""Scrapy components of the kinds that its manual describes and that projects write."""

import asyncio
import json

from scrapy import Request, signals
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import DontCloseSpider, DropItem, IgnoreRequest
from scrapy.http import TextResponse
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware


class Component:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.crawler, self.kept = crawler, []
        for name in ("spider_idle", "request_scheduled", "response_received", "headers_received"):
            if hasattr(self, name):
                crawler.signals.connect(getattr(self, name), getattr(signals, name))
        return self

    def count(self, name):
        self.crawler.stats.inc_value(f"custom/{name}")


def is_item(element):
    return not isinstance(element, Request)


def on_requests(change):
    """A spider middleware that gives ``change(request, response)`` for each request."""
    method = {"get_processed_request": lambda self, *given: change(*given)}
    return type("OnRequests", (BaseSpiderMiddleware,), method)


def on_items(change):
    method = {"get_processed_item": lambda self, *given: change(*given)}
    return type("OnItems", (BaseSpiderMiddleware,), method)


def with_hook(name, function):
    """A component with one method, which gets the component and then Scrapy's arguments."""
    return type("WithHook", (Component,), {name: function})


def refuse(condition, error=IgnoreRequest):
    if condition:
        raise error("refused")


def marked(request):
    return request.replace(meta={**request.meta, "mark": 1}, headers={"X-Mark": "1"})


class MarksStart:
    async def process_start(self, start):
        async for request in start:
            yield marked(request)


class AddsToStart(Component):
    async def process_start(self, start):
        yield {"name": "before the start"}
        async for request in start:
            yield request
        yield {"name": "after the start"}


class Header:
    async def process_spider_output(self, response, result):
        yield {"name": f"before {response.url}"}
        async for element in result:
            yield element


class Footer(Component):
    async def process_spider_output(self, response, result):
        async for element in result:
            yield element
        self.count("pages")
        yield {"name": f"after {response.url}"}


class Sorts:
    async def process_spider_output(self, response, result):
        for element in sorted([element async for element in result], key=str):
            yield element


class SortsAndSums:
    async def process_spider_output(self, response, result):
        elements = [element async for element in result]
        for element in sorted(elements, key=str):
            yield element
        yield {"name": f"{sum(map(is_item, elements))} items on {response.url}"}


class Doubles:
    async def process_spider_output(self, response, result):
        async for element in result:
            yield element
            if is_item(element):
                yield {"name": element["name"].upper()}


class Sleeps:
    async def process_spider_output(self, response, result):
        async for element in result:
            await asyncio.sleep(0.002)
            yield {**element, "late": True} if is_item(element) else element


class TakesSpider:
    async def process_spider_output(self, response, result, spider):
        async for element in result:
            yield {**element, "spider": spider.name} if is_item(element) else element


class Universal:
    def process_spider_output(self, response, result):
        raise AssertionError("the asynchronous method is the one to call")

    async def process_spider_output_async(self, response, result):
        async for element in result:
            yield {**element, "status": response.status} if is_item(element) else element


class UntilIdle(Component):
    """Holds every item back, and gives them all from the callback of one more request."""

    released = False

    async def process_spider_output(self, response, result):
        async for element in result:
            if is_item(element) and not self.released:
                self.kept.append(element)
                self.url = response.urljoin("/flush")
            else:
                yield element

    def spider_idle(self):
        if self.kept and not self.released:
            self.released = True
            self.crawler.engine.crawl(Request(self.url, lambda response: self.kept))
            raise DontCloseSpider


class RetriesUnlessData(Component):
    async def process_spider_output(self, response, result):
        if b"links" not in response.body and b"names" not in response.body:
            if again := get_retry_request(response.request, spider=self.crawler.spider):
                yield again
            return
        async for element in result:
            yield element


class ObeysNofollow:
    async def process_spider_output(self, response, result):
        async for element in result:
            if is_item(element) or not response.json().get("nofollow"):
                yield element


class FetchesMore:
    async def process_spider_output(self, response, result):
        async for element in result:
            yield element
            if is_item(element) and element["name"] == "a1":
                yield Request(response.urljoin("/reviews"), self.reviews)

    def reviews(self, response):
        yield {"name": "a review"}


class AwaitsARequest:
    async def process_spider_output(self, response, result):
        async for element in result:
            if is_item(element) and element["name"] == "a1":
                element["more"] = (await Request(response.urljoin("/more"))).json()
            yield element


class Catches:
    async def process_spider_output(self, response, result):
        try:
            async for element in result:
                yield element
        except ValueError:
            yield {"name": f"caught on {response.url}"}


class ReportsErrors:
    def process_spider_exception(self, response, exception):
        yield {"name": f"{type(exception).__name__} on {response.url}"}


class RetriesErrors(Component):
    def process_spider_exception(self, response, exception):
        return [get_retry_request(response.request, spider=self.crawler.spider)]


class Answers:
    def process_request(self, request):
        if request.url.endswith("/a/1"):
            return TextResponse(request.url, body=json.dumps({"names": ["made up"]}).encode())
        return None


class Posts:
    def process_request(self, request):
        if request.method == "GET":
            return request.replace(method="POST", body=b"x", dont_filter=True)
        return None


class RetriesEmptyPages(Component):
    def process_response(self, request, response):
        if response.body:
            return response
        return get_retry_request(request, spider=self.crawler.spider) or response


class Dedupes(Component):
    def process_item(self, item):
        refuse(item["name"][:2] in self.kept and item["name"] != "a3z", DropItem)
        self.kept.append(item["name"][:2])
        return item


class Downloads(Component):
    async def process_item(self, item):
        url = self.crawler.settings["SITE"] + "/picture/" + item["name"]
        response = await self.crawler.engine.download_async(Request(url))
        return {**item, "picture": response.json()}


class OpensAndCloses(Component):
    def open_spider(self):
        self.count("opened")

    def process_item(self, item):
        self.kept.append(item)
        return item

    def close_spider(self):
        self.count(f"closed after {len(self.kept)}")


class AddsAMiddleware:
    def update_settings(self, settings):
        settings["SPIDER_MIDDLEWARES"][Footer] = 500
