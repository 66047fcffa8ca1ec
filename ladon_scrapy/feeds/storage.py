"""What files and database tables have in common as feed storages."""

from abc import ABC, abstractmethod

from ladon.jobs.job import Job
from ladon.jobs.queries import StoredRecord


class Storage(ABC):
    """A feed storage that can tell which of a job's records it has."""

    record: StoredRecord | None = None
    """Under a job, the latest record that the feed has taken."""
    error: Exception | None = None
    """Why ``store`` failed. Scrapy logs that, and passes on only that it did."""

    @abstractmethod
    def prepare(self, job: Job | None) -> int:
        """Raise now for whatever would keep the feed from being written. It stays as it is.

        Returns the ``seq`` after which the feed needs the job's records.
        """

    @property
    @abstractmethod
    def holds_data(self) -> bool: ...

    @abstractmethod
    def release(self, *, undo: bool = False) -> None:
        """Drop what has not been stored. With ``undo``, also what was written in place."""
