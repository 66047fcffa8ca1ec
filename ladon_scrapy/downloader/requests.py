"""A client call as the parts of a Scrapy request."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.settings import BaseSettings
lazy from requests import PreparedRequest

from ladon.base.errors import FatalCallError
from ladon.networking.calls import Call
from ladon.networking.config import HttpClientConfig
from ladon.networking.urls import form_encoded, with_query
from ladon_scrapy.downloader.defaults import HANDLER
from ladon_scrapy.downloader.origin import bind
from ladon_scrapy.downloader.pending import CALL, FIRST_CONTACT, LOWER_MAXSIZE, PendingCall
from ladon_scrapy.downloader.urls import wire_form
from ladon_scrapy.http11.exchange import CONNECT_TIMEOUT, READ_TIMEOUT
from ladon_scrapy.http11.headers import as_bytes, checked_headers

# Keys of a request's meta that only another download handler acts on, and what to do about it.
_HANDLER_KEYS = {
    "playwright": "scrapy-playwright's handler. Use render=True in its place",
    "impersonate": 'scrapy-impersonate\'s handler. Use backend="curl-cffi" in its place',
    "zyte_api": "scrapy-zyte-api's handler. Enable its add-on",
    "zyte_api_automap": "scrapy-zyte-api's handler. Enable its add-on",
}


class RequestBuilder:
    def __init__(
        self, settings: BaseSettings, config: HttpClientConfig, callback: Any, errback: Any
    ) -> None:
        self._callback, self._errback = callback, errback
        self._download_cap = settings.getint("LADON_DOWNLOAD_MAXSIZE")
        self._meta = settings.getdict("LADON_REQUEST_META")
        self._maxsize = self._meta.get("download_maxsize", settings.getint("DOWNLOAD_MAXSIZE"))
        self._verbatim = self._meta.get("verbatim_url")
        self._handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
        self._asks_for_handler = not self._meta.keys().isdisjoint(_HANDLER_KEYS)
        self._is_replay = bool(settings["LADON_REPLAY"])
        total = self._meta.get("download_timeout", settings.getfloat("DOWNLOAD_TIMEOUT"))
        self.timeout: Any = total
        connect, read = config.connect_timeout_seconds, config.read_timeout_seconds
        if connect and read:
            self.timeout, total = (connect, read), max(total, connect + read)
            self._meta |= {CONNECT_TIMEOUT: connect, READ_TIMEOUT: read}
        self._meta |= {"download_timeout": total, "verbatim_url": True}

    def build(self, call: Call, pending: PendingCall, path: Path | None) -> Request:
        verbatim = bool((call.meta or {}).get("verbatim_url", self._verbatim))
        url, pending.credentials = wire_form(call.url, verbatim=verbatim)
        if call.params:
            url, _ = wire_form(with_query(url, call.params), verbatim=verbatim)
        headers = checked_headers(call.headers) if call.headers else None
        body = None
        if call.data is not None or call.json is not None or call.files:
            body, content_type = body_of(call)
            if content_type and all(name.lower() != b"content-type" for name in headers or ()):
                headers = {**(headers or {}), b"Content-Type": content_type}
        meta = {**self._meta, CALL: pending}
        if call.first_contact is not None:
            meta[FIRST_CONTACT] = call.first_contact
        if call.timeout is not None:
            meta |= {"download_timeout": call.timeout, CONNECT_TIMEOUT: None, READ_TIMEOUT: None}
        if not call.allow_redirects:
            meta["dont_redirect"] = True
        if not call.may_retry:
            meta["dont_retry"] = True  # for a project's own retry middleware
        if path is not None:
            meta |= {"body_file": str(path), "download_maxsize": self._download_cap}
        if call.meta:
            meta.update(call.meta)
            if lower := meta.pop(LOWER_MAXSIZE, None):
                meta["download_maxsize"] = min(lower, self._maxsize or lower)
        if call.meta or self._asks_for_handler:
            self._check_handler(url, meta)
        request = Request(
            url,
            self._callback,
            call.method,
            headers,
            body,
            meta=meta,
            dont_filter=True,
            errback=self._errback,
        )
        pending.url = request.url
        if call.headers:
            bind(request, pending)
        return request

    def _check_handler(self, url: str, meta: Mapping[str, Any]) -> None:
        """Our handler would ignore such a key, and fetch another page than the adapter expects."""
        scheme = url.partition(":")[0]
        if self._handlers.get(scheme) != HANDLER or "download_handler" in meta or self._is_replay:
            return
        for key, advice in _HANDLER_KEYS.items():
            if meta.get(key):
                raise FatalCallError(
                    f"a request's meta has {key!r}, which needs {advice}, or set that handler "
                    f"for {scheme} in DOWNLOAD_HANDLERS"
                )


def body_of(call: Call) -> tuple[bytes, bytes | None]:
    """A call's body, and its content type if that follows from how it was given."""
    if call.files:
        return _multipart(call)
    data = call.data
    if data is None or (call.json is not None and not data):
        return json.dumps(call.json, allow_nan=False).encode(), b"application/json"
    if isinstance(data, Mapping | list | tuple):
        return form_encoded(data).encode(), b"application/x-www-form-urlencoded"
    if hasattr(data, "read"):
        data = data.read()
    if not isinstance(data, str | bytes | bytearray):
        raise TypeError(f"data must be text, bytes, a file or form fields, got {type(data)}")
    return as_bytes(data), None


def _multipart(call: Call) -> tuple[bytes, bytes]:
    if call.json is not None or isinstance(call.data, str | bytes) or hasattr(call.data, "read"):
        raise TypeError("files goes with form fields in data, not with json or a whole body")
    prepared: Any = PreparedRequest()
    prepared.prepare(method="POST", url="http://unused", data=call.data, files=call.files)
    # A recording knows a request by its body, so equal uploads must have equal boundaries.
    parts = prepared.body.split(prepared.headers["Content-Type"].rpartition("=")[2].encode())
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode()
    return boundary.join(parts), b"multipart/form-data; boundary=" + boundary
