"""``spider.state``, kept in the job's folder."""

from pathlib import Path
from typing import Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.extensions.spiderstate import SpiderState


class JobSpiderState(SpiderState):
    """The stock one needs ``JOBDIR``, which is unset to keep Scrapy's disk queue out of the job."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        run = getattr(crawler.spider, "run", None)  # a worker's spider has none
        if not run or not run.job_folder:
            raise NotConfigured
        state = cls(run.job_folder)
        state.crawler = crawler
        crawler.signals.connect(state.load, signals.spider_opened)
        crawler.signals.connect(state.save, signals.spider_closed)
        return state

    async def load(self, spider: Spider) -> None:
        await self._spider_opened(spider)

    async def save(self, spider: Any) -> None:
        # A run that was refused leaves the folder as it is.
        if spider.run.job is not None and (spider.state or Path(self.statefn).exists()):
            await self._spider_closed(spider)
            Path(self.statefn).chmod(0o600)  # it may hold a session
