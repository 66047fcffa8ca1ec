"""Credentials stay with their origin, whichever middleware changes a request's URL.

Any header but a few may be a credential. A call remembers which headers it had for which origin,
and the downloader takes them off its requests to any other. A header that a middleware adds for the
new origin, such as a scraping API's key, has another value and so stays.
"""

from urllib.parse import urlsplit

from scrapy import Request

from ladon.networking.urls import host_of
from ladon_scrapy.compat.internals import raw_headers
from ladon_scrapy.downloader.pending import FOREIGN, WIRE_URL, PendingCall

PUBLIC_HEADERS = frozenset(
    {b"accept", b"accept-encoding", b"accept-language", b"content-type", b"range", b"user-agent"}
)
"""The only headers of the user's that go to another origin."""
_UNBOUND = PUBLIC_HEADERS | {b"proxy-authorization"}


def bind(request: Request, pending: PendingCall) -> None:
    """The request's headers, as they are now, belong to the origin that it has now."""
    pending.bound.append((request.url, raw_headers(request.headers)))


def confine(request: Request, pending: PendingCall) -> None:
    """Take off the request whatever belongs to another origin."""
    url, headers = request.url, request.headers
    if not same_origin(pending.url, url):
        request.meta[FOREIGN] = True
        request.meta.pop(WIRE_URL, None)
    for owner, bound in pending.bound:
        if not same_origin(owner, url):
            for name, values in bound.items():
                if name.lower() not in _UNBOUND and name in headers:
                    if kept := [value for value in headers.getlist(name) if value not in values]:
                        headers[name] = kept
                    else:
                        del headers[name]


def same_origin(source: str, target: str) -> bool:
    """The step from http up to https on the default ports counts as staying."""
    if host_of(source) != host_of(target):
        return False
    before, after = urlsplit(source), urlsplit(target)
    return before.scheme == after.scheme or (after.scheme == "https" and after.port in (None, 443))
