"""One run of the spider: the lifecycle, tied to Scrapy's engine and to the feeds."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

from scrapy import signals
from scrapy.core.engine import EngineState
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.misc import load_object
from twisted.python.failure import Failure as TwistedFailure

from ladon import codec
from ladon.base.errors import FeedError, UsageError
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import Ending, StageCall, StageExecutor
from ladon.engine.lifecycle import Outcome, RunLifecycle
from ladon.engine.listener import Undelivered, error_type, is_expected
from ladon.engine.loading import construct, load
from ladon.engine.nodes import Failure, Leaf, Root
from ladon.engine.stages import Caller
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon.jobs.reader import JobReader
from ladon_scrapy.compat.spider_middlewares import kept_open
from ladon_scrapy.downloader.bridge import Bridge, BridgeSpider
from ladon_scrapy.downloader.stage_client import StageClient
from ladon_scrapy.feeds.extension import DurableFeedExporter, feeds_of
from ladon_scrapy.feeds.plain import UnexportableError, check_exportable
from ladon_scrapy.spider import setup
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.delivery import Delivery, Processor
from ladon_scrapy.spider.held import OpenLeaf
from ladon_scrapy.spider.outputs import Outputs
from ladon_scrapy.spider.process import (
    stop_listing_async_generators,
    treat_hangup_as_terminate,
    tune_collector,
)
from ladon_scrapy.spider.progress import Progress
from ladon_scrapy.spider.records import RecordRouter
from ladon_scrapy.spider.reporting import Reporter
from ladon_scrapy.spider.summary import Summary, logger

_TICK_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # for the calls under way, once the crawl has been told to stop
_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_WORKERS = "ladon_scrapy.workers.driver.Workers"  # a layer above, loaded as a component is


class SpiderRun(RunLifecycle):
    bug_level, expects_records = logging.ERROR, True
    how_to_overlap = RunLifecycle.how_to_overlap + ", or add -a concurrent=1 (--concurrent),"
    job: Job | None
    feeds: DurableFeedExporter | None = None
    _task: "asyncio.Task[None] | None" = None
    _progress: Progress | None = None

    def __init__(self, crawler: Crawler, spider: BridgeSpider, scrapyd_job: str | None) -> None:
        super().__init__(logger)
        self.arguments, self.summary = Arguments(), Summary()
        self.job_folder = crawler.settings["JOBDIR"]
        self._crawler, self._spider = crawler, spider
        self._reporter = Reporter(crawler, self.summary, scrapyd_job)
        self._delivering = 0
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
        self._records = RecordRouter(self._processor)
        self._outputs = self._spider.router = Outputs(crawler, self._records)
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
        for name in ("on_leaf", "on_planned_leaf"):
            if spec := getattr(arguments, name):
                self._records.call_back(caller.callback(load(spec, name), name), name != "on_leaf")
        plugin = await construct(arguments.plugin, arguments.plugin_args, client, caller)
        self.summary.plugin = str(plugin.name)
        work = setup.work_of(plugin, arguments, self.job_folder)
        stages, limits = work.stages(client, caller), setup.limits(crawler.settings)
        if arguments.shard and not work.plan:
            stages = setup.sharded(stages, arguments.shard)
        for text in work.plan.errors if work.plan else ():
            logger.warning("the plan is incomplete: %s", text)
        self.open(work, stages, Job)
        if self.job is not None:
            self.summary.job = str(self.job.folder)
            self.job.journal.keeps_text = bool(self._processor.middlewares)
        if feeds := None if work.dry else feeds_of(crawler):
            await feeds.prepare(self.job)
        executor = StageExecutor(stages, driver)
        workers = None
        if arguments.workers or arguments.cluster:
            parts = stages, driver, crawler, arguments, plugin, client, self.abort
            executor = workers = await cleanups.enter_async_context(load_object(_WORKERS)(*parts))
            stages, limits = workers.widen(limits)
        executor.review = self._outputs.conclude if self._outputs.has_middlewares else None
        self.feeds = feeds
        if feeds is not None and self.job is not None:
            await cleanups.enter_async_context(feeds.following(self.stop))
        traversal = self.begin(stages, limits, executor, driver)
        if workers is not None:
            workers.following = traversal.frontier.following
        self._records.settle = traversal.settle
        self._progress = Progress(crawler, traversal)
        cleanups.callback(self._progress.close)
        self._reporter.write_files()  # they say "running", as a killed run's will go on doing
        if crawler.settings.getbool("LADON_TUNE_PROCESS"):
            tune_collector()
            if crawler.settings.getbool("TWISTED_REACTOR_ENABLED"):
                stop_listing_async_generators()
        self.is_open.set()
        await driver.run(traversal)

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
            while self._delivering:  # a record that exists is seen through to the feeds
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
                self._records.close(is_complete, has_job=self.job is not None)
            except JobError as error:
                self.stop(error)
        self.check()
        try:
            outcome = self.outcome(self.totals.counts)
            if self.arguments.plan_out and outcome in (Outcome.FINISHED, Outcome.PARTIAL):
                self.plan().save(self.arguments.plan_out)
                summary.plan_out = str(self.arguments.plan_out)
            if self.feeds is not None:
                spare, discard = outcome is not Outcome.FINISHED, outcome is Outcome.CHECK_FAILED
                await self.feeds.finish(spare_old_data=spare, discard=discard)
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

    async def deliver(
        self, leaf: Leaf, records: Sequence[object], call: StageCall
    ) -> Sequence[object] | None:
        self._delivering += 1
        try:
            return await self._records.deliver(leaf, records, call)
        finally:
            self._delivering -= 1

    def kept(self, response: Any) -> object:
        return self._outputs.kept(response)

    def smaller(self, response: Any) -> object:
        """With no spider middleware, only its depth is needed, so one response serves for many."""
        if response is None or self._outputs.has_middlewares:
            return response
        return self._by_depth.setdefault(response.meta.get("depth", 0), response)

    async def deliver_extras(self, call: StageCall) -> Sequence[object]:
        batch = list(map(Delivery, call.items))
        try:
            return await self._processor.deliver(batch, call.response)
        except Undelivered as undelivered:
            raise undelivered.error from None

    async def claim(self, item: object) -> tuple[Delivery, OpenLeaf | None]:
        """Scrapy itself brings an item to the pipelines. It waits until the feeds are open."""
        if self.errors and self.traversal is None:
            raise DropItem("the run did not start")
        await self.is_open.wait()
        return self._records.claim(item)

    def credit(
        self, owner: OpenLeaf | None, exported: list[object], failed: Delivery | None
    ) -> None:
        """What became of a claimed item."""
        error = Undelivered(failed.stage, failed.error) if failed and failed.error else None
        if owner is not None:
            self._records.account(owner, exported, error=error)
            return
        try:
            if error is not None:
                raise error.error
            if self.job is not None:
                self.job.journal.attach(None, exported)
        except Exception as fatal:  # there is no leaf to fail
            self.stop(fatal)

    async def export(self, item: Any) -> None:
        """Write an item to the feeds. A job's feeds follow its journal instead."""
        if self.job is None and self.feeds is not None:
            try:
                await self.feeds.write(item)
            except OSError as error:  # no later record would fare better
                self.stop(FeedError(f"a feed cannot be written: {error}"))
                raise
        elif self.feeds is not None:
            try:
                check_exportable(item)
            except UnexportableError:
                if self.job is None or not self.job.journal.keeps_text:
                    raise
                check_exportable(codec.loads(codec.dumps(item, lenient=True)))  # as it is stored

    def raised(self, call: StageCall) -> None:
        """Report a bug as Scrapy reports one in a callback."""
        crawler, error = self._crawler, call.error
        if isinstance(error, CloseSpider):
            close = crawler.engine.close_spider_async(reason=error.reason, error=error.error)
            self._closing, call.ending = asyncio.create_task(close), Ending.POSTPONED
            assert self.traversal is not None
            self.traversal.stop()
        elif not is_expected(error):
            crawler.stats.inc_value("spider_exceptions/count")
            crawler.stats.inc_value(f"spider_exceptions/{error_type(error)}")
            facts = {"failure": TwistedFailure(error), "response": call.response}  # type: ignore[no-untyped-call]
            crawler.signals.send_catch_log(signals.spider_error, spider=self._spider, **facts)

    def failed(self, root: Root | None, failure: Failure) -> None:
        super().failed(root, failure)
        kind = error_type(failure.exception)
        self.summary.causes[f"{kind} in {failure.stage}"] += 1
        self._crawler.stats.inc_value(f"ladon/failures/{failure.stage}/{kind}")
