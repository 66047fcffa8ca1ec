"""A client call as the parts of a Scrapy request."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from w3lib.url import safe_url_string

from ladon.networking.calls import Call
from ladon.networking.errors import HttpClientError
from ladon.networking.urls import form_encoded, redact

MAX_URL_LENGTH = 1_000_000

# A URL that is already as it must go on the wire, which nearly all are.
_CLEAN_URL = re.compile(
    r"https?://[a-z0-9][a-z0-9.-]*(?::\d{1,4}|:[1-5]\d{4})?/[A-Za-z0-9._~!$&()*+,;=:@/?%-]*\Z"
)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_HEADER_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z")
_HOST = re.compile(r"[a-z0-9_.:%-]+\Z")


def wire_form(url: object) -> tuple[str, tuple[str, str] | None]:
    """The URL encoded once and without its fragment, and the credentials taken out of it."""
    if not isinstance(url, str):
        if url is None or isinstance(url, bytes | int):
            raise HttpClientError(f"a URL must be text, got {url!r}")
        url = str(url)
    if len(url) > MAX_URL_LENGTH:
        raise HttpClientError(f"the URL is over {MAX_URL_LENGTH:,} characters long")
    if _CLEAN_URL.match(url) and "/." not in url and not _STRAY_PERCENT.search(url):
        return url, None
    shown = redact(url)[:200]
    try:
        given = urlsplit(url.strip())
        if not given.scheme or (not given.netloc and given.scheme not in ("file", "data")):
            raise ValueError("it has no scheme and host, such as https://example.com")
        if given.scheme not in ("http", "https"):
            raise ValueError(f"the scheme {given.scheme}: is refused; use http or https")
        address = given._replace(netloc=given.netloc.rpartition("@")[2], fragment="").geturl()
        parts = urlsplit(safe_url_string(_STRAY_PERCENT.sub("%25", address)))
        if not _HOST.match(parts.hostname or "") or parts.port == 0:
            raise ValueError("its host is not valid")
    except ValueError as error:
        raise HttpClientError(f"invalid URL {shown!r}: {error}") from None
    parts = parts._replace(path=_without_dots(parts.path))
    if given.username is None:
        return parts.geturl(), None
    return parts.geturl(), (unquote(given.username), unquote(given.password or ""))


def _without_dots(path: str) -> str:
    """RFC 3986, section 5.2.4. robots.txt must be asked about the path that the server reads."""
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments and segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


def checked_headers(headers: Mapping[Any, Any]) -> dict[bytes, bytes]:
    checked = {}
    for name, value in headers.items():
        if value is None:
            continue
        key, text = _bytes(name), _bytes(value)
        if not _HEADER_NAME.match(key):
            raise HttpClientError(f"{name!r} is not a valid header name")
        if b"\r" in text or b"\n" in text or b"\0" in text:
            raise HttpClientError(f"the value of the header {name} holds a line break or NUL")
        checked[key] = text
    return checked


def body_of(call: Call) -> tuple[bytes, bytes | None]:
    """A POST's body, and its content type if that follows from how it was given."""
    data = call.data
    if data is None or (call.json is not None and not data):
        if call.json is None:
            return b"", None
        return json.dumps(call.json, allow_nan=False).encode(), b"application/json"
    if isinstance(data, Mapping | list | tuple):
        return form_encoded(data).encode(), b"application/x-www-form-urlencoded"
    if hasattr(data, "read"):
        data = data.read()
    if not isinstance(data, str | bytes | bytearray):
        raise TypeError(f"data must be text, bytes, a file or form fields, got {type(data)}")
    return _bytes(data), None


def _bytes(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode()
