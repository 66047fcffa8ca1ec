"""Ladon on Scrapy. Importing this package does not import Scrapy; using its names may."""

from ladon_scrapy.addon import Addon
lazy from ladon_scrapy.parsing.page import Page
lazy from ladon_scrapy.sites.plugin import SitePlugin
lazy from ladon_scrapy.sites.scope import Scope
lazy from ladon_scrapy.sites.sitemap import AsyncSitemapSource, SitemapSource
lazy from ladon_scrapy.sites.urls import normalize_url
lazy from ladon_scrapy.spider.spider import LadonSpider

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
