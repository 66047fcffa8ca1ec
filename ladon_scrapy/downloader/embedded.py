"""A Scrapy crawler inside somebody's program, for the library's clients."""

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections.abc import AsyncIterator, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, cast

from scrapy.settings import Settings, default_settings
lazy import uvloop

from ladon.base.errors import FatalCallError, UsageError
from ladon.networking.calls import Call
from ladon.networking.policy import Policy
from ladon.networking.types import Result
from ladon_scrapy.compat import internals
from ladon_scrapy.compat.spider_middlewares import drop_stock_spider_middlewares
from ladon_scrapy.downloader import defaults
from ladon_scrapy.downloader.bridge import Bridge, BridgeSpider
from ladon_scrapy.downloader.client_settings import apply_library_config, default_headers
from ladon_scrapy.downloader.components import STOCK_FEEDS, EngineAddon, replace_component
from ladon_scrapy.downloader.pauses import paused_hosts

_LOOP_END_GRACE = 1.0


class HandlerError(UsageError, FatalCallError):
    """A download handler of the user's does not start, so no request can be made."""


def client_settings(policy: Policy, chosen: Mapping[str, Any] | None) -> Settings:
    # Only a component that comes with the settings could read the stats.
    settings = Settings(dict(chosen or {"DOWNLOADER_STATS": False}))
    defaults.apply_defaults(settings, defaults.LIBRARY)
    apply_library_config(settings, policy.config)
    policy.obeys_robots_tags = settings.getbool("LADON_OBEY_ROBOTS_TAGS")
    policy.default_headers = default_headers(settings)
    return _as_guest(settings)


def without_outputs(settings: Settings) -> Settings:
    """The spider's settings for an engine that only fetches, as a worker's does."""
    stock = {"ITEM_PROCESSOR": default_settings.ITEM_PROCESSOR, "FEEDS": {}, "STATS_DUMP": False}
    none: dict[str, Any] = {
        name: {} for name in ("ADDONS", "EXTENSIONS", "ITEM_PIPELINES", "ITEM_PIPELINES_BASE")
    }
    settings.setdict(stock | none, defaults.FORCED)
    settings["EXTENSIONS_BASE"].pop("scrapy.extensions.closespider.CloseSpider", None)
    settings["EXTENSIONS_BASE"].pop("ladon_scrapy.compat.spider_state.JobSpiderState", None)
    return _as_guest(settings)


def _as_guest(settings: Settings) -> Settings:
    # One adds a root log handler, and the other would blame us for the host's own work.
    for extension in ("logcount.LogCount", "event_loop_lag.EventLoopLagMonitor"):
        settings["EXTENSIONS_BASE"].pop(f"scrapy.extensions.{extension}", None)
    replace_component(settings, "EXTENSIONS", STOCK_FEEDS, None)
    EngineAddon.install(settings)
    defaults.keep_handlers(settings)
    drop_stock_spider_middlewares(settings)
    settings.set("JOBDIR", None, defaults.FORCED)
    return settings


class _ClientSpider(BridgeSpider):
    name = "ladon"
    ready: asyncio.Future[Bridge]

    async def start(self) -> AsyncIterator[Any]:
        self.ready.set_result(bridge := Bridge(self.crawler, self))
        try:
            await asyncio.Event().wait()  # a spider is not idle while its start() lasts
        finally:
            bridge.close()
        yield


class Engine:
    """A crawler on the running loop."""

    def __init__(self, policy: Policy, settings: Settings, **spider_attributes: Any) -> None:
        self.bridge: Bridge | None = None
        loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[Bridge] = loop.create_future()
        self.closing = asyncio.Event()
        self.crawler = internals.GuestCrawler(_ClientSpider, settings)
        # Scrapy refuses to run without a reactor once one is installed. It need not be running.
        reactor = type(sys.modules.get("twisted.internet.reactor"))
        self.crawler.settings.setdict(
            {
                "TWISTED_REACTOR_ENABLED": "twisted.internet.reactor" in sys.modules,
                "TWISTED_REACTOR": f"{reactor.__module__}.{reactor.__qualname__}",
                "ASYNCIO_EVENT_LOOP": None,
            },
            defaults.FORCED,
        )
        self._life = loop.create_task(
            self._live(policy=policy, **spider_attributes), context=contextvars.Context()
        )

    def fetch(self, call: Call) -> Coroutine[Any, Any, Result[Any]]:
        return self.bridge.fetch(call) if self.bridge else self._start_and_fetch(call)

    async def _start_and_fetch(self, call: Call) -> Result[Any]:
        return await (await self.started()).fetch(call)

    async def started(self) -> Bridge:
        bridge = await asyncio.shield(self._ready)
        for handler, why in internals.failed_handlers(self.crawler.engine.downloader).items():
            raise HandlerError(
                f"the download handler {handler} does not start ({why}). The library's clients, "
                "workers and `ladon try` have no Twisted reactor; if it needs one, use `ladon run` "
                "without workers. render=True gives a browser in all of them."
            )
        self.bridge = bridge
        return bridge

    def paused_hosts(self) -> dict[str, float]:
        return {} if self.bridge is None else paused_hosts(self.crawler)

    def ask_to_close(self) -> None:
        self.closing.set()

    async def wait_until_ended(self) -> None:
        await asyncio.wait([self._life])

    async def _live(self, **attributes: Any) -> None:
        crawl = asyncio.create_task(self.crawler.crawl_async(ready=self._ready, **attributes))
        closing = asyncio.create_task(self.closing.wait())
        patience = None
        try:
            await asyncio.wait([crawl, cast(Any, self._ready)], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([crawl, closing], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            # The loop is ending and has cancelled Scrapy's own tasks, which a close waits for.
            patience = _LOOP_END_GRACE
        closing.cancel()
        error = crawl.exception() if crawl.done() and not crawl.cancelled() else None
        if not self._ready.done():
            self._ready.set_exception(error or RuntimeError("the client's engine did not start"))
            self._ready.exception()  # there may be no caller left to retrieve it
        with contextlib.suppress(RuntimeError):  # raised if there never was an engine
            engine = self.crawler.engine
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(engine.stop_async(mode="fast"), patience)
            await internals.close_handlers(engine.downloader)
        await asyncio.wait([crawl])


class EngineThread:
    """A crawler on a thread of its own, since the caller's may be running a loop already."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self._loop = new_loop()
        self._started: Future[Engine] = Future()
        self._thread = threading.Thread(
            target=self._run, args=(policy, settings), name="ladon-engine", daemon=True
        )
        self._thread.start()
        self.engine = self._started.result()

    @property
    def is_alive(self) -> bool:
        """False in a child that was forked after it began."""
        return self._thread.is_alive()

    def submit(self, call: Call) -> Future[Result[Any]]:
        return asyncio.run_coroutine_threadsafe(self.engine.fetch(call), self._loop)

    def close(self) -> None:
        if not self.is_alive:
            return
        self._loop.call_soon_threadsafe(self.engine.ask_to_close)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self, policy: Policy, settings: Settings) -> None:
        async def serve() -> None:
            try:
                engine = Engine(policy, settings)
            except Exception as error:
                self._started.set_exception(error)
            else:
                self._started.set_result(engine)
                await engine.wait_until_ended()
                await engine.closing.wait()  # if it could not start, calls must still hear why

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.SelectorEventLoop()
    return uvloop.new_event_loop()
