"""A URL's host, its query and its route."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

_AUTHORITY = re.compile(r"(?:([a-zA-Z][a-zA-Z0-9+.-]*)://)?(?:[^/?#]*@)?([^/?#]*)")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def host_of(url: str) -> str:
    """The name, and the port unless it is the default. Pacing and breakers are kept under this."""
    end = url.find("/", 8)
    is_plain = end > 0 and url.startswith(("http://", "https://"))
    return _host_of_origin(url[:end]) if is_plain else _host_of(url)


def _host_of(url: str) -> str:
    match = _AUTHORITY.match(url)
    assert match is not None  # every part of the pattern is optional
    scheme, host = match.groups()
    if ":" in host:
        host = host.removesuffix(_DEFAULT_PORTS.get(scheme, ""))
    return host.lower()


_host_of_origin = lru_cache(maxsize=1024)(_host_of)


def without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return name if colon and port.isdigit() else host


def route_of(url: str) -> str:
    """The fragment, with its ``#``, if it names a page of a single-page app. Otherwise empty."""
    fragment = url.partition("#")[2]
    is_route = fragment.startswith(("/", "!")) and fragment not in ("/", "!", "!/")
    return f"#{fragment}" if is_route else ""


def with_query(url: str, params: Any) -> str:
    query = params if isinstance(params, str) else form_encoded(params)
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def form_encoded(fields: Any) -> str:
    """As requests encodes them: a list repeats its name, and ``None`` is left out."""
    pairs = fields.items() if isinstance(fields, Mapping) else fields
    return urlencode(
        [(name, value) for name, given in pairs for value in _values(given) if value is not None]
    )


def _values(given: Any) -> Iterable[Any]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return given if is_many else [given]
