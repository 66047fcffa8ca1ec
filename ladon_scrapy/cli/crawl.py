"""``ladon run`` and ``ladon plan``: the spider, started without ``scrapy crawl``."""

import os
import sys
from argparse import Namespace

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.utils.conf import closest_scrapy_cfg
from scrapy.utils.project import get_project_settings

from ladon.base.errors import UsageError
from ladon.base.options import options_of
from ladon.engine.lifecycle import Outcome
from ladon.networking.config import HttpClientConfig
from ladon_scrapy.addon import Addon
from ladon_scrapy.feeds.targets import feeds_from_flags
from ladon_scrapy.spider.arguments import OPTIONS
from ladon_scrapy.spider.setup import add_client_options
from ladon_scrapy.spider.spider import LadonSpider
from ladon_scrapy.spider.summary import Summary
lazy from ladon_scrapy.workers.local import fork_ahead

_EXIT_CODES: dict[Outcome | None, int] = {
    Outcome.FINISHED: 0,
    Outcome.PARTIAL: 2,
    Outcome.NOT_READY: 3,
    Outcome.CHECK_FAILED: 4,
    Outcome.INTERRUPTED: 130,
}
_SHORT = "%(asctime)s %(levelname)s %(message)s"
_FLAG_SETTINGS = {
    "job": "JOBDIR",
    "record": "LADON_RECORD",
    "replay": "LADON_REPLAY",
    "respect_robots_txt": "ROBOTSTXT_OBEY",
    "loglevel": "LOG_LEVEL",
}


def command_settings(options: Namespace) -> Settings:
    """Ours; over them those of a Scrapy project here that has the add-on; over those the flags."""
    sys.path.insert(0, os.getcwd())
    settings = Settings()
    settings.setmodule("ladon_scrapy.settings", "addon")
    if closest_scrapy_cfg() or "SCRAPY_SETTINGS_MODULE" in os.environ:
        project = get_project_settings()
        if Addon.is_enabled(project):
            settings.setdict(
                {k: v for k, v in project.items() if project.getpriority(k)}, "project"
            )
    for pair in options.set:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"-s takes NAME=VALUE, got {pair!r}")
        settings.set(name.strip(), value, "cmdline")
    for flag, name in _FLAG_SETTINGS.items():
        if (value := getattr(options, flag, None)) is not None:
            settings.set(name, value, "cmdline")
    client_options = {
        name: declared.parse(getattr(options, name))
        for name, declared in options_of(HttpClientConfig).items()
        if getattr(options, name, None) is not None
    }
    add_client_options(settings, client_options)
    if (
        settings.getpriority("LOG_LEVEL") != SETTINGS_PRIORITIES["cmdline"]
        and settings["LOG_LEVEL"] == "INFO"
    ):
        settings.setdict({"LOG_LEVELS": {"scrapy": "WARNING"}, "LOG_FORMAT": _SHORT}, "addon")
    return settings


def _crawl(options: Namespace, settings: Settings) -> Summary:
    process = AsyncCrawlerProcess(settings)
    crawler = process.create_crawler(LadonSpider)
    task = process.crawl(crawler, **{name: getattr(options, name, None) for name in OPTIONS})
    process.start()
    if task.done() and not task.cancelled() and (error := task.exception()):
        raise UsageError(f"a setting is not valid: {error}") if type(error) is ValueError else error
    if not isinstance(crawler.spider, LadonSpider):
        raise KeyboardInterrupt
    summary = crawler.spider.run.summary
    if summary.outcome is None:  # a third Ctrl-C
        raise KeyboardInterrupt
    unlogged = settings["LOG_FILE"] or not settings.getbool("LOG_ENABLED")
    if unlogged and summary.outcome is not Outcome.FINISHED:
        print("\n  ".join(summary.lines()), file=sys.stderr)
    return summary


def fork_workers(count: str | None) -> None:
    if count is not None:
        fork_ahead(OPTIONS["workers"].parse(count))


def run(options: Namespace) -> int:
    return run_with(options, command_settings(options))


def run_with(options: Namespace, settings: Settings) -> int:
    fork_workers(options.workers)
    feeds = feeds_from_flags(settings, options.output, options.overwrite_output)
    settings.set("FEEDS", feeds, "cmdline")
    summary = _crawl(options, settings)
    if summary.outcome is not Outcome.BAD_USAGE:
        counts, fatal = summary.counts, summary.outcome in (Outcome.FATAL, Outcome.NOT_READY)
        lines = {
            "leaves_consumed": counts.consumed,
            "leaves_persisted": counts.saved,
            "leaves_failed": counts.unconsumed,
            "errors": counts.failed + counts.failed_branches + fatal,
        }
        out = sys.stderr if "stdout:" in feeds else sys.stdout
        out.writelines(f"{name:<17} {count}\n" for name, count in lines.items())
    return _EXIT_CODES.get(summary.outcome, 1)


def plan(options: Namespace) -> int:
    summary = _crawl(options, command_settings(options))
    if summary.plan_out:
        levels = summary.levels
        print(f"{'roots':<17} {levels[0]}")
        for level in range(1, len(levels) - 1):
            print(f"{f'level {level} branches':<17} {levels[level]}")
        print(f"{'failed branches':<17} {summary.counts.failed_branches}")
        print(f"{'leaves':<17} {summary.counts.planned}")
    return _EXIT_CODES.get(summary.outcome, 1)
