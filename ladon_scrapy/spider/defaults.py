"""The components that the spider runs with, beyond those of an embedded engine."""

from scrapy.settings import BaseSettings

from ladon_scrapy.downloader.components import STOCK_FEEDS, EngineAddon, insist, replace_component
from ladon_scrapy.downloader.defaults import FORCED, SPIDER, apply_defaults
from ladon_scrapy.feeds.registry import FILE_EXPORTERS, FILE_STORAGES
from ladon_scrapy.spider.outputs import choose_spider_middlewares


class SpiderAddon(EngineAddon):
    def update_settings(self, settings: BaseSettings) -> None:
        super().update_settings(settings)
        choose_spider_middlewares(settings)
        insist(settings, "ITEM_PROCESSOR", "ladon_scrapy.spider.pipelines.Processor")
        feeds = "ladon_scrapy.feeds.extension.DurableFeedExporter"
        replace_component(settings, "EXTENSIONS", STOCK_FEEDS, feeds)


def apply_spider_defaults(settings: BaseSettings) -> None:
    apply_defaults(settings, SPIDER)
    SpiderAddon.install(settings)
    settings["EXTENSIONS_BASE"]["ladon_scrapy.compat.spider_state.JobSpiderState"] = 0
    if not settings.getpriority("LOGSTATS_INTERVAL"):  # the spider reports its own progress
        settings["EXTENSIONS_BASE"]["scrapy.extensions.logstats.LogStats"] = None
    settings["FEED_EXPORTERS_BASE"].update(FILE_EXPORTERS)
    settings["FEED_STORAGES_BASE"].update(FILE_STORAGES)


def disarm(settings: BaseSettings) -> None:
    """For a run that will only say why it cannot start: no component may fail or act first."""
    settings.setdict(
        {
            "SCHEDULER": "scrapy.core.scheduler.Scheduler",
            "DUPEFILTER_CLASS": "scrapy.dupefilters.BaseDupeFilter",
            **{name: {} for name in ("FEEDS", "ITEM_PIPELINES", "LADON_REQUEST_META")},
            **dict.fromkeys(("LADON_RECORD", "LADON_REPLAY", "STATS_DUMP")),
        },
        FORCED,
    )
