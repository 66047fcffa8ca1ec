"""The commands that ``ladon_scrapy.settings`` puts in the place of Scrapy's own."""
