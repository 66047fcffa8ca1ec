"""A download handler for Scrapy: HTTP/1.1 on httptools, or curl-cffi."""
