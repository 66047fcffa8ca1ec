"""All that is private to Scrapy, and the fast paths that copy its behaviour."""
