"""What files and database tables have in common as feed storages."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ladon.base.text import redact
from ladon_scrapy.feeds.positions import Dataset
lazy from ladon.jobs.records import StoredRecord


class Storage(ABC):
    """A feed storage that changes in one step, and can tell which of a job's records it has."""

    supported_modes = frozenset({"append", "create", "overwrite"})
    is_remote = False
    has_position = False
    """Whether ``prepare`` found that the job has written to the feed before."""

    def __init__(self, feed_options: Mapping[str, Any]) -> None:
        self.options = feed_options
        self.mode: str = feed_options.get("mode") or "append"

    @abstractmethod
    def prepare(self, job: Dataset | None) -> int:
        """Raise now for whatever would keep the feed from being written. It stays as it is.

        Returns the ``seq`` after which the feed needs the job's records.
        """

    @property
    @abstractmethod
    def holds_data(self) -> bool: ...

    @abstractmethod
    def open(self, spider: Any) -> Any:
        """What the exporter writes to."""

    @abstractmethod
    def advance(self, record: StoredRecord) -> None:
        """What is exported from now on, if anything, stems from this record of the job."""

    @abstractmethod
    def store(self, file: Any) -> None:
        """Make the feed hold what was exported. If this raises, the feed is as it was."""

    @abstractmethod
    def keep_aside(self, *, locally: bool) -> str | None:
        """Save what was exported in a file of its own, instead of the feed. Returns its name."""

    @abstractmethod
    def release(self, *, undo: bool = False) -> None:
        """Drop what has not been stored. With ``undo``, also what was written in place."""


def refused_name(name: str) -> str:
    """``x.refused.csv.gz`` for ``x.csv.gz``, so that programs still know its format."""
    packing = name[-3:] if name.lower().endswith(".gz") else ""
    stem, dot, ending = name.removesuffix(packing).rpartition(".")
    if not dot:
        return f"{ending}.refused{packing}"
    return f"{stem}.refused.{ending}{packing}"


def complaint(name: str, error: object) -> str:
    """Says on one line which feed failed, and why."""
    cause = " ".join(str(error).split()) or type(error).__name__
    return redact(f"the feed {name} cannot be written: {cause}")
