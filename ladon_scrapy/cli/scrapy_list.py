"""``scrapy list``, by which Scrapyd learns a project's spiders. The stock one asks no add-on."""

from argparse import Namespace

from scrapy.commands.list import Command as StockList

from ladon_scrapy.addon import Addon


class Command(StockList):
    def run(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        if Addon.is_enabled(self.settings):
            Addon.update_pre_crawler_settings(self.settings)
        super().run(args, opts)
