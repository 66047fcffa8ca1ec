"""A small shop on loopback, and a plugin that crawls it."""

from ladon_scrapy.demo.plugin import DemoPlugin, ShopPlugin

__all__ = ["DemoPlugin", "ShopPlugin"]
