"""The options of a run, whichever interface it came through."""

import os
from dataclasses import dataclass

from ladon.networking.config import is_count, require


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

    def __post_init__(self) -> None:
        require(is_count(self.leaf_limit, 0), "leaf_limit", "an integer >= 0", self.leaf_limit)
        for name in ("async_concurrency", "sync_concurrency"):
            require(is_count(value := getattr(self, name), 1), name, "an integer >= 1", value)
        if self.job_dir is None and (self.retry_failed or self.refresh):
            raise ValueError("retry_failed and refresh need a job_dir")
