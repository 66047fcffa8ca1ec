"""Every feed format, and every place where a file can be. A module is imported when it is used."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from scrapy.settings import default_settings

_PACKAGE = "ladon_scrapy.feeds"


@dataclass(frozen=True)
class Format:
    module: str
    extras: tuple[str, ...] = ()
    """Those that must be installed."""
    is_compressed: bool = False
    url_scheme: str = ""
    """A pattern, for a database that is reached by a URL. Any other is a local file."""

    @property
    def is_database(self) -> bool:
        return self.module.startswith("tables.")

    @property
    def exporter(self) -> str:
        module = "tables.feed" if self.is_database else self.module
        return f"{_PACKAGE}.{module}.Exporter"

    def load(self, name: str) -> Any:
        """One of the classes of the format's module."""
        return getattr(import_module(f"{_PACKAGE}.{self.module}"), name)


FORMATS = {
    "jsonlines": Format("formats.jsonl"),
    "jsonl": Format("formats.jsonl"),
    "jl": Format("formats.jsonl"),
    "json": Format("formats.json"),
    "csv": Format("formats.csv"),
    "xml": Format("formats.xml"),
    "parquet": Format("formats.parquet", extras=("parquet",), is_compressed=True),
    "sqlite": Format("tables.sqlite"),
    "duckdb": Format("tables.duckdb", extras=("duckdb", "parquet")),
    "postgresql": Format("tables.postgresql", ("postgresql",), url_scheme="postgres(?:ql)?"),
}
"""By name, which is also the ending of a file."""

FILE_EXPORTERS = {name: kind.exporter for name, kind in FORMATS.items() if not kind.is_database}
FILE_STORAGES = {
    "": f"{_PACKAGE}.files.local.LocalFeed",
    "file": f"{_PACKAGE}.files.local.LocalFeed",
    "s3": f"{_PACKAGE}.files.s3.S3FeedStorage",
    "gs": f"{_PACKAGE}.files.gcs.GCSFeedStorage",
    "ftp": f"{_PACKAGE}.files.ftp.FTPFeedStorage",
    "ftps": f"{_PACKAGE}.files.ftp.FTPFeedStorage",
}
"""By scheme."""
TABLE_STORAGE = f"{_PACKAGE}.tables.feed.DatabaseFeed"


def exporters_that_scrapy_lacks() -> dict[str, str]:
    """These can serve a project's other spiders too, whose feeds stay as they are."""
    stock = default_settings.FEED_EXPORTERS_BASE
    return {name: exporter for name, exporter in FILE_EXPORTERS.items() if name not in stock}
