"""A URL as it goes on the wire."""

import re
from urllib.parse import unquote, urlsplit

from w3lib.url import safe_url_string

from ladon.base.text import redact
from ladon.networking.errors import HttpClientError

MAX_URL_LENGTH = 1_000_000

# A URL that is already as it must go on the wire, which nearly all are.
_CLEAN_URL = re.compile(
    r"https?://[a-z0-9][a-z0-9.-]*(?::\d{1,4}|:[1-5]\d{4})?/[A-Za-z0-9._~!$&()*+,;=:@/?%-]*\Z"
)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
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
