"""``scrapy crawl``. The stock one refuses the names of compressed feeds and of databases."""

from argparse import Namespace
from contextlib import suppress

from scrapy import exceptions
from scrapy.commands import crawl
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.conf import feed_process_params_from_cli

from ladon.base.errors import UsageError
lazy from ladon_scrapy.cli.crawl import fork_workers
lazy from ladon_scrapy.feeds.targets import feeds_from_flags
lazy from ladon_scrapy.spider.spider import LadonSpider


class Command(crawl.Command):
    def process_options(self, args: list[str], opts: Namespace) -> None:
        append, overwrite = opts.output, opts.overwrite_output
        opts.output = opts.overwrite_output = None
        super().process_options(args, opts)
        if args == ["ladon"] and "workers" in opts.spargs:
            with suppress(UsageError):  # the spider reports it
                fork_workers(opts.spargs["workers"])
        if not (args and (append or overwrite)):
            return
        settings = self.settings
        assert settings is not None
        try:
            if self._is_ladon_spider(args[0]):
                feeds = feeds_from_flags(settings, append, overwrite)
            else:
                feeds = feed_process_params_from_cli(settings, append, overwrite_output=overwrite)
        except UsageError as error:
            raise exceptions.UsageError(str(error), print_help=False) from None
        settings.set("FEEDS", feeds, "cmdline")

    def _is_ladon_spider(self, name: str) -> bool:
        if name == "ladon":
            return True
        assert self.settings is not None
        loader = get_spider_loader(self.settings)
        return name in loader.list() and issubclass(loader.load(name), LadonSpider)
