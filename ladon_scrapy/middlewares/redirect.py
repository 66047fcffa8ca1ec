"""Redirects that leave secrets behind, and that fail with a reason."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from w3lib.url import safe_url_string

from ladon.networking.errors import HttpClientError
from ladon.networking.urls import host_of
from ladon_scrapy.downloader.pending import CALL, FOREIGN, OWN_COOKIE, WIRE_URL
from ladon_scrapy.downloader.urls import wire_form
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.middlewares.identity import PUBLIC_HEADERS

_QUERY = re.compile(r"\?([^#>\s]*)")


class SafeRedirectMiddleware(RedirectMiddleware):
    @classmethod
    def from_crawler(cls, crawler: Any) -> "SafeRedirectMiddleware":
        # The stock one also warns when the Referer middleware is off, as it is here on purpose.
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        if (
            response.status not in self.redirect_http_codes
            and "redirect_http_codes" not in request.meta
        ):
            return response
        location = response.headers.get(b"Location")
        if not location or request.meta.get("dont_redirect"):
            return response
        try:
            # Made safe before the stock middleware sees it, because that logs it.
            target = response.urljoin(safe_url_string(location))
            url, credentials = wire_form(without_secrets(target, request))
            moved = super().process_response(request, response.replace(headers={"Location": url}))
        except IgnoreRequest:
            raise Refused(
                f"a redirect loop: over {self.max_redirect_times} redirects, at {request.url}"
            ) from None
        except (ValueError, HttpClientError) as error:
            raise Refused(f"cannot follow the redirect from {request.url}: {error}") from None
        if not isinstance(moved, Request):
            return response
        moved.meta.pop(WIRE_URL, None)
        if not _same_origin(request.url, url):
            for name in list(moved.headers):
                if name.lower() not in PUBLIC_HEADERS and name.lower() != b"proxy-authorization":
                    del moved.headers[name]
            moved.meta.update({FOREIGN: True, OWN_COOKIE: None})
        if (pending := moved.meta.get(CALL)) and (credentials or FOREIGN in moved.meta):
            pending.credentials = credentials
        return moved


def _same_origin(source: str, target: str) -> bool:
    """The step from http up to https on the default ports counts as staying."""
    host = host_of(source)
    if host != host_of(target):
        return False
    before, after = urlsplit(source), urlsplit(target)
    return before.scheme == after.scheme or (after.scheme == "https" and after.port in (None, 443))


def without_secrets(text: str, source: Request) -> str:
    """A header of the response to ``source``, less the default params that its URLs echo."""
    if WIRE_URL not in source.meta or "?" not in text:
        return text
    secrets = set(_params(source.meta[WIRE_URL])) - set(_params(source.url))

    def cleaned(query: re.Match[str]) -> str:
        kept = [pair for pair in query[1].split("&") if secrets.isdisjoint(_params(f"?{pair}"))]
        return "?" + "&".join(kept) if kept else ""

    return _QUERY.sub(cleaned, text)


def _params(url: str) -> list[tuple[str, str]]:
    return parse_qsl(urlsplit(url).query, keep_blank_values=True)
