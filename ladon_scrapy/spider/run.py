"""One run of the spider: the traversal, between its arguments and Scrapy's item processing."""

import asyncio
import gc
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from scrapy.crawler import Crawler

from ladon.base.errors import FeedError, UsageError
from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.drivers import LoopDriver
from ladon.engine.frontier import Traversal
from ladon.engine.listener import CrawlListener, error_type
from ladon.engine.loading import load
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.outcome import ERRORS
from ladon.engine.stages import AsyncCall, Caller, declared_concurrent
from ladon.networking.tracker import ResponseTracker
from ladon.plan import CrawlPlan
from ladon_scrapy.downloader.bridge import Bridge, BridgeSpider
from ladon_scrapy.downloader.stage_client import StageClient
from ladon_scrapy.feeds.extension import DurableFeedExporter, feeds_of
from ladon_scrapy.spider import setup
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.delivery import RecordStream
from ladon_scrapy.spider.ending import Ending
from ladon_scrapy.spider.progress import Progress

logger = logging.getLogger("ladon.spider")
_TICK_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # for the calls under way, once the crawl has been told to stop


class SpiderRun(CrawlListener):
    def __init__(self, crawler: Crawler, arguments: Arguments, ending: Ending) -> None:
        super().__init__("", logger)
        self.arguments, self.ending = arguments, ending
        self.stream = RecordStream()
        self.callback: AsyncCall | None = None
        self.task: asyncio.Task[None] | None = None
        self._crawler = crawler
        self._cleanups = AsyncExitStack()
        self._progress: Progress | None = None
        self._delivering = 0
        self._plan_records: list[object] = []
        self._plan_leaves: list[object] = []
        self._plan_errors: list[str] = []

    def begin(self, spider: BridgeSpider) -> None:
        if self.task is None:
            spider.bridge = Bridge(self._crawler, spider)
            self.task = asyncio.create_task(self._live(spider))

    def stop(self, fatal: BaseException) -> None:
        self.ending.fail(fatal)

    def _give_up(self, fatal: Exception) -> None:
        """Stop without waiting for the calls under way, which will never end."""
        self.stop(fatal)
        self.ending.close_spider()

    async def halt(self) -> None:
        """End the run now, if it has not ended."""
        if self.task is not None:
            self.task.cancel()
            await asyncio.wait([self.task])

    async def _live(self, spider: BridgeSpider) -> None:
        watch = asyncio.create_task(self._watch(spider.bridge))
        try:
            async with self._cleanups:
                if self.ending.fatal is None:
                    await self._crawl(spider)
        except ERRORS as error:
            self.stop(error)
        finally:
            watch.cancel()
            spider.bridge.close()
            self.stream.end()
            self.ending.close_spider()

    async def _crawl(self, spider: BridgeSpider) -> None:
        arguments, ending, driver = self.arguments, self.ending, LoopDriver()
        caller = Caller(driver, overlap=True, allow_async=True)
        client = StageClient(spider.policy, spider.bridge.fetch)
        for name in ("on_leaf", "on_planned_leaf"):
            if spec := getattr(arguments, name):
                self.callback = caller.callback(load(spec, name), name)
        plugin = await setup.construct(arguments.plugin, arguments.plugin_args, client, caller)
        self._plugin_name = ending.summary.plugin = str(plugin.name)
        ready = setup.set_up(plugin, arguments, client, caller)
        for text in ready.plan.errors if ready.plan else ():
            ending.inherited_branch_errors += 1
            logger.warning("the plan is incomplete: %s", text)
        ending.job = setup.open_job(ending.job_folder, ready, arguments)
        stages, limits = ready.stages, setup.limits(self._crawler.settings, arguments.leaf_limit)
        feeds = await self._prepare_feeds()
        if (arguments.workers or arguments.cluster) and stages.consume is not None:
            from ladon_scrapy.workers.driver import Workers

            if stages.hands_over or declared_concurrent(plugin, plugin.sink) is False:
                raise UsageError(
                    "this sink keeps state or must run alone, so it cannot run on workers"
                )
            fleet = await self._cleanups.enter_async_context(
                Workers(self._crawler, arguments, self._give_up)
            )
            stages, limits = replace(stages, consume=fleet.consume), fleet.limits(limits)
        ending.feeds = feeds
        if feeds is not None and ending.job is not None:
            await self._cleanups.enter_async_context(feeds.following(self.stop))
        memory = ending.job.journal if ending.job else CheckpointStore()
        traversal = ending.traversal = Traversal(stages, limits, self, memory, driver)
        self._progress = Progress(self._crawler, traversal)
        self._cleanups.callback(self._progress.close)
        ending.announce()
        if self._crawler.settings.getbool("LADON_TUNE_PROCESS"):
            tune_collector()
        await driver.run(traversal)
        if arguments.plan_out is not None and traversal.is_complete:
            record = self._plan_records[0] if len(self._plan_records) == 1 else None
            plan = CrawlPlan(record, tuple(self._plan_leaves), tuple(self._plan_errors))
            plan.save(arguments.plan_out)
            ending.summary.plan_out = str(arguments.plan_out)

    async def _prepare_feeds(self) -> DurableFeedExporter | None:
        feeds = None if self.arguments.plan_out else feeds_of(self._crawler)
        if feeds is not None:
            await feeds.prepare(self.ending.job)
        return feeds

    async def _watch(self, bridge: Bridge) -> None:
        """Scrapy sends no signal when it begins to close, so this looks."""
        while self._crawler.engine.running:
            await asyncio.sleep(_TICK_SECONDS)
            if self._progress is not None:
                self._progress.update()
                self.ending.publish_counts()
        if (traversal := self.ending.traversal) is not None:
            traversal.stop()
            await asyncio.sleep(_GRACE_SECONDS)
            traversal.abandon()
            bridge.close()
            while self._delivering:  # a record that exists is seen through to the feeds
                await asyncio.sleep(_TICK_SECONDS)
        assert self.task is not None
        self.task.cancel()

    async def deliver(self, leaf: Leaf, record: object) -> Sequence[object]:
        self._delivering += 1
        try:
            return await self.stream.send(leaf, record)
        finally:
            self._delivering -= 1

    async def export(self, item: Any, *, has_leaf: bool) -> None:
        """Write an item to the feeds. A job's feeds follow its journal instead."""
        job, feeds = self.ending.job, self.ending.feeds
        if job is not None:
            if not has_leaf:
                job.journal.saved(None, [item], ResponseTracker())
        elif feeds is not None:
            try:
                await feeds.write(item)
            except OSError as error:  # no later record would fare better
                self.stop(FeedError(f"a feed cannot be written: {error}"))
                raise

    def planned(self, root: Root) -> None:
        if self.arguments.plan_out is not None:
            self._plan_records.append(root.record)

    def listed(self, leaves: Sequence[object]) -> None:
        self._plan_leaves += leaves

    def failed(self, root: Root, failure: Failure) -> None:
        super().failed(root, failure)
        kind = error_type(failure.exception)
        self.ending.summary.causes[f"{kind} in {failure.stage}"] += 1
        self._crawler.stats.inc_value(f"ladon/failures/{failure.stage}/{kind}")
        if self.arguments.plan_out is not None:
            self._plan_errors.append(str(failure))


def tune_collector() -> None:
    """For a process that is ours: stop walking the imported modules again and again."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 20)
