"""One run of the spider: the lifecycle, tied to Scrapy's engine and to the feeds."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from scrapy.crawler import Crawler
from scrapy.utils.misc import load_object

from ladon.base.errors import FeedError
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import StageExecutor
from ladon.engine.lifecycle import Outcome, RunLifecycle
from ladon.engine.listener import error_type
from ladon.engine.loading import construct, load
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.stages import AsyncCall, Caller
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon.jobs.reader import JobReader
from ladon.networking.tracker import ResponseTracker
from ladon_scrapy.downloader.bridge import Bridge, BridgeSpider
from ladon_scrapy.downloader.stage_client import StageClient
from ladon_scrapy.feeds.extension import DurableFeedExporter, feeds_of
from ladon_scrapy.spider import setup
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.delivery import RecordStream
from ladon_scrapy.spider.progress import Progress
from ladon_scrapy.spider.reporting import Reporter
from ladon_scrapy.spider.summary import Summary, logger

_TICK_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # for the calls under way, once the crawl has been told to stop
_WORKERS = "ladon_scrapy.workers.driver.Workers"  # a layer above, loaded as a component is


class SpiderRun(RunLifecycle):
    how_to_overlap = RunLifecycle.how_to_overlap + ", or add -a concurrent=1 (--concurrent),"
    job: Job | None
    feeds: DurableFeedExporter | None = None
    callback: AsyncCall | None = None
    task: "asyncio.Task[None] | None" = None

    def __init__(self, crawler: Crawler, scrapyd_job: str | None) -> None:
        super().__init__(logger)
        self.arguments, self.summary, self.stream = Arguments(), Summary(), RecordStream()
        self._crawler, self._job_folder = crawler, crawler.settings["JOBDIR"]
        self._reporter = Reporter(crawler, self.summary, scrapyd_job)
        self._progress: Progress | None = None
        self._delivering = 0

    def start(self, spider: BridgeSpider) -> None:
        if self.task is None:
            spider.bridge = Bridge(self._crawler, spider)
            self.task = asyncio.create_task(self._live(spider))

    def abort(self, fatal: BaseException) -> None:
        """Stop without waiting for the calls under way, which will never end."""
        self.stop(fatal)
        self._close_spider()

    async def _live(self, spider: BridgeSpider) -> None:
        watch = asyncio.create_task(self._watch(spider.bridge))
        try:
            async with AsyncExitStack() as cleanups:
                if not self.errors:
                    await self._crawl(spider, cleanups)
        except (Exception, SystemExit) as error:
            self.stop(error)
        finally:
            watch.cancel()
            spider.bridge.close()
            self.stream.end()
            self._close_spider()

    async def _crawl(self, spider: BridgeSpider, cleanups: AsyncExitStack) -> None:
        arguments, crawler, caller = self.arguments, self._crawler, Caller(driver := LoopDriver())
        client = StageClient(spider.policy, spider.bridge.fetch)
        for name in ("on_leaf", "on_planned_leaf"):
            if spec := getattr(arguments, name):
                self.callback = caller.callback(load(spec, name), name)
        plugin = await construct(arguments.plugin, arguments.plugin_args, client, caller)
        self.summary.plugin = str(plugin.name)
        work = setup.work_of(plugin, arguments, self._job_folder)
        stages, limits = work.stages(client, caller), setup.limits(crawler.settings)
        if arguments.shard and not work.plan:
            stages = setup.sharded(stages, arguments.shard)
        for text in work.plan.errors if work.plan else ():
            logger.warning("the plan is incomplete: %s", text)
        self.open(work, stages, Job)
        self.summary.job = str(self.job.folder) if self.job else None
        if feeds := None if work.dry else feeds_of(crawler):
            await feeds.prepare(self.job)
        executor = StageExecutor()
        if (arguments.workers or arguments.cluster) and stages.sink is not None:
            workers = load_object(_WORKERS)(crawler, arguments, plugin, self.abort)
            executor = await cleanups.enter_async_context(workers)
            stages, limits = workers.widen(stages, limits)
        self.feeds = feeds
        if feeds is not None and self.job is not None:
            await cleanups.enter_async_context(feeds.following(self.stop))
        traversal = self.begin(stages, limits, executor, driver)
        self._progress = Progress(crawler, traversal)
        cleanups.callback(self._progress.close)
        self._reporter.write_files()  # they say "running", as a killed run's will go on doing
        if crawler.settings.getbool("LADON_TUNE_PROCESS"):
            setup.tune_collector()
        await driver.run(traversal)
        if arguments.plan_out is not None and traversal.is_complete:
            self.plan().save(arguments.plan_out)
            self.summary.plan_out = str(arguments.plan_out)

    async def _watch(self, bridge: Bridge) -> None:
        """Scrapy sends no signal when it begins to close, so this polls."""
        while self._crawler.engine.running:
            await asyncio.sleep(_TICK_SECONDS)
            if self._progress is not None:
                self._progress.update()
                self._reporter.publish(self.counts())
        if (traversal := self.traversal) is not None:
            traversal.stop()
            await asyncio.sleep(_GRACE_SECONDS)
            traversal.abandon()
            bridge.close()
            while self._delivering:  # a record that exists is seen through to the feeds
                await asyncio.sleep(_TICK_SECONDS)
        assert self.task is not None
        self.task.cancel()

    def _close_spider(self) -> None:
        """If the traversal was cut short, so is what the downloader still holds."""
        outcome, engine = self.outcome(), self._crawler.engine
        if outcome not in (Outcome.FINISHED, Outcome.PARTIAL) or not engine.running:
            close = engine.close_spider_async(reason=outcome.value, mode="fast", error=True)
            self._closing = asyncio.create_task(close)

    async def halt(self) -> None:
        """End the traversal now, if it has not ended."""
        if self.task is not None:
            self.task.cancel()
            await asyncio.wait([self.task])

    async def finish(self) -> None:
        """Store the feeds, close the job, and fill in the summary."""
        summary, lost = self.summary, 0
        if self.feeds is not None:
            try:
                await self.feeds.finish(spare_old_data=self.outcome() is not Outcome.FINISHED)
            except (FeedError, JobError) as error:
                self.stop(error)
            lost = 0 if self.job else self.feeds.unwritten  # a job's next run exports them
        counts = self.conclude()
        if self.job is not None and self.errors:  # what was not committed is pending again
            with suppress(JobError), JobReader(self.job.folder) as reader:
                counts = self.counts(reader.counts())
        lost = min(lost, counts.saved)
        counts.saved, counts.failed = counts.saved - lost, counts.failed + lost
        summary.counts, summary.outcome = counts, self.outcome(counts)
        summary.message, summary.changes = self.message, self.changes
        if self.traversal is not None:
            frontier, summary.postponed = self.traversal.frontier, self.traversal.postponed
            summary.roots_left, summary.levels = frontier.roots_left, frontier.levels
        self._reporter.publish(counts)

    async def deliver(self, leaf: Leaf, records: Sequence[object]) -> Sequence[object]:
        self._delivering += 1
        try:
            return [item for record in records for item in await self.stream.send(leaf, record)]
        finally:
            self._delivering -= 1

    async def export(self, item: Any, *, has_leaf: bool) -> None:
        """Write an item to the feeds. A job's feeds follow its journal instead."""
        if self.job is not None:
            if not has_leaf:
                self.job.journal.saved(None, [item], ResponseTracker())
        elif self.feeds is not None:
            try:
                await self.feeds.write(item)
            except OSError as error:  # no later record would fare better
                self.stop(FeedError(f"a feed cannot be written: {error}"))
                raise

    def failed(self, root: Root | None, failure: Failure) -> None:
        super().failed(root, failure)
        kind = error_type(failure.exception)
        self.summary.causes[f"{kind} in {failure.stage}"] += 1
        self._crawler.stats.inc_value(f"ladon/failures/{failure.stage}/{kind}")
