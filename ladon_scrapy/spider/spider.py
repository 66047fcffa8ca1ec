"""The spider that runs any Ladon plugin."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.http import Response
from twisted.python.failure import Failure

from ladon.base.errors import ExplainedError, UsageError
from ladon.engine.lifecycle import Outcome
from ladon.networking.config import HttpClientConfig
from ladon.networking.policy import Policy
from ladon_scrapy.downloader import bridge
from ladon_scrapy.downloader.client_settings import spider_policy
from ladon_scrapy.downloader.defaults import FORCED
from ladon_scrapy.downloader.pending import CALL
from ladon_scrapy.spider import defaults, setup
from ladon_scrapy.spider.arguments import OPTIONS, Arguments
from ladon_scrapy.spider.pipelines import CallbackPipeline
from ladon_scrapy.spider.run import SpiderRun

_HELD_REQUEST = (
    "a spider middleware held back the request for {url} and released it later. Its call had "
    "been told that it was filtered out. Delay requests in a downloader middleware instead."
)


class LadonSpider(bridge.BridgeSpider):
    """``scrapy crawl ladon -a plugin=pkg.mod:Name``. A subclass may set arguments as attributes."""

    name = "ladon"
    run: SpiderRun

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        settings = crawler.settings
        own = {
            k: v for k, v in kwargs.items() if k not in OPTIONS and cls._is_attribute(k, crawler)
        }
        spider = super().from_crawler(crawler, *args, **own)
        if settings.frozen or cls.start.__module__ == "scrapy.commands.fetch":
            return spider  # `scrapy shell` and `fetch` only fetch, with Scrapy's own components
        # Not in update_settings: `scrapy crawl` lays the process's settings over its work.
        defaults.apply_spider_defaults(settings)
        run = spider.run = SpiderRun(crawler, spider, kwargs.get("_job"))
        # The journal has the folder. Scrapy's disk queue would keep requests of calls long gone.
        settings.set("JOBDIR", None, FORCED)
        given = {"plugin": settings["LADON_PLUGIN"]}
        given |= {name: spider.preset(name) for name in OPTIONS if hasattr(spider, name)}
        given |= {k: v for k, v in kwargs.items() if k not in own and v is not None}
        try:
            if cls.start.__module__ == "scrapy.commands.parse":
                raise UsageError(
                    "`scrapy parse` runs a callback, and a plugin has none: use `ladon try`"
                )
            run.arguments = Arguments.parse({k: v for k, v in given.items() if v is not None})
            setup.add_client_options(settings, run.arguments.client_options)
            spider.policy = spider_policy(settings)
            spider.policy.first_contact = run.first_contact
            CallbackPipeline.install(settings, run.arguments)
        except ExplainedError as error:
            # Raised from here, it would be lost in a traceback. The run ends with it instead.
            run.stop(error)
            spider.policy = Policy(HttpClientConfig())
            defaults.disarm(settings)
        crawler.signals.connect(spider.on_open, signals.spider_opened)
        crawler.signals.connect(spider.on_idle, signals.spider_idle)
        return spider

    @classmethod
    def _is_attribute(cls, name: str, crawler: Crawler) -> bool:
        """Scrapyd's arguments, those that a subclass declares, and those that a setting names."""
        settings = crawler.settings
        return (
            name[:1] == "_"
            or hasattr(cls, name)
            or f"%({name})" in str([*settings.getdict("FEEDS"), settings["FEED_URI"]])
        )

    def preset(self, name: str) -> Any:
        """A function set on the class is a callback, not a method, unless it takes ``self``."""
        value = getattr(self, name)
        function = getattr(value, "__func__", None)
        takes_two = function is not None and function.__code__.co_argcount == 2
        return function if takes_two else value

    def on_open(self) -> None:
        self.run.prepare()
        if self.run.errors:
            raise CloseSpider(self.run.outcome().value, error=True)

    async def start(self) -> AsyncIterator[Any]:
        """The run makes its requests itself. What ``process_start`` adds is left to Scrapy."""
        await self.run.is_open.wait()  # until then, Scrapy would take the spider to be idle
        return
        yield

    def parse(self, response: Response, **kwargs: Any) -> None:
        self._refuse_if_held(response.request)
        super().parse(response)

    def fail(self, failure: Failure) -> None:
        self._refuse_if_held(getattr(failure, "request", None))
        super().fail(failure)

    def _refuse_if_held(self, request: Request | None) -> None:
        if request is not None and (pending := request.meta.get(CALL)) and pending.was_filtered:
            self.run.stop(UsageError(_HELD_REQUEST.format(url=request.url)))

    def on_idle(self) -> None:
        if self.run.is_running:
            raise DontCloseSpider
        outcome = self.run.outcome()
        raise CloseSpider(outcome.value, error=outcome is not Outcome.FINISHED)
