"""A job's records, for a script or a notebook."""

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

lazy from ladon.jobs.reader import JobReader


class JobRecords:
    """The current records, as plain values: it needs none of the adapter's classes."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder
        with self._open():  # so that a wrong folder is an error now
            pass

    def _open(self) -> JobReader:
        return JobReader(self._folder)

    def __iter__(self) -> Iterator[Any]:
        with self._open() as job:
            yield from job.records()

    def to_arrow(self) -> Any:
        """A ``pyarrow.Table`` with the columns of a Parquet feed, for pandas, Polars or DuckDB."""
        return import_module("ladon_scrapy.feeds.arrow").to_arrow(self)


def read_job(folder: str | os.PathLike[str]) -> JobRecords:
    """The records of the job in this folder, to iterate over. It works while the job runs."""
    return JobRecords(folder)
