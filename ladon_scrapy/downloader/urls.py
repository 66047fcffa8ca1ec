"""A URL as it goes on the wire. ada-url parses it, by the WHATWG standard that browsers follow."""

import re
from urllib.parse import quote, unquote, urlsplit

from ada_url import URL

from ladon.base.text import redact
from ladon.networking.errors import HttpClientError

MAX_URL_LENGTH = 1_000_000

# A URL that parsing would leave as it is, which nearly all are. A property test checks that.
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CLEAN_URL = re.compile(
    rf"https?://(?:(?:[a-z0-9-]++\.)*+[a-z][a-z0-9-]*+|(?:{_OCTET}\.){{3}}{_OCTET})"
    r"(?::(?:[1-9]\d{3}|[1-5]\d{4}))?/(?:[A-Za-z0-9._~!$&()*+,;=:@/?-]++|%(?!2[eE])[0-9A-Fa-f]{2})*+\Z",
    re.ASCII,
)
_PARTS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):(//[^/?#\\]+)?([^#]*)")
# Browsers leave these in a path or query, but RFC 3986 forbids them and some servers answer 400.
_NOT_IN_A_URI = re.compile(r"[\[\\\]^`{|}]|%(?![0-9A-Fa-f]{2})")
_BREAKS_THE_REQUEST_LINE = re.compile(r"[\0- \x7f]")


def wire_form(url: object, *, verbatim: bool = False) -> tuple[str, tuple[str, str] | None]:
    """The URL encoded once and without its fragment, and the credentials taken out of it.

    With ``verbatim``, the path and query stay as given, but for spaces and control characters.
    """
    if not isinstance(url, str):
        if url is None or isinstance(url, bytes | int):
            raise HttpClientError(f"a URL must be text, got {url!r}")
        url = str(url)
    if len(url) > MAX_URL_LENGTH:
        raise HttpClientError(f"the URL is over {MAX_URL_LENGTH:,} characters long")
    if is_clean(url):
        return url, None
    try:
        return _parsed(url.strip(), verbatim)
    except ValueError as error:
        raise HttpClientError(f"invalid URL {redact(url)[:200]!r}: {error}") from None


def is_clean(url: str) -> bool:
    """A quick test that most URLs pass, if parsing would leave them as they are."""
    return _CLEAN_URL.match(url) is not None and "/." not in url and "xn--" not in url


def _parsed(url: str, verbatim: bool) -> tuple[str, tuple[str, str] | None]:
    given = _PARTS.match(url)
    # The standard would take the path of "https:///path" for its host.
    if given is None or not (given[2] or given[1] in ("file", "data")):
        raise ValueError("it has no scheme and host, such as https://example.com")
    if given[1].lower() not in ("http", "https"):
        raise ValueError(f"the scheme {given[1]}: is refused; use http or https")
    try:
        parsed = URL(url)
    except ValueError as error:
        urlsplit(url).port  # noqa: B018  (it names a bad port or IPv6 address, and ada does not)
        raise (
            error if isinstance(error, UnicodeError) else ValueError("its host is not valid")
        ) from None
    if parsed.port == "0":
        raise ValueError("its port is 0")
    if verbatim:
        target, unsafe = "/" + given[3].removeprefix("/"), _BREAKS_THE_REQUEST_LINE
    else:
        # Not pathname + search, which would lose the "?" of an empty query.
        target, unsafe = "/" + parsed.href.partition("#")[0].split("/", 3)[3], _NOT_IN_A_URI
    target = unsafe.sub(lambda character: quote(character[0]), target)
    credentials = unquote(parsed.username), unquote(parsed.password)
    return f"{parsed.protocol}//{parsed.host}{target}", credentials if any(credentials) else None
