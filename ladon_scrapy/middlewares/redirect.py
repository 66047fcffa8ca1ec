"""Redirects that log no secret, and that fail with a reason."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.referer import RefererMiddleware
from w3lib.url import safe_url_string

from ladon.networking.errors import HttpClientError
from ladon_scrapy.downloader.pending import CALL, FOREIGN, WIRE_URL
from ladon_scrapy.downloader.urls import wire_form
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.middlewares.identity import basic_auth

_QUERY = re.compile(r"\?([^#>\s]*)")


class SafeRedirectMiddleware(RedirectMiddleware):
    @classmethod
    def from_crawler(cls, crawler: Any) -> SafeRedirectMiddleware:
        # The stock one also warns when the Referer middleware is off, as it is here on purpose.
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def handle_referer(self, request: Request, response: Response) -> None:
        """A call's own ``Referer`` stays, until the request leaves the origin."""
        pending = request.meta.get(CALL)
        given = (pending and pending.call.headers) or {}
        if FOREIGN not in request.meta and any(str(name).lower() == "referer" for name in given):
            return
        request.headers.pop(b"Referer", None)
        if referer := self.crawler.get_spider_middleware(RefererMiddleware):
            referer.get_processed_request(request, response)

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
        if (pending := request.meta.get(CALL)) is not None and pending.first_request is None:
            pending.first_request = request
        if credentials:
            moved.headers[b"Authorization"] = basic_auth(*credentials)
        return moved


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
