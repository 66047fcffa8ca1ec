"""One run of the spider: its arguments, its records' way through Scrapy, and its ending."""
