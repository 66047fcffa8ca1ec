"""Scrapy's counts of items and responses, kept without a signal handler.

An ``item_scraped`` handler costs a task and a turn of the event loop for each item, and in most
crawls ``CoreStats`` has the only one.
"""

from collections.abc import Callable
from functools import partial

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.corestats import CoreStats


def take_over_count(crawler: Crawler, signal: str) -> Callable[[], None]:
    """A function to call in place of ``CoreStats``, just before Scrapy sends this signal."""
    stock = crawler.get_extension(CoreStats)
    if type(stock) is not CoreStats:  # it is off, or is the project's own
        return lambda: None
    crawler.signals.disconnect(getattr(stock, signal), getattr(signals, signal))
    return partial(crawler.stats.inc_value, f"{signal}_count")
