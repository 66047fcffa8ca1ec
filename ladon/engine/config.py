"""The options of a run, whichever interface it came through."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ladon.networking.config import is_count, is_seconds, require


@dataclass(frozen=True)
class RunConfig:
    leaf_limit: int = 0
    """Leaves to take from each root. 0 is no limit."""
    async_concurrency: int = 10
    """Stage calls at once in an async runner."""
    sync_concurrency: int = 1
    """Stage calls at once in a sync runner. Above 1, it declares the sink concurrent."""
    job_dir: str | os.PathLike[str] | None = None
    """A folder for the journal that makes the run resumable."""
    retry_failed: bool = False
    """Redo the job's failed leaves and branches."""
    refresh: bool = False
    """Discover and expand the job again, and consume what it has not saved."""
    concurrent: bool = False
    """Declares that the plugin's calls are independent, as ``concurrent = True`` on it does."""
    max_depth: int | None = None
    """Steps of ``follow`` from a root."""
    unique: bool = False
    """A leaf without a key has its URL for one."""
    keep_going: bool = False
    """A root that fails is a failed branch, and does not end the run."""
    update: bool | Literal["all"] = False
    """Refresh the job, replace the records of changed leaves, and remove those of gone ones."""
    min_records: int | None = None
    max_gone: float = 50
    """The share of its records, in percent, that an update may remove."""
    require: Sequence[str] = ()
    """Fields that must be filled in, each as ``FIELD`` or ``FIELD:PERCENT``."""
    max_failures: int | None = None

    def __post_init__(self) -> None:
        require(is_count(self.leaf_limit, 0), "leaf_limit", "an integer >= 0", self.leaf_limit)
        for name in ("async_concurrency", "sync_concurrency"):
            require(is_count(value := getattr(self, name), 1), name, "an integer >= 1", value)
        for name in ("max_depth", "min_records", "max_failures"):
            value = getattr(self, name)
            require(value is None or is_count(value, 0), name, "None or an integer >= 0", value)
        require(self.update in (False, True, "all"), "update", 'a boolean or "all"', self.update)
        is_percent = is_seconds(self.max_gone) and self.max_gone <= 100
        require(is_percent, "max_gone", "a percentage", self.max_gone)
        self.required_shares()
        if self.job_dir is None and (self.retry_failed or self.refresh or self.update):
            raise ValueError("retry_failed, refresh and update need a job_dir")

    def required_shares(self) -> dict[str, float]:
        """The percentage of records in which each required field must be filled in."""
        shares = {}
        for text in [self.require] if isinstance(self.require, str) else self.require:
            match = re.fullmatch(r"\s*(\S.*?)\s*(?::\s*(\d+(?:\.\d+)?)\s*%?\s*)?", str(text))
            share = float(match[2] or 100) if match else 101
            require(share <= 100, "require", "FIELD or FIELD:PERCENT", text)
            assert match is not None
            shares[match[1]] = share
        return shares
