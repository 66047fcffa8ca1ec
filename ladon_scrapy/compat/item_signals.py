"""The log line and the signal that Scrapy's scraper has for each item that left the pipelines."""

import logging
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.http import Response
from scrapy.utils.log import logformatter_adapter
from twisted.python.failure import Failure

from ladon_scrapy.compat.core_stats import take_over_count
from ladon_scrapy.compat.internals import is_heard
from ladon_scrapy.compat.logs import QuietFormatter

logger = logging.getLogger("scrapy.core.scraper")


class ItemSignals:
    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None and crawler.logformatter is not None
        self._crawler = crawler
        self._spider = crawler.spider
        self._formatter = formatter = crawler.logformatter
        self._is_quiet = type(formatter) is QuietFormatter and not formatter.debug
        self.count_scraped = take_over_count(crawler, "item_scraped")

    @property
    def is_scraped_observed(self) -> bool:
        """Whether ``scraped`` would reach a signal handler or the log."""
        return not self._is_quiet or is_heard(self._crawler, signals.item_scraped)

    async def scraped(self, item: object, response: Response | None) -> None:
        self._log(self._formatter.scraped(item, response, self._spider), item)
        await self._send(signals.item_scraped, item=item, response=response)

    async def failed(self, item: object, response: Response | None, error: Exception) -> None:
        if isinstance(error, DropItem):
            self._log(self._formatter.dropped(item, error, response, self._spider), item)
            await self._send(signals.item_dropped, item=item, response=response, exception=error)
        else:
            self._log(self._formatter.item_error(item, error, response, self._spider), item, error)
            failure = Failure(error)  # type: ignore[no-untyped-call]
            await self._send(signals.item_error, item=item, response=response, failure=failure)

    def _log(self, line: Any, item: object, error: Exception | None = None) -> None:
        if line is not None:
            extra = {"spider": self._spider, "item": item}
            logger.log(*logformatter_adapter(line), extra=extra, exc_info=error)

    async def _send(self, signal: object, **facts: object) -> None:
        await self._crawler.signals.send_catch_log_async(signal, spider=self._spider, **facts)
