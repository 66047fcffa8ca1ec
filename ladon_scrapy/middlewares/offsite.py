"""``allowed_domains``, which the stock middleware does not apply to ``dont_filter`` requests."""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import offsite
from scrapy.exceptions import NotConfigured
from scrapy.utils.url import url_is_from_any_domain

from ladon.networking.urls import host_of, without_port
from ladon_scrapy.http11.errors import Refused


class OffsiteMiddleware(offsite.OffsiteMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.stats)
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not getattr(crawler.spider, "allowed_domains", None):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        assert self.crawler.spider is not None
        if request.meta.get("allow_offsite") or "is_robotstxt_request" in request.meta:
            return
        host = without_port(host_of(request.url))
        if not url_is_from_any_domain(f"http://{host}/", self.crawler.spider.allowed_domains):
            self.crawler.stats.inc_value("offsite/filtered")
            raise Refused(f"{host} is not in allowed_domains ({request.url})")
