"""Scrapy's spider middlewares, reached from outside a callback."""

from scrapy.settings import BaseSettings


def drop_stock_spider_middlewares(settings: BaseSettings) -> None:
    settings["SPIDER_MIDDLEWARES_BASE"].clear()
