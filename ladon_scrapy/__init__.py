"""Ladon on Scrapy. Importing this package does not import Scrapy; using its names may."""

from importlib import import_module
from typing import TYPE_CHECKING

from ladon_scrapy.addon import Addon

if TYPE_CHECKING:
    from ladon_scrapy.parsing.page import Page
    from ladon_scrapy.sites.plugin import SitePlugin
    from ladon_scrapy.sites.scope import Scope
    from ladon_scrapy.sites.sitemap import AsyncSitemapSource, SitemapSource
    from ladon_scrapy.sites.urls import normalize_url
    from ladon_scrapy.spider.spider import LadonSpider

__all__ = [
    "Addon",
    "AsyncSitemapSource",
    "LadonSpider",
    "Page",
    "Scope",
    "SitePlugin",
    "SitemapSource",
    "normalize_url",
]

_HOMES = {
    "AsyncSitemapSource": "sites.sitemap",
    "LadonSpider": "spider.spider",
    "Page": "parsing.page",
    "Scope": "sites.scope",
    "SitePlugin": "sites.plugin",
    "SitemapSource": "sites.sitemap",
    "normalize_url": "sites.urls",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
