"""The line that brings the ``ladon`` spider into someone else's project."""

lazy from scrapy.settings import BaseSettings


class Addon:
    """``ADDONS = {"ladon_scrapy.Addon": 0}`` adds the ``ladon`` spider to a Scrapy project.

    The spider brings its own settings, so other spiders see none of them.
    """

    @classmethod
    def is_enabled(cls, settings: BaseSettings) -> bool:
        addons = settings.getdict("ADDONS")
        names = (cls, "ladon_scrapy.Addon", "ladon_scrapy.addon.Addon")
        return any(addons.get(name) is not None for name in names)

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        settings.add_to_list("SPIDER_MODULES", "ladon_scrapy.spider.spider")
