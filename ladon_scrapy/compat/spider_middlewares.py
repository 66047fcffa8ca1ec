"""Scrapy's spider middlewares, reached from outside a callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import _active_crawler_scope
from scrapy.settings import BaseSettings


class Hooks(NamedTuple):
    """The methods of one spider middleware."""

    middleware: object
    start: Callable[..., Any] | None
    output: Callable[..., Any] | None
    exception: Callable[..., Any] | None


def drop_stock_spider_middlewares(settings: BaseSettings) -> None:
    settings["SPIDER_MIDDLEWARES_BASE"].clear()


def spider_hooks(crawler: Crawler) -> list[Hooks]:
    """From the spider's side to the engine's."""
    manager = crawler.engine.scraper.spidermw

    def bound(method: Any) -> Any:
        needs_spider = method in manager._mw_methods_requiring_spider
        return partial(method, spider=crawler.spider) if needs_spider else method

    methods = zip(
        reversed(manager.middlewares),
        manager.methods["process_spider_output"],
        manager.methods["process_spider_exception"],
        strict=True,
    )
    return [
        Hooks(
            middleware, getattr(middleware, "process_start", None), bound(output), bound(on_error)
        )
        for middleware, output, on_error in methods
    ]


@contextmanager
def kept_open(crawler: Crawler) -> Iterator[None]:
    """Scrapy takes the spider to be busy, as it does while a callback runs.

    So it sends no ``spider_idle``, a stop leaves the downloader and the pipelines open, and a
    middleware or a pipeline can await a request.
    """
    slot, marker = crawler.engine._slot, Request("data:,stage-calls")
    assert slot is not None
    slot.add_request(marker)
    try:
        with _active_crawler_scope(crawler):
            yield
    finally:
        slot.nextcall.schedule()
        slot.remove_request(marker)
