"""A run's summary, in the stats, the log and the summary files."""

from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler

from ladon.engine.lifecycle import Outcome
from ladon.engine.nodes import Counts
from ladon_scrapy.spider.summary import Summary, logger


class Reporter:
    def __init__(self, crawler: Crawler, summary: Summary, scrapyd_job: str | None) -> None:
        self._crawler, self._summary, self._scrapyd_job = crawler, summary, scrapyd_job
        crawler.signals.connect(self._opened, signals.spider_opened)

    def _opened(self) -> None:
        # `scrapy crawl` takes its exit code from this. A run that never concludes has failed.
        self._crawler.stats.set_value("finish_reason_error", True)
        # Connected this late so that it runs after CoreStats, whose finish reason it refines.
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def publish(self, counts: Counts) -> None:
        for name, count in counts.by_name().items():
            self._crawler.stats.set_value(f"ladon/{name}", count)

    def _closed(self, reason: str) -> None:
        summary, stats = self._summary, self._crawler.stats
        stopped = summary.outcome in (Outcome.INTERRUPTED, None)
        summary.finish_reason = reason if stopped else str(summary.outcome)
        stats.set_value("finish_reason", summary.finish_reason)
        stats.set_value("finish_reason_error", summary.outcome is not Outcome.FINISHED)
        leaves = dict(zip(("new", "gone"), summary.totals.leaves or (), strict=False))
        for name, count in (leaves | (summary.totals.update or {})).items():
            stats.set_value(f"ladon/{name}", count)
        self.write_files()
        if self._crawler.engine.start_time is None:
            summary.log()
        else:
            self._crawler.signals.connect(summary.log, signals.engine_stopped)  # after the stats

    def write_files(self) -> None:
        settings = self._crawler.settings
        paths = [Path(name) for name in [settings["LADON_SUMMARY_FILE"]] if name]
        if self._scrapyd_job and settings["LOG_FILE"]:
            # Not among the logs, of which Scrapyd keeps only so many files.
            log = Path(settings["LOG_FILE"])
            paths.append(log.parent.with_name(f"{log.parent.name}.summaries") / f"{log.stem}.json")
        if self._summary.job is not None:
            paths.append(Path(self._summary.job, "summary.json"))
        for path in paths:
            try:
                self._summary.write(path)
            except OSError as error:
                logger.error("cannot write the summary %s: %s", path, error)
