"""What the name of a feed says: its format, its compression, its table and its password."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from scrapy.settings import BaseSettings
from w3lib.url import file_uri_to_path

from ladon.base.errors import UsageError
from ladon.base.text import redact
from ladon_scrapy.feeds.formats import DATABASES, EXPORTERS

Options = dict[str, Any]
_GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
# A password may have any character, so it ends at the last @. A port is no password.
_USER_PASSWORD = re.compile(r"([^:/?#]*):(?!\d+/[^@]*[?#])(.*)@", re.DOTALL)
_QUERY_PASSWORD = re.compile(r"(?<=[?&])((?:ssl)?password)=([^&#]*)&?")
_DATABASE_FILE = re.compile(r"(.*?\.(sqlite|duckdb)3?)(?:#(.*))?", re.IGNORECASE | re.DOTALL)
is_remote = re.compile(r"(?!file:)\w\w+://|stdout:").match


@dataclass(frozen=True)
class Passwords:
    """Kept out of the feed's URI, which is logged."""

    by_parameter: dict[str, str] = field(repr=False)


def named_feed(uri: str, options: Mapping[str, Any]) -> tuple[str, Options]:
    """An entry of ``FEEDS``, with the options that its name implies."""
    options, kind = dict(options), options.get("format")
    if "database" in options:  # this function's own result
        return uri, options
    if scheme := _POSTGRES.match(uri):
        return _postgres_feed(uri[scheme.end() :], options)
    match = _DATABASE_FILE.fullmatch(uri)
    if kind in ("sqlite", "duckdb") or (match and not kind):
        path, table = match.group(1, 3) if match else uri.partition("#")[::2]
        kind = kind or (match and match[2].lower())
        if is_remote(path):
            raise UsageError(f"a {kind} feed must be a local file, and {redact(path)} is not")
        path = file_uri_to_path(path) if path.startswith("file:") else path
        return _table_feed(f"{kind}:{path}", table, options | {"format": kind})
    if uri.lower().endswith(".gz") and "postprocessing" not in options:
        kind = options["format"] = kind or _suffix(uri[:-3])
        if kind == "parquet":
            raise UsageError(f"Parquet is compressed already: leave .gz off {redact(uri)}")
        options |= {"postprocessing": [_GZIP]} if is_remote(uri) else {"gzip": True}
    return uri, options


def _postgres_feed(rest: str, options: Options) -> tuple[str, Options]:
    passwords = {}
    if match := _USER_PASSWORD.match(rest):
        passwords["password"], rest = unquote(match[2]), f"{match[1]}@{rest[match.end() :]}"
    rest, _, table = rest.partition("#")
    passwords |= {name: unquote(value) for name, value in _QUERY_PASSWORD.findall(rest)}
    rest = _QUERY_PASSWORD.sub("", rest).rstrip("?&")
    options |= {"format": "postgresql", "passwords": Passwords(passwords)}
    return _table_feed(f"postgresql://{rest}", table, options)


def _table_feed(location: str, table: str | None, options: Options) -> tuple[str, Options]:
    if "#" in (table := table or "records"):
        raise UsageError(f"a table's name cannot have a #, as in {table!r}")
    return f"{location}#{table}", options | {"database": True, "batch_item_count": 0}


def _suffix(uri: str) -> str:
    return PurePath(uri).suffix[1:].lower()


def parse_output(text: str, formats: Collection[str]) -> tuple[str, Options]:
    """The value of ``-o`` or ``-O``: ``NAME`` or ``NAME:FORMAT``, where ``-`` is the output."""
    name, _, kind = text.rpartition(":")
    if name and kind in (*formats, *DATABASES):
        uri, options = named_feed("stdout:" if name == "-" else name, {"format": kind})
    else:
        uri, options = named_feed(text, {})
    if options.setdefault("format", _suffix(uri)) not in formats and "database" not in options:
        endings = ", ".join(f".{kind}" for kind in (*formats, "sqlite", "duckdb"))
        raise UsageError(
            f"Unrecognized output format: {redact(text)} must end in one of {endings} (text "
            "formats may add .gz) or in :FORMAT, or be a postgresql:// URL"
        )
    return uri, options


def feeds_from_flags(
    settings: BaseSettings, append: Sequence[str] | None, overwrite: Sequence[str] | None
) -> dict[str, Options]:
    """The ``FEEDS`` setting with ``-o`` and ``-O``. As in Scrapy, its own entries win."""
    exporters = EXPORTERS | dict(settings.getwithbase("FEED_EXPORTERS"))
    formats = [name for name, exporter in exporters.items() if exporter]
    feeds: dict[str, Options] = {}
    for texts, mode in ((append, {}), (overwrite, {"mode": "overwrite"})):
        for text in texts or ():
            uri, options = parse_output(text, formats)
            feeds[uri] = options | mode
    return feeds | settings.getdict("FEEDS")
