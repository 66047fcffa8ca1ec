"""Scrapy settings for a process that runs only Ladon crawls.

What the spider needs in any project is in ``defaults``. Here is what belongs to the process.
"""

import sys

from ladon_scrapy.feeds.registry import exporters_that_scrapy_lacks

BOT_NAME = "ladon"
ADDONS = {"ladon_scrapy.Addon": 0}
SPIDER_MODULES = ["ladon_scrapy.spider.spider"]
COMMANDS_MODULE = "ladon_scrapy.cli.scrapy_commands"
FEED_EXPORTERS = exporters_that_scrapy_lacks()
LOG_LEVEL = "INFO"
LOG_VERSIONS: list[str] = []
LADON_TUNE_PROCESS = True

if sys.platform != "win32":
    ASYNCIO_EVENT_LOOP = "uvloop.Loop"
