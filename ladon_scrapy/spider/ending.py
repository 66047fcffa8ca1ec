"""An honest end to a run: feeds stored, job closed, outcome said, exit code set."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler

from ladon.base.errors import ExplainedError, FeedError
from ladon.engine.frontier import Traversal
from ladon.engine.listener import describe
from ladon.engine.nodes import Counts
from ladon.engine.outcome import ERRORS, Outcome
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon.jobs.reader import JobReader
from ladon_scrapy.feeds.extension import DurableFeedExporter
from ladon_scrapy.spider.summary import Summary, logger


class Ending:
    def __init__(self, crawler: Crawler, job_folder: str | None, scrapyd_job: str | None) -> None:
        self.summary = Summary()
        self.job_folder = job_folder
        self.job: Job | None = None
        self.feeds: DurableFeedExporter | None = None
        self.traversal: Traversal | None = None
        self.inherited_branch_errors = 0
        self._crawler, self._scrapyd_job = crawler, scrapyd_job
        self._errors: list[BaseException] = []
        self._closing: asyncio.Task[None] | None = None
        crawler.signals.connect(self._opened, signals.spider_opened)

    def _opened(self) -> None:
        # `scrapy crawl` takes its exit code from this. A run that never concludes has failed.
        self._crawler.stats.set_value("finish_reason_error", True)
        # Connected this late so that it runs after CoreStats, which it corrects.
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def fail(self, error: BaseException) -> None:
        self._errors.append(error)
        if self.traversal is not None:
            self.traversal.stop()

    @property
    def fatal(self) -> BaseException | None:
        return next(iter(self._all_errors()), None)

    def _all_errors(self) -> list[BaseException]:
        first = self.traversal and self.traversal.fatal
        return [first, *self._errors] if isinstance(first, ERRORS) else self._errors

    def tally(self) -> Counts:
        tally = replace(self.traversal.tally) if self.traversal else Counts()
        tally.failed_branches += self.inherited_branch_errors
        return tally

    def outcome(self, tally: Counts) -> Outcome:
        if self.traversal is None and isinstance(self.fatal, ExplainedError):
            return Outcome.BAD_USAGE
        return Outcome.of(tally, self.fatal, bool(self.traversal and self.traversal.is_complete))

    def announce(self) -> None:
        """Leave a summary that says "running", which is what a killed run's will go on saying."""
        self.summary.job = str(self.job.folder) if self.job else None
        self._write_summary()

    def publish_counts(self, tally: Counts | None = None) -> None:
        for name, count in (tally or self.tally()).counts().items():
            self._crawler.stats.set_value(f"ladon/{name}", count)

    def close_spider(self) -> None:
        """The traversal has ended. If it was cut short, so is what the downloader still holds."""
        outcome = self.outcome(self.tally())
        if outcome not in (Outcome.FINISHED, Outcome.PARTIAL) or not self._crawler.engine.running:
            close = self._crawler.engine.close_spider_async(
                reason=outcome.value, mode="fast", error=True
            )
            self._closing = asyncio.create_task(close)

    async def conclude(self) -> None:
        summary, tally = self.summary, self.tally()
        if self.feeds is not None:
            try:
                await self.feeds.finish(spare_old_data=self.outcome(tally) is not Outcome.FINISHED)
            except (FeedError, JobError) as error:
                self.fail(error)
            if self.job is None:  # a job still has them, and the next run exports them
                lost = min(self.feeds.unwritten, tally.saved)
                tally.saved, tally.failed = tally.saved - lost, tally.failed + lost
        if self.job is not None:
            tally = self._close_job(self.job, tally)
        summary.tally, summary.outcome = tally, self.outcome(tally)
        summary.message = self._message()
        if self.traversal is not None:
            summary.roots_left, summary.levels = self.traversal.roots_left, self.traversal.levels
        self.publish_counts(tally)

    def _message(self) -> str | None:
        return "\n".join(dict.fromkeys(map(describe, self._all_errors()))) or None

    def _close_job(self, job: Job, tally: Counts) -> Counts:
        try:
            try:
                job.commit()
                tally = job.tally()
                tally.failed_branches += self.inherited_branch_errors
                self.summary.changes = job.changes() if job.is_refreshing else None
            finally:
                outcome = self.outcome(tally)
                complete = outcome in (Outcome.FINISHED, Outcome.PARTIAL)
                job.close(outcome, self._message(), complete=complete)
        except JobError as error:
            self.fail(error)
            with suppress(JobError), JobReader(job.folder) as reader:
                tally = reader.tally()  # what was not committed is pending again
        return tally

    def _closed(self, reason: str) -> None:
        summary, stats = self.summary, self._crawler.stats
        stopped = summary.outcome in (Outcome.INTERRUPTED, None)
        summary.finish_reason = reason if stopped else str(summary.outcome)
        stats.set_value("finish_reason", summary.finish_reason)
        stats.set_value("finish_reason_error", summary.outcome is not Outcome.FINISHED)
        if summary.changes:
            stats.set_value("ladon/new", summary.changes[0])
            stats.set_value("ladon/gone", summary.changes[1])
        self._write_summary()
        self._crawler.signals.connect(summary.log, signals.engine_stopped)  # last, after the stats

    def _write_summary(self) -> None:
        settings = self._crawler.settings
        paths = [Path(name) for name in [settings["LADON_SUMMARY_FILE"]] if name]
        if self._scrapyd_job and settings["LOG_FILE"]:
            # Not among the logs, of which Scrapyd keeps only so many files.
            log = Path(settings["LOG_FILE"])
            paths.append(log.parent.with_name(f"{log.parent.name}.summaries") / f"{log.stem}.json")
        if self.job is not None:
            paths.append(self.job.folder / "summary.json")
        for path in paths:
            try:
                self.summary.write(path)
            except OSError as error:
                logger.error("cannot write the summary %s: %s", path, error)
