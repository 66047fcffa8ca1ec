"""How a run ended, for people and for programs."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import ceil
from pathlib import Path
from typing import Any

import orjson

from ladon.base.files import atomic_write
from ladon.base.text import one_line, printable, redact
from ladon.engine.checks import Totals
from ladon.engine.lifecycle import Outcome, RunLifecycle
from ladon.engine.listener import error_type
from ladon.engine.nodes import Counts, Failure
from ladon.engine.postponed import Postponements
from ladon.engine.report import Report
from ladon.jobs.database import storable

logger = logging.getLogger("ladon.spider")
VERSION = 1
_LONGEST_EXAMPLE = 400


@dataclass
class Summary:
    outcome: Outcome | None = None
    """``None`` while the run lasts."""
    finish_reason: str | None = None
    message: str | None = None
    plugin: str | None = None
    totals: Totals = field(default_factory=Totals)
    causes: Counter[str] = field(default_factory=Counter)
    """This run's failures, by stage and type of exception."""
    examples: dict[str, str] = field(default_factory=dict)
    """What happened in the first failure of each cause."""
    report: Report | None = None
    """The plugin's own totals."""
    levels: list[int] = field(default_factory=list)
    roots_left: int | None = None
    postponements: Postponements = field(default_factory=Postponements)
    job: str | None = None
    plan_out: str | None = None
    cut_off: int = 0
    unsaved_records: int = 0
    could_keep_going: bool = False
    resumed_update: datetime | None = None
    """When the interrupted update began that this run went on with."""
    will_resume: bool = True
    refused_files: list[str] = field(default_factory=list)
    """Where the records are of a run without a job that failed a check."""

    @property
    def counts(self) -> Counts:
        return self.totals.counts

    @property
    def postponed(self) -> int:
        return self.postponements.reasons.total()

    def add_failure(self, failure: Failure) -> None:
        cause = f"{error_type(failure.exception)} in {failure.stage}"
        self.causes[cause] += 1
        if cause not in self.examples:
            text, ref = str(failure.exception), str(failure.ref)
            example = text if ref in text else f"{ref}: {text}".removesuffix(": ")
            self.examples[cause] = one_line(redact(example))[:_LONGEST_EXAMPLE]

    def fill_in(self, run: RunLifecycle) -> None:
        self.totals, self.outcome, self.message = (
            run.totals,
            run.outcome(run.totals.counts),
            run.message,
        )
        self.could_keep_going = run.could_keep_going
        self.report = run.report
        if run.job is not None:
            self.resumed_update = run.job.resumed_update
            self.will_resume = run.job.will_resume
        if (traversal := run.traversal) is not None:
            frontier = traversal.frontier
            self.postponements = traversal.postponements
            self.unsaved_records = traversal.unsaved_records
            self.roots_left, self.levels = frontier.roots_left, frontier.levels
            self.cut_off = frontier.following.cut_off

    def facts(self) -> dict[str, Any]:
        new, gone = self.totals.leaves or (None, None)
        retry_at = self.postponements.retry_at
        return {
            "version": VERSION,
            "outcome": self.outcome or "running",
            "finish_reason": self.finish_reason,
            "message": self.message and storable(self.message),
            "plugin": self.plugin,
            **self.counts.by_name(),
            "records": self.totals.fields.records,
            "repeats": self.totals.repeats,
            "cut_off": self.cut_off,
            "roots_left": self.roots_left,
            "new": new,
            "gone": gone,
            **(self.totals.update or {}),
            "suspect_fields": {storable(k): v for k, v in self.totals.suspects.items()},
            "causes": dict(self.causes),
            "postponed": dict(self.postponements.reasons),
            "retry_at": retry_at and datetime.fromtimestamp(ceil(retry_at), UTC).isoformat(),
            "job": self.job,
            "refused_files": list(map(storable, self.refused_files)),
            "report": self.report and self.report.facts(),
        }

    def write(self, path: Path) -> None:
        with atomic_write(path, sync=False, private=True) as file:
            file.write(orjson.dumps(self.facts(), option=orjson.OPT_INDENT_2) + b"\n")

    def lines(self) -> list[str]:
        if self.outcome is Outcome.BAD_USAGE:
            return [str(self.message)]
        counts = self.counts
        lines = self._totals()
        if self.message:
            lines.append(self.message)
        if self.report is not None:
            lines += self.report.lines()
        if self.plan_out:
            lines.append(f"the plan is in {self.plan_out}")
        if counts.failed_branches and self.report is None:
            lines.append(f"failed branches, whose leaves are unknown: {counts.failed_branches}")
        lines += self.postponements.lines()
        if self.roots_left and self.report is None:
            lines.append(f"roots whose leaves are not planned yet: {self.roots_left}")
        for cause, count in self.causes.most_common(10):
            example = f", such as: {self.examples[cause]}" if cause in self.examples else ""
            lines.append(f"{count} failed{example} ({cause})")
        if self.cut_off:
            lines.append(f"refs that max_depth cut off: {self.cut_off}")
        if self.unsaved_records:
            lines.append(
                f"records on the pages, which a dry pass does not save: {self.unsaved_records}"
            )
        return lines + self._about_records() + self._advice()

    def _about_records(self) -> list[str]:
        totals = self.totals
        lines = []
        if totals.repeats:
            lines.append(f"records left out, since an earlier one had their key: {totals.repeats}")
        if self.resumed_update is not None:
            began = self.resumed_update.astimezone()
            lines.append(f"this run resumed the update that began at {began:%Y-%m-%d %H:%M:%S %z}")
        if totals.update:
            title = "update, not applied:" if self.outcome is Outcome.CHECK_FAILED else "update:"
            parts = (f"{count} {name.replace('_', ' ')}" for name, count in totals.update.items())
            lines.append(f"{title} {', '.join(parts)}")
        elif totals.leaves:
            lines.append("refresh: {} new, {} gone".format(*totals.leaves))
        if totals.changes is not None and totals.changes.could_use_key:
            lines.append(
                "rows without a key are known by their content, so a changed one counts as another "
                "row. To follow them, add --key FIELD, or record_key on the plugin"
            )
        alike: dict[str, list[str]] = {}
        suspects = [pair for pair in totals.suspects.items() if pair[0] not in totals.collapsed]
        for name, how in suspects[:20]:
            alike.setdefault(how, []).append(name[:100])
        for how, names in alike.items():
            subject = "the field" if len(names) == 1 else "each of the fields"
            lines.append(f"{subject} {', '.join(names)} {how}")
        return lines

    def _totals(self) -> list[str]:
        counts, records = self.counts, self.totals.fields.records
        if self.report is not None and not self.plan_out:
            # It counts in its own terms, and its users need not know a branch from a leaf.
            parts = [f"{records:,} {'record' if records == 1 else 'records'}"]
            others = {
                "failed": counts.failed + counts.failed_branches,
                "dropped": counts.dropped,
                "pending": counts.pending + self.postponed,
            }
            parts += (f"{count:,} {name}" for name, count in others.items() if count)
            return [f"{self.finish_reason}: {', '.join(parts)}"]
        lines = [
            f"{self.finish_reason}: {counts.planned} planned = {counts.saved} saved + "
            f"{counts.failed} failed + {counts.dropped} dropped + {counts.pending} pending"
        ]
        if records != counts.saved and not self.plan_out:
            lines.append(f"records: {records}")
        return lines

    def _advice(self) -> list[str]:
        if self.outcome is Outcome.FINISHED or self.plan_out:
            return []
        if self.could_keep_going and self.levels[0] > 1:
            return [
                "to go on past a root that fails, add -a keep_going=1 (ladon run: --keep-going)"
            ]
        if self.outcome is Outcome.CHECK_FAILED and self.job:
            return [
                "no feed was replaced, and no record removed. "
                f"`ladon changes {self.job} --refused -O FILE` shows what was refused; if that is "
                "right, run the same command with -a accept=1 (ladon run: --accept)"
            ]
        if self.outcome is Outcome.CHECK_FAILED and self.refused_files:
            return [f"no feed was replaced; the records are in {', '.join(self.refused_files)}"]
        if self.outcome is Outcome.CHECK_FAILED:
            return ["no feed was replaced"]
        if self.outcome is not Outcome.PARTIAL and self.job and not self.will_resume:
            return [f"the dataset in {self.job} is as it was; the next update starts anew"]
        if self.outcome is not Outcome.PARTIAL and self.job:
            return [f"to resume, run the same command again; the job is in {self.job}"]
        if self.job:
            return self._advice_on_gaps()
        if self.outcome is Outcome.INTERRUPTED or self.postponed:
            return ["to be able to resume, run with -s JOBDIR=DIR (ladon run: --job DIR)"]
        return []

    def _advice_on_gaps(self) -> list[str]:
        lines = []
        if self.postponed:
            advice = "to fetch what was left, run the same command again"
            if self.totals.update:
                advice += " without --update (-a update=1); with it, it starts from the top"
            lines.append(advice)
        if self.counts.failed or self.counts.failed_branches or not self.postponed:
            lines.append(
                f"`ladon failures {self.job}` lists what failed; to redo it, add "
                "-a retry_failed=1 (ladon run: --retry-failed)"
            )
        return lines

    def log(self) -> None:
        level = logging.INFO if self.outcome is Outcome.FINISHED else logging.ERROR
        logger.log(level, "%s", printable("\n  ".join(self.lines())))
