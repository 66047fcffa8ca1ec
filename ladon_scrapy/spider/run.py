"""One run of the spider: the lifecycle, tied to Scrapy's engine and to the feeds."""

import asyncio
import logging
from collections.abc import Container, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import cast

from scrapy import signals
from scrapy.core.engine import EngineState
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available
from twisted.python.failure import Failure as TwistedFailure

from ladon.base.errors import UsageError
from ladon.engine.calls import CallResult, Ending
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import StageExecutor
from ladon.engine.lifecycle import Outcome, RunLifecycle, Work
from ladon.engine.listener import error_type, is_expected
from ladon.engine.loading import construct
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.record_keys import RecordKeys
from ladon.engine.stages import Caller, Stages
from ladon.engine.traversal import Traversal
from ladon.engine.watchdog import watch_for_blocking
from ladon.jobs.database import JobError
from ladon_scrapy.compat.spider_middlewares import kept_open
from ladon_scrapy.downloader.bridge import Bridge, BridgeSpider
from ladon_scrapy.downloader.pauses import paused_hosts
from ladon_scrapy.downloader.stage_client import StageClient
from ladon_scrapy.feeds.extension import DurableFeedExporter, feeds_of
from ladon_scrapy.spider import setup
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.delivery import ItemPath
from ladon_scrapy.spider.interrupts import interrupting_blocked_stages
from ladon_scrapy.spider.outputs import Outputs
from ladon_scrapy.spider.pipelines import CallbackPipeline, Processor
from ladon_scrapy.spider.process import (
    stop_listing_async_generators,
    treat_hangup_as_terminate,
    tune_collector,
)
from ladon_scrapy.spider.progress import Progress
from ladon_scrapy.spider.records import RecordRouter
from ladon_scrapy.spider.remote import WorkerSetup, start_workers
from ladon_scrapy.spider.reporting import Reporter
from ladon_scrapy.spider.summary import Summary, logger
from ladon_scrapy.spider.writer import FeedWriter, ItemWriter, JobWriter
lazy from ladon.jobs.activity import showing_activity
lazy from ladon.jobs.job import Job
lazy from ladon.jobs.reader import JobReader

_TICK_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # for the calls under way, once the crawl has been told to stop
_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"


