"""Scrapy's spider middlewares, reached from outside a callback."""

from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings


def drop_stock_spider_middlewares(settings: BaseSettings) -> None:
    settings["SPIDER_MIDDLEWARES_BASE"].clear()


def process_output(
    crawler: Crawler, response: Response | None, output: AsyncIterator[Any], is_start: bool
) -> Awaitable[AsyncIterator[Any]]:
    """What the middlewares make of a callback's output, or of ``start()``'s."""
    manager = crawler.engine.scraper.spidermw
    if is_start:
        return manager._process_chain("process_start", output)
    return manager._process_callback_output(response, output)


def process_exception(
    crawler: Crawler, response: Response | None, error: Exception
) -> AsyncIterator[Any]:
    """The output of the middleware that handles an exception. If none does, it is raised."""
    if getattr(error, "_spidermw_unhandled", False):  # they have seen it
        raise error
    return crawler.engine.scraper.spidermw._process_spider_exception(response, error)


@contextmanager
def kept_open(crawler: Crawler) -> Iterator[None]:
    """Scrapy takes the spider to be busy, as it does while a callback runs.

    So it sends no ``spider_idle``, and a stop leaves the downloader and the pipelines open.
    """
    slot, marker = crawler.engine._slot, Request("data:,stage-calls")
    assert slot is not None
    slot.add_request(marker)
    try:
        yield
    finally:
        slot.nextcall.schedule()
        slot.remove_request(marker)
