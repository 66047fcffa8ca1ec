"""Whole sites: their scope, their URLs, their sitemaps, and the plugin that crawls them."""
