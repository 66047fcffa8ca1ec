"""What the name of a feed says: its format, its compression, its table and its password."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlparse

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object
from w3lib.url import file_uri_to_path

from ladon.base.errors import UsageError
from ladon.base.text import redact
from ladon_scrapy.feeds.registry import FILE_EXPORTERS, FILE_STORAGES, FORMATS
from ladon_scrapy.feeds.storage import Storage, complaint

Options = dict[str, Any]
_GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
_DATABASES = [name for name, kind in FORMATS.items() if kind.is_database]
_FILE_DATABASES = [name for name in _DATABASES if not FORMATS[name].url_scheme]
# A password may have any character, so it ends at the last @. A port is no password.
_USER_PASSWORD = re.compile(r"([^:/?#]*):(?!\d+/[^@]*[?#])(.*)@", re.DOTALL)
_QUERY_PASSWORD = re.compile(r"(?<=[?&])((?:ssl)?password)=([^&#]*)&?")
_DATABASE_FILE = re.compile(
    rf"(.*?\.({'|'.join(_FILE_DATABASES)})3?)(?:#(.*))?", re.IGNORECASE | re.DOTALL
)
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
    for name in _DATABASES:
        pattern = FORMATS[name].url_scheme
        scheme = pattern and re.match(rf"{pattern}(?:\+\w+)?://", uri, re.IGNORECASE)
        if scheme:
            return _server_feed(name, uri[scheme.end() :], options)
    match = _DATABASE_FILE.fullmatch(uri)
    if kind in _FILE_DATABASES or (match and not kind):
        path, table = match.group(1, 3) if match else uri.partition("#")[::2]
        kind = kind or (match and match[2].lower())
        if is_remote(path):
            raise UsageError(f"a {kind} feed must be a local file, and {redact(path)} is not")
        path = file_uri_to_path(path) if path.startswith("file:") else path
        return _table_feed(f"{kind}:{path}", table, options | {"format": kind})
    if uri.lower().endswith(".gz") and "postprocessing" not in options:
        kind = options["format"] = kind or _suffix(uri[:-3])
        if kind in FORMATS and FORMATS[kind].is_compressed:
            raise UsageError(f"{kind.title()} is compressed already: leave .gz off {redact(uri)}")
        options["gzip"] = True
    return uri, options


def _server_feed(kind: str, rest: str, options: Options) -> tuple[str, Options]:
    passwords = {}
    if match := _USER_PASSWORD.match(rest):
        passwords["password"], rest = unquote(match[2]), f"{match[1]}@{rest[match.end() :]}"
    rest, _, table = rest.partition("#")
    passwords |= {name: unquote(value) for name, value in _QUERY_PASSWORD.findall(rest)}
    rest = _QUERY_PASSWORD.sub("", rest).rstrip("?&")
    options |= {"format": kind, "passwords": Passwords(passwords)}
    return _table_feed(f"{kind}://{rest}", table, options)


def _table_feed(location: str, table: str | None, options: Options) -> tuple[str, Options]:
    if "#" in (table := table or "records"):
        raise UsageError(f"a table's name cannot have a #, as in {table!r}")
    return f"{location}#{table}", options | {"database": True, "batch_item_count": 0}


def _suffix(uri: str) -> str:
    return PurePath(uri).suffix[1:].lower()


def parse_output(text: str, formats: Collection[str]) -> tuple[str, Options]:
    """The value of ``-o`` or ``-O``: ``NAME`` or ``NAME:FORMAT``, where ``-`` is the output."""
    name, _, kind = text.rpartition(":")
    if name and kind in (*formats, *_DATABASES):
        uri, options = named_feed("stdout:" if name == "-" else name, {"format": kind})
    else:
        uri, options = named_feed(text, {})
    if options.setdefault("format", _suffix(uri)) not in formats and "database" not in options:
        endings = ", ".join(f".{kind}" for kind in (*formats, *_FILE_DATABASES))
        urls = " or ".join(f"{kind}://" for kind in _DATABASES if kind not in _FILE_DATABASES)
        raise UsageError(
            f"Unrecognized output format: {redact(text)} must end in one of {endings} (text "
            f"formats may add .gz) or in :FORMAT, or be a {urls} URL"
        )
    return uri, options


def file_exporters(settings: BaseSettings) -> dict[str, Any]:
    """By format: Scrapy's, Ladon's and the project's."""
    exporters = {**settings["FEED_EXPORTERS_BASE"], **FILE_EXPORTERS}
    exporters |= settings.getdict("FEED_EXPORTERS")
    return {name: exporter for name, exporter in exporters.items() if exporter}


def storage_of(uri: str, settings: BaseSettings) -> Any:
    """The class that stores a file."""
    storages = {**settings["FEED_STORAGES_BASE"], **FILE_STORAGES}
    storages |= settings.getdict("FEED_STORAGES")
    scheme = "" if PureWindowsPath(uri).drive else urlparse(uri).scheme
    if not storages.get(scheme):
        raise UsageError(complaint(uri, f"no storage has the scheme {scheme}:"))
    return load_object(storages[scheme])


def for_storage(storage: Any, options: Options) -> Options:
    """Ladon's storages compress a file themselves. Any other leaves that to Scrapy."""
    if options.get("gzip") and not issubclass(storage, Storage):
        return options | {"gzip": False, "postprocessing": [_GZIP]}
    return options


def feeds_from_flags(
    settings: BaseSettings, append: Sequence[str] | None, overwrite: Sequence[str] | None
) -> dict[str, Options]:
    """The ``FEEDS`` setting with ``-o`` and ``-O``. As in Scrapy, its own entries win."""
    formats = file_exporters(settings)
    feeds: dict[str, Options] = {}
    for texts, mode in ((append, {}), (overwrite, {"mode": "overwrite"})):
        for text in texts or ():
            uri, options = parse_output(text, formats)
            feeds[uri] = options | mode
    return feeds | feeds_in_settings(settings)


def feeds_in_settings(settings: BaseSettings) -> dict[str, Options]:
    """The ``FEEDS`` setting, with the options that the names imply."""
    feeds = dict(
        named_feed(str(uri.absolute() if isinstance(uri, Path) else uri), options)
        for uri, options in settings.getdict("FEEDS").items()
    )
    has_default_mode = (settings.getpriority("FEED_MODE") or 0) <= SETTINGS_PRIORITIES["addon"]
    may_be_flags = (settings.getpriority("FEEDS") or 0) >= SETTINGS_PRIORITIES["cmdline"]
    if has_default_mode and not may_be_flags:
        for uri, options in feeds.items():
            lacks_mode = not options.keys() & {"mode", "overwrite", "database"}
            if lacks_mode and _scrapy_overwrites(uri, settings):
                options["mode"] = "overwrite"
    return feeds


def _scrapy_overwrites(uri: str, settings: BaseSettings) -> bool:
    """Whether a project's feed with no mode is overwritten, as it is under its other spiders."""
    modes = getattr(storage_of(uri, settings), "supported_modes", None)
    return uri.lower().startswith("s3://") or (modes is not None and "append" not in modes)
