"""The checks that keep a broken crawl from replacing a good dataset."""

from dataclasses import dataclass, field

from ladon.base.errors import ExplainedError
from ladon.engine.config import RunConfig
from ladon.engine.fields import FieldCounts
from ladon.engine.nodes import Counts


class CheckFailedError(ExplainedError):
    """The crawl's result failed a check. No feed was replaced, and no record removed."""


@dataclass(frozen=True)
class Changes:
    """What a run does to a job's dataset, in records."""

    before: int
    added: int
    changed: int
    removed: int
    could_use_key: bool
    """Whether rows both came and went that a record key might show to be the same ones."""


@dataclass
class Totals:
    """A run's result. In a job it covers the earlier runs too."""

    counts: Counts = field(default_factory=Counts)
    fields: FieldCounts = field(default_factory=FieldCounts)
    suspects: dict[str, str] = field(default_factory=dict)
    """Fields that look broken."""
    leaves: tuple[int, int] | None = None
    """After a refresh or an update: how many leaves are new, and how many gone."""
    update: dict[str, int] | None = None
    """After an update: records added, changed and removed, and requests saved."""
    changes: Changes | None = None
    """``None`` unless there was a dataset before."""
    collapsed: dict[str, str] = field(default_factory=dict)
    """Fields that were sound in that dataset and are not now."""
    repeats: int = 0
    """Records that were left out because an earlier one had their key."""


def too_many_failures(config: RunConfig, counts: Counts) -> str | None:
    failures = counts.failed + counts.failed_branches
    if config.max_failures is None or failures <= config.max_failures:
        return None
    return f"{failures:,} leaves and branches failed, and max_failures is {config.max_failures}"


def failed_checks(config: RunConfig, totals: Totals, least: int) -> list[str]:
    """``least`` is the number of records that the run must have."""
    found, fields = [too_many_failures(config, totals.counts)], totals.fields
    if fields.records < least:
        found.append(
            f"there are {fields.records:,} records, and min_records is {least:,}. "
            "`ladon try` shows what each stage returns; --min-records 0 accepts an empty result"
        )
    changes = totals.changes
    if changes is not None and 100 * changes.removed > config.max_gone * changes.before:
        found.append(
            f"{changes.removed:,} of {changes.before:,} records are gone from the site, and "
            f"max_gone is {config.max_gone:g}%. If its listings leave out what has not changed, "
            "set `incremental = True` on the plugin"
        )
    found += (f"the field {name[:100]} {how}" for name, how in totals.collapsed.items())
    for name, percent in config.required_shares().items() if fields.records else ():
        if 100 * (filled := fields.filled.get(name, 0)) < percent * fields.records:
            found.append(
                f"{name} has a value in {filled:,} of {fields.records:,} records, "
                f"and {percent:g}% are required"
            )
    return [text for text in found if text]
