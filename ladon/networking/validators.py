"""Conditional requests: how an update learns from a 304 that a page is unchanged.

They serve a stage call that made one GET. One that made several cannot know its second URL without
parsing its first page, so it is made again. Requests are known by a hash, so that no secret in
a URL or a header is stored.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ladon.networking.calls import Call

# Apache adds this to the tag of a page that it compresses, and then does not match that tag.
_COMPRESSED_TAG = re.compile(r'-(?:gzip|br)(?="$)')


class NotModified(BaseException):
    """Unwinds a stage, past its ``except Exception``, before it parses an empty body."""

    def __init__(self, is_same_page: bool) -> None:
        self.is_same_page = is_same_page
        """False if the 304 came from another URL than before, and so says nothing."""


class Validator(NamedTuple):
    request: str
    final_url: str
    header: str
    value: str

    @classmethod
    def of(cls, call: Call, meta: Mapping[str, Any]) -> Validator | None:
        """Of a call that got a 200."""
        # A flag means that a browser or a service made the response, of more than that one page.
        if call.method != "GET" or set(meta.get("flags", ())) - {"cached"}:
            return None
        condition = _condition(meta["headers"])
        return condition and cls(_request_hash(call), _hash(meta["url"]), *condition)

    def applied_to(self, call: Call) -> Call | None:
        if call.method != "GET" or _request_hash(call) != self.request:
            return None
        return replace(call, headers={**(call.headers or {}), self.header: self.value})

    def confirmed_by(self, meta: Mapping[str, Any]) -> NotModified:
        return NotModified(_hash(meta["url"]) == self.final_url)


def _condition(headers: Mapping[str, str]) -> tuple[str, str] | None:
    """The header and the value that ask whether a response is still current."""
    tag, modified = headers.get("ETag"), headers.get("Last-Modified")
    if modified == headers.get("Date"):  # it may be modified again within that second
        modified = None
    if tag and not _COMPRESSED_TAG.search(tag):
        return "If-None-Match", tag
    if modified:
        return "If-Modified-Since", modified
    if tag:
        return "If-None-Match", f"{tag}, {_COMPRESSED_TAG.sub('', tag)}"
    return None


def _request_hash(call: Call) -> str:
    return _hash(repr((str(call.url), call.params, call.headers)))


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
