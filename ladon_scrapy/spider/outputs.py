"""Requests and records as the output of a response, for the spider middlewares."""

from scrapy.settings import BaseSettings

from ladon_scrapy.compat.spider_middlewares import drop_stock_spider_middlewares


def choose_spider_middlewares(settings: BaseSettings) -> None:
    """Called once the add-ons have had their say."""
    drop_stock_spider_middlewares(settings)
