"""What a runner is given and what it returns."""

import os
from dataclasses import dataclass, field

from ladon.engine.nodes import Failure
from ladon.networking.config import is_count, require


@dataclass(frozen=True)
class RunConfig:
    leaf_limit: int = 0
    """Leaves to take from each root. 0 is no limit."""
    async_concurrency: int = 10
    """Stage calls at once in an async runner."""
    sync_concurrency: int = 1
    """Stage calls at once in a sync runner. They overlap only while they wait in the client."""
    job_dir: str | os.PathLike[str] | None = None
    """A folder for the journal that makes the run resumable."""
    retry_failed: bool = False
    """Redo the job's failed leaves and branches."""
    refresh: bool = False
    """Discover and expand the job again, and consume what it has not saved."""

    def __post_init__(self) -> None:
        require(is_count(self.leaf_limit, 0), "leaf_limit", "an integer >= 0", self.leaf_limit)
        for name in ("async_concurrency", "sync_concurrency"):
            require(is_count(value := getattr(self, name), 1), name, "an integer >= 1", value)
        if self.job_dir is None and (self.retry_failed or self.refresh):
            raise ValueError("retry_failed and refresh need a job_dir")


@dataclass(frozen=True)
class RunResult:
    """One root's outcome. In a job it covers the earlier runs too."""

    record: object
    leaves_consumed: int
    leaves_persisted: int
    leaves_failed: int
    errors: tuple[str, ...]
    failures: tuple[Failure, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class PluginRunResult:
    """The outcomes of all of a source's roots, in its order."""

    top_refs: tuple[object, ...]
    results: tuple[RunResult, ...]
    leaves_consumed: int
    leaves_persisted: int
    leaves_failed: int
    errors: tuple[str, ...]
    leaves_new: int | None = None
    """After a refresh: leaves that the job had not seen before."""
    leaves_gone: int | None = None
    """After a refresh: leaves that are no longer listed."""
