"""Request headers that are safe to put on the wire."""

import re
from collections.abc import Mapping
from typing import Any

from ladon.networking.errors import HttpClientError

_HEADER_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z")


def checked_headers(headers: Mapping[Any, Any]) -> dict[bytes, bytes]:
    checked = {}
    for name, value in headers.items():
        if value is None:
            continue
        key, text = as_bytes(name), as_bytes(value)
        if not _HEADER_NAME.match(key):
            raise HttpClientError(f"{name!r} is not a valid header name")
        if b"\r" in text or b"\n" in text or b"\0" in text:
            raise HttpClientError(f"the value of the header {name} holds a line break or NUL")
        checked[key] = text
    return checked


def as_bytes(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode()
