"""The options of a run, whichever interface it came through."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ladon.base.errors import UsageError
from ladon.base.options import (
    TRAVERSING,
    CommaSeparated,
    Count,
    Kind,
    Percent,
    Switch,
    SwitchOr,
    check_options,
    option,
    options_of,
)

_REQUIRED_FIELD = re.compile(r"(\S.*?)\s*(?::\s*(\d+(?:\.\d+)?)\s*%?)?")


@dataclass(frozen=True)
class RunConfig:
    """The options of a run. Most are also arguments of the spider, and flags of the command."""

    # Callers may pass these by position, so a new option goes at the end.
    leaf_limit: int = option(
        0,
        Count(),
        "leaves to take from each root, or from a plan; 0 is no limit",
        group="what to crawl",
        commands=TRAVERSING,
    )
    async_concurrency: int = option(
        10, Count(least=1), "stage calls at once in an async runner", group="speed", commands=()
    )
    sync_concurrency: int = option(
        1,
        Count(least=1),
        "stage calls at once in a sync runner; above 1, it declares the sink concurrent",
        group="speed",
        commands=(),
    )
    job_dir: str | os.PathLike[str] | None = option(
        None,
        Kind("DIR"),
        "a folder for the journal that makes the run resumable",
        group="jobs",
        commands=(),
    )
    retry_failed: bool = option(
        False, Switch(), "redo the job's failed leaves and branches", group="jobs", needs_job=True
    )
    refresh: bool = option(
        False,
        Switch(),
        "list the site again, and consume what is new to the job",
        group="jobs",
        needs_job=True,
    )
    concurrent: bool = option(
        False,
        Switch(),
        "overlap the plugin's calls, which must share no state",
        group="speed",
        commands=TRAVERSING,
    )
    max_depth: int | None = option(
        None, Count(), "steps of follow from a root", group="what to crawl", commands=TRAVERSING
    )
    unique: bool = option(
        False, Switch(), "take each leaf's URL once", group="what to crawl", commands=TRAVERSING
    )
    keep_going: bool = option(
        False,
        Switch(),
        "count a root that fails as a failed branch, and go on",
        group="what to crawl",
        commands=TRAVERSING,
    )
    update: bool | Literal["all"] = option(
        False,
        SwitchOr("all"),
        "bring the job's records up to date; with all, reuse nothing",
        group="jobs",
        needs_job=True,
    )
    min_records: int | None = option(
        None,
        Count(),
        "refuse a result with fewer records; the spider and the command ask for 1",
        group="checks",
        commands=TRAVERSING,
    )
    max_gone: float = option(
        50, Percent(), "refuse an update that removes a larger share of the records", group="checks"
    )
    require: Sequence[str] = option(
        (),
        CommaSeparated("FIELD[:PERCENT]"),
        "refuse a result unless this field is filled in every record, or in this share",
        group="checks",
    )
    max_failures: int | None = option(
        None,
        Count(),
        "stop, and refuse the result, when more leaves and branches fail",
        group="checks",
        commands=TRAVERSING,
    )
    accept: bool = option(
        False,
        Switch(),
        "publish the run that a check refused, with no request",
        group="checks",
        needs_job=True,
    )
    key: Sequence[str] = option(
        (),
        CommaSeparated("FIELD[,FIELD]"),
        "the fields that identify a record; of records with equal keys, the first is kept",
        group="output",
    )

    def __post_init__(self) -> None:
        check_options(self)
        self.required_shares()
        for name, declared in options_of(RunConfig).items():
            if declared.needs_job and getattr(self, name) and self.job_dir is None:
                raise UsageError(f"{name} needs a job_dir")

    def required_shares(self) -> dict[str, float]:
        """The percentage of records in which each required field must be filled in."""
        shares = {}
        for text in self.require:
            match = _REQUIRED_FIELD.fullmatch(text)
            if match is None or float(match[2] or 100) > 100:
                raise UsageError(f"require must be FIELD or FIELD:PERCENT, got {text!r}")
            shares[match[1]] = float(match[2] or 100)
        return shares
