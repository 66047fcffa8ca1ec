"""Log lines that are built only when somebody will read them."""

import logging
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter


def level_of(crawler: Crawler) -> int:
    level = crawler.settings["LOG_LEVEL"]
    return level if isinstance(level, int) else logging.getLevelNamesMapping()[level.upper()]


class QuietFormatter(LogFormatter):
    """Scrapy makes a debug record of each response and item, whatever ``LOG_LEVEL`` is."""

    debug = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = cls()
        wanted = logging.getLogger("scrapy.core.engine").isEnabledFor(logging.DEBUG)
        formatter.debug = wanted and level_of(crawler) <= logging.DEBUG
        return formatter

    def crawled(self, *args: Any, **kwargs: Any) -> Any:
        return super().crawled(*args, **kwargs) if self.debug else None

    def scraped(self, *args: Any, **kwargs: Any) -> Any:
        return super().scraped(*args, **kwargs) if self.debug else None

    def item_error(self, *args: Any, **kwargs: Any) -> Any:
        # The traversal logs this failure, with its ref.
        return {**super().item_error(*args, **kwargs), "level": logging.DEBUG}
