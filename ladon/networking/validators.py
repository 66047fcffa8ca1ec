"""Conditional requests: how an update learns from a 304 that a leaf is unchanged.

They serve a leaf that made one GET. One that made several cannot know its second URL without
parsing its first page, so it is consumed again. Requests are known by a hash, so that no secret in
a URL or a header is stored.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ladon.networking.calls import Call


class NotModified(BaseException):
    """Unwinds a sink, past its ``except Exception``, before it parses an empty body."""

    def __init__(self, is_same_page: bool) -> None:
        self.is_same_page = is_same_page
        """False if the 304 came from another URL than before, and so says nothing."""


class Validator(NamedTuple):
    request: str
    final_url: str
    header: str
    value: str

    @classmethod
    def of(cls, call: Call, meta: Mapping[str, Any]) -> "Validator | None":
        if call.method != "GET" or dict.get(meta, "status_code") != 200:  # type: ignore[call-overload]
            return None
        headers = meta["headers"]
        if value := headers.get("ETag"):
            header = "If-None-Match"
        # A page that was modified within the second of its response may be so again unnoticed.
        elif (value := headers.get("Last-Modified")) and value != headers.get("Date"):
            header = "If-Modified-Since"
        else:
            return None
        return cls(_request_hash(call), _hash(meta["url"]), header, value)

    def applied_to(self, call: Call) -> Call | None:
        if call.method != "GET" or _request_hash(call) != self.request:
            return None
        return replace(call, headers={**(call.headers or {}), self.header: self.value})

    def confirmed_by(self, meta: Mapping[str, Any]) -> NotModified:
        return NotModified(_hash(meta["url"]) == self.final_url)


def _request_hash(call: Call) -> str:
    return _hash(repr((str(call.url), call.params, call.headers)))


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