class SpiderRun(RunLifecycle):
    bug_level, expects_records = logging.ERROR, True
    how_to_overlap = RunLifecycle.how_to_overlap + ", or add -a concurrent=1 (--concurrent),"
    job: Job | None
    feeds: DurableFeedExporter | None = None
    _task: asyncio.Task[None] | None = None
    _progress: Progress | None = None
    _records: RecordRouter
    """Built with the traversal, once the job and the feeds are open."""

    def __init__(self, crawler: Crawler, spider: BridgeSpider, scrapyd_job: str | None) -> None:
        super().__init__(logger)
        self.arguments, self.summary = Arguments(), Summary()
        self.job_folder = crawler.settings["JOBDIR"]
        self._crawler, self._spider = crawler, spider
        self._reporter = Reporter(crawler, self.summary, scrapyd_job)
        self.is_open = asyncio.Event()
        """Set once the job and the feeds are open, or never will be."""
        self._by_depth: dict[int, Response] = {}

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def prepare(self) -> None:
        """The spider is open. The run starts with the engine, whatever becomes of ``start()``."""
        crawler = self._crawler
        if not is_asyncio_available():
            self.stop(UsageError(f"Ladon needs asyncio: set TWISTED_REACTOR to {_REACTOR}"))
        if self.errors:
            return
        self._processor = cast(Processor, crawler.engine.scraper.itemproc)
        self._outputs = self._spider.router = Outputs(crawler)
        crawler.signals.connect(self._start, signals.engine_started)

    def _start(self) -> None:
        self._task = asyncio.get_event_loop().create_task(self._live())
        self._task.add_done_callback(lambda _: self.is_open.set())

    def abort(self, fatal: BaseException) -> None:
        """Stop without waiting for the calls under way, which will never end."""
        self.stop(fatal)
        self._close_spider()

    async def _live(self) -> None:
        while self._crawler.engine.state is EngineState.STARTING:
            await asyncio.sleep(0.001)
        if not self._crawler.engine.running:
            return
        bridge = Bridge(self._crawler, self._spider)
        watch = asyncio.create_task(self._watch(bridge))
        treat_hangup_as_terminate()
        with kept_open(self._crawler):
            try:
                async with AsyncExitStack() as cleanups:
                    await self._crawl(bridge, cleanups)
            except (Exception, SystemExit) as error:
                self.stop(error)
            finally:
                watch.cancel()
                bridge.close()
                self._outputs.close()
                self._close_spider()

    async def _crawl(self, bridge: Bridge, cleanups: AsyncExitStack) -> None:
        arguments, crawler, caller = self.arguments, self._crawler, Caller(driver := LoopDriver())
        client = StageClient(self._spider.policy, bridge.fetch)
        plugin = await construct(arguments.plugin, arguments.plugin_args, client, caller)
        self.summary.plugin = str(plugin.name)
        work = setup.work_of(plugin, arguments, self.job_folder)
        stages, limits = work.stages(client, caller), setup.limits(crawler.settings)
        if arguments.shard and not work.plan:
            stages = setup.sharded(stages, arguments.shard)
        for text in work.plan.errors if work.plan else ():
            logger.warning("the plan is incomplete: %s", text)
        work = setup.with_surroundings(work, crawler, arguments, client)
        self.open(work, stages, self._open_job)
        if self.job is not None:
            self.summary.job = str(self.job.folder)
        if feeds := None if work.dry else feeds_of(crawler):
            await feeds.prepare(self.job)
        executor = StageExecutor(stages, driver, self._outputs.supervise)
        if arguments.workers or arguments.cluster:
            needs = WorkerSetup(
                crawler, arguments, plugin, client, stages, driver, self._outputs, self
            )
            workers = await cleanups.enter_async_context(start_workers(needs))
            executor = workers
            stages, limits = workers.widen(limits)
        self.feeds = feeds
        if feeds is not None and self.job is not None:
            await cleanups.enter_async_context(feeds.following(self.stop))
        traversal = self.begin(stages, limits, executor, driver)
        self._records = self._record_router(traversal)
        self._progress = Progress(crawler, traversal)
        cleanups.callback(self._progress.close)
        if self.job is not None:
            pauses = partial(paused_hosts, crawler)
            cleanups.enter_context(showing_activity(self.job, traversal, pauses))
        self._reporter.write_files()  # they say "running", as a killed run's will go on doing
        if crawler.settings.getbool("LADON_TUNE_PROCESS"):
            tune_collector()
            if crawler.settings.getbool("TWISTED_REACTOR_ENABLED"):
                stop_listing_async_generators()
        self.is_open.set()
        with (
            self.first_contact.in_force(),  # for a client that the adapter builds
            watch_for_blocking(lambda: traversal.frontier.running, logger.warning),
            interrupting_blocked_stages(_GRACE_SECONDS, traversal.abandon),
        ):
            await driver.run(traversal)

    def _open_job(self, work: Work, stages: Stages, keys: RecordKeys | None) -> Job:
        return Job(work, stages, keys, keeps_text=self._processor.has_project_pipelines)

    def _record_router(self, traversal: Traversal) -> RecordRouter:
        crawler, processor = self._crawler, self._processor
        writer = ItemWriter()
        if self.job is not None:
            has_feeds = self.feeds is not None
            writer = JobWriter(self.job.journal, has_feeds, processor.has_project_pipelines)
        elif self.feeds is not None:
            writer = FeedWriter(self.feeds, self.stop)
        if self.record_keys is not None:
            processor.add_step(self._unless_repeated)
        pipelines = processor.run_pipelines if processor.has_steps else None
        path = ItemPath(crawler, pipelines, writer, self.stop)
        callback = crawler.get_item_pipeline(CallbackPipeline)
        return RecordRouter(path, self._outputs.held, callback, traversal.settle, self.stop)

    def _unless_repeated(self, item: object) -> object:
        assert self.record_keys is not None
        if not self.record_keys.claim(item):
            raise DropItem("an earlier record has its key", log_level="DEBUG")
        return item

    def followed_keys(self, level: int) -> Container[object]:
        assert self.traversal is not None
        return self.traversal.frontier.following.seen[level]

    async def _watch(self, bridge: Bridge) -> None:
        """Scrapy sends no signal when it begins to close, so this polls."""
        while self._crawler.engine.running:
            await asyncio.sleep(_TICK_SECONDS)
            if self._progress is not None:
                with suppress(OSError):  # the terminal has gone
                    self._progress.update()
                self._reporter.publish(self.counts())
        if (traversal := self.traversal) is not None:
            traversal.stop()
            await asyncio.sleep(_GRACE_SECONDS)
            traversal.abandon()
            bridge.close()
            while self._records.is_busy:  # a record that exists is seen through to the feeds
                await asyncio.sleep(_TICK_SECONDS)
        assert self._task is not None
        self._task.cancel()

    def _close_spider(self) -> None:
        """If the traversal was cut short, so is what the downloader still holds."""
        outcome, engine = self.outcome(), self._crawler.engine
        if outcome not in (Outcome.FINISHED, Outcome.PARTIAL) or not engine.running:
            close = engine.close_spider_async(reason=outcome.value, mode="fast", error=True)
            self._closing = asyncio.create_task(close)

    async def finish(self) -> None:
        """Store the feeds, close the job, and fill in the summary."""
        summary = self.summary
        if self.traversal is not None:
            try:
                is_complete = self.traversal.is_complete and not self.errors
                await self._records.close(is_complete, has_job=self.job is not None)
            except JobError as error:
                self.stop(error)
        self.check()
        try:
            outcome = self.outcome(self.totals.counts)
            if self.arguments.plan_out and outcome in (Outcome.FINISHED, Outcome.PARTIAL):
                self.plan().save(self.arguments.plan_out)
                summary.plan_out = str(self.arguments.plan_out)
            if self.feeds is not None:
                await self.feeds.finish(outcome)
                summary.refused_files = self.feeds.kept
        except Exception as error:
            self.stop(error)
        self.close_job()
        counts = self.totals.counts
        if self.job is None and self.feeds is not None:  # a job's next run would export them
            lost = min(self.feeds.unwritten, counts.saved)
            counts.saved, counts.failed = counts.saved - lost, counts.failed + lost
        elif self.job is not None and self.errors:  # what was not committed is pending again
            with suppress(JobError), JobReader(self.job.folder) as reader:
                self.totals.counts = self.counts(reader.counts())
        summary.fill_in(self)
        self._reporter.publish(self.totals.counts)

    def deliver(self, leaf: Leaf, result: CallResult) -> Coroutine[None, None, list[object] | None]:
        return self._records.deliver(leaf, result)

    def kept(self, response: object) -> object:
        return self._outputs.kept(cast("Response | None", response))

    def smaller(self, response: object) -> object:
        """With no spider middleware, only its depth is needed, so one response serves for many."""
        if not isinstance(response, Response) or self._outputs.has_middlewares:
            return response
        return self._by_depth.setdefault(response.meta.get("depth", 0), response)

    async def deliver_extras(self, result: CallResult) -> Sequence[object]:
        return await self._records.deliver_extras(result)

    async def receive(self, item: object) -> object:
        """Scrapy itself brings an item to the pipelines. It waits until the feeds are open."""
        if not self.errors:
            await self.is_open.wait()
        if self.traversal is None:
            raise DropItem("the run did not start")
        return await self._records.receive(item)

    def raised(self, result: CallResult) -> CallResult:
        """Report a bug as Scrapy reports one in a callback."""
        crawler, error = self._crawler, result.exception()
        if isinstance(error, CloseSpider):
            close = crawler.engine.close_spider_async(reason=error.reason, error=error.error)
            self._closing = asyncio.create_task(close)
            assert self.traversal is not None
            self.traversal.stop()
            return result._replace(ending=Ending.POSTPONED)
        if not is_expected(error):
            crawler.stats.inc_value("spider_exceptions/count")
            crawler.stats.inc_value(f"spider_exceptions/{error_type(error)}")
            facts = {"failure": TwistedFailure(error), "response": result.response}  # type: ignore[no-untyped-call]
            crawler.signals.send_catch_log(signals.spider_error, spider=self._spider, **facts)
        return result

    def failed(self, root: Root | None, failure: Failure) -> None:
        super().failed(root, failure)
        kind = error_type(failure.exception)
        self.summary.add_failure(failure)
        self._crawler.stats.inc_value(f"ladon/failures/{failure.stage}/{kind}")
