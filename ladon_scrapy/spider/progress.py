"""Progress while a crawl runs: a live line on a terminal, and plain lines anywhere else."""

import logging
import sys
from datetime import timedelta
from time import monotonic
from typing import Any

from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from ladon.engine.rate import Rate
from ladon.engine.traversal import Traversal
from ladon_scrapy.compat.logs import level_of
from ladon_scrapy.downloader.pauses import paused_hosts

logger = logging.getLogger("ladon.spider")


class Progress:
    def __init__(self, crawler: Crawler, traversal: Traversal) -> None:
        self._crawler, self._traversal = crawler, traversal
        self._rate = Rate(traversal.attempts)
        self._interval = crawler.settings.getfloat("LADON_PROGRESS_SECONDS", 10)
        self._next_line = monotonic() + self._interval
        self._live: Any = None
        shown = crawler.settings.getbool("LOG_ENABLED") and level_of(crawler) <= logging.INFO
        if self._interval and shown and sys.stderr.isatty():
            self._go_live()

    def _go_live(self) -> None:
        self._stderr = sys.stderr
        self._live = Live(
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()
        self._log_to(self._stderr, sys.stderr)  # now Rich's, which prints above the live line

    def _log_to(self, old: object, new: Any) -> None:
        handler = get_scrapy_root_handler()
        if isinstance(handler, logging.StreamHandler) and handler.stream is old:
            handler.setStream(new)

    def update(self) -> None:
        now, counts = monotonic(), self._traversal.counts
        rate = self._rate.sample(self._traversal.attempts)
        if self._live is not None:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(counts.planned or None, counts.planned - counts.pending, width=20)
            row.add_row(bar, Text(self._text(rate), no_wrap=False, overflow="fold"))
            self._live.update(row, refresh=True)
        elif self._interval and now >= self._next_line:
            self._next_line = now + self._interval
            logger.info("%s", self._text(rate))

    def _text(self, rate: float) -> str:
        frontier = self._traversal.frontier
        counts, growing = (
            self._traversal.counts,
            frontier.roots_left is None or frontier.branches_left > 0,
        )
        parts = [
            f"{counts.planned - counts.pending:,} of {counts.planned:,}{'+' * growing} leaves",
            f"{rate:,.{int(rate < 10)}f}/s",
        ]
        if growing:
            parts.insert(
                0, f"{self._traversal.expansions:,} expanded, {frontier.branches_left:,}+ to go"
            )
        if not counts.planned:
            del parts[1:]
        elif rate and (counts.pending or not growing):
            left = timedelta(seconds=round(counts.pending / rate))
            parts.append(f"{'at least ' * growing}{left} left")
        parts.append(f"{counts.failed + counts.failed_branches:,} failed")
        pauses = paused_hosts(self._crawler).items()
        paused = [f"{host} ({seconds:.0f} s)" for host, seconds in pauses]
        if paused:
            parts.append(f"paused: {', '.join(paused[:3])}{' and more' * (len(paused) > 3)}")
        return ", ".join(parts)

    def close(self) -> None:
        if self._live is not None:
            self._log_to(sys.stderr, self._stderr)
            self._live.stop()
            self._live = None
