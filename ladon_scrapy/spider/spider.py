"""The spider that runs any Ladon plugin."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.http import Response
from twisted.python.failure import Failure

from ladon.base.errors import ExplainedError
from ladon.engine.lifecycle import Outcome
from ladon.networking.config import HttpClientConfig
from ladon.networking.policy import Policy
from ladon_scrapy.downloader import bridge
from ladon_scrapy.downloader.client_settings import spider_policy
from ladon_scrapy.downloader.defaults import FORCED
from ladon_scrapy.downloader.pending import RECORDS_URL
from ladon_scrapy.spider import defaults
from ladon_scrapy.spider.arguments import NAMES, Arguments
from ladon_scrapy.spider.run import SpiderRun


class LadonSpider(bridge.BridgeSpider):
    """``scrapy crawl ladon -a plugin=pkg.mod:Name``. A subclass may set arguments as attributes."""

    name = "ladon"
    run: SpiderRun

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        # Scrapyd's arguments start with _. A subclass declares its own as attributes.
        own = {
            k: v for k, v in kwargs.items() if k not in NAMES and (k[:1] == "_" or hasattr(cls, k))
        }
        spider = super().from_crawler(crawler, *args, **own)
        settings = crawler.settings
        # Not in update_settings: `scrapy crawl` lays the process's settings over its work.
        defaults.apply_spider_defaults(settings)
        run = spider.run = SpiderRun(crawler, kwargs.get("_job"))
        # The journal has the folder. Scrapy's disk queue would keep requests of calls long gone.
        settings.set("JOBDIR", None, FORCED)
        given = {name: spider.preset(name) for name in NAMES if hasattr(spider, name)}
        given |= {
            name: value for name, value in kwargs.items() if name not in own and value is not None
        }
        try:
            run.arguments = Arguments.parse({k: v for k, v in given.items() if v is not None})
            spider.policy = spider_policy(settings)
        except ExplainedError as error:
            # Raised from here, it would be lost in a traceback. The run ends with it instead.
            run.stop(error)
            run.arguments, spider.policy = Arguments(), Policy(HttpClientConfig())
            defaults.disarm(settings)
        crawler.signals.connect(spider.on_idle, signals.spider_idle)
        crawler.signals.connect(spider.on_error, signals.spider_error)
        return spider

    def preset(self, name: str) -> Any:
        """A function set on the class is a callback, not a method, unless it takes ``self``."""
        value = getattr(self, name)
        function = getattr(value, "__func__", None)
        takes_two = function is not None and function.__code__.co_argcount == 2
        return function if takes_two else value

    async def start(self) -> AsyncIterator[Any]:
        yield self._records_request()

    def _records_request(self) -> Request:
        for name in ("enqueued", "enqueued/memory", "dequeued", "dequeued/memory"):
            self.crawler.stats.inc_value(f"scheduler/{name}", -1)  # it is no request to count
        self.crawler.stats.inc_value("response_received_count", -1)
        return Request(RECORDS_URL, self._records, dont_filter=True)

    def _records(self, response: Response) -> AsyncIterator[Any]:
        self.run.start(self)
        return self.run.stream.items()

    def on_error(self, failure: Failure, response: object) -> None:
        if getattr(response, "url", None) == RECORDS_URL and failure.value is not None:
            self._mend_stream(failure.value)

    def on_idle(self) -> None:
        task = self.run.task
        if task is None or not task.done():
            self._mend_stream(RuntimeError("a spider middleware ended the stream of records"))
            raise DontCloseSpider
        outcome = self.run.outcome()
        raise CloseSpider(outcome.value, error=outcome is not Outcome.FINISHED)

    def _mend_stream(self, error: BaseException) -> None:
        """An error in a spider middleware costs the record that it had in hand, and no other."""
        if self.run.stream.broke(error) and self.crawler.engine.running:
            self.crawler.engine.crawl(self._records_request())
        else:
            self.run.abort(error)
