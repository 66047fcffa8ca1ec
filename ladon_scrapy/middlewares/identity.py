"""Default headers, default params and auth, for the origin that the adapter named and no other."""

import io
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import Headers, Response
from w3lib.http import basic_auth_header
lazy import requests
lazy from requests import PreparedRequest

from ladon.networking.urls import with_query
from ladon_scrapy.compat import internals
from ladon_scrapy.downloader.origin import PUBLIC_HEADERS, bind
from ladon_scrapy.downloader.pending import CALL, FOREIGN, WIRE_URL, policy_of

_SIGNED = "ladon_signed_headers"
_ANSWER = "ladon_answers_challenge"


class IdentityMiddleware:
    """In the place of ``DefaultHeadersMiddleware``, which would put a key back after a redirect."""

    reads_setting = True

    def __init__(self, crawler: Crawler) -> None:
        config = policy_of(crawler).config
        project = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS") if self.reads_setting else {}
        headers = Headers({name: value for name, value in project.items() if value is not None})
        self._project = internals.raw_headers(headers)
        headers.update(config.default_headers)
        self._own = internals.raw_headers(headers)
        self._public = {k: v for k, v in self._own.items() if k.lower() in PUBLIC_HEADERS}
        self._params = config.default_params
        self._pair = config.auth if isinstance(config.auth, tuple) else None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        meta, headers = request.meta, request.headers
        pending = meta.get(CALL)
        # A request with no pending is another component's, such as a media pipeline's.
        defaults = self._public if FOREIGN in meta else self._own if pending else self._project
        if headers:
            defaults = {name: values for name, values in defaults.items() if name not in headers}
        internals.put_raw_headers(headers, {name: values[:] for name, values in defaults.items()})
        if WIRE_URL in meta and _ANSWER not in meta:  # an earlier request's
            del meta[WIRE_URL]
        if pending is None or FOREIGN in meta:
            return
        if pair := pending.credentials or self._pair:
            headers.setdefault(b"Authorization", basic_auth(*pair))
        if len(headers) > len(self._public):
            bind(request, pending)
        if self._params and _ANSWER not in meta:
            given = dict(parse_qsl(urlsplit(request.url).query, keep_blank_values=True))
            missing = {name: value for name, value in self._params.items() if name not in given}
            meta[WIRE_URL] = with_query(request.url, missing)


class ConfigIdentityMiddleware(IdentityMiddleware):
    """For a project that has switched the stock one off: the client's config still holds."""

    reads_setting = False


def basic_auth(user: str, password: str) -> bytes:
    """Latin-1 where it can be, as requests sends it."""
    fits = all(ord(character) < 256 for character in user + password)
    return basic_auth_header(user, password, "latin-1" if fits else "utf-8")


class AuthObjectMiddleware:
    """Runs a ``requests`` auth object, and sends its answer to a challenge such as digest's."""

    def __init__(self, auth: Callable[[Any], Any]) -> None:
        self._auth = auth

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        auth = policy_of(crawler).config.auth
        if not callable(auth):
            raise NotConfigured
        return cls(auth)

    def process_request(self, request: Request) -> None:
        meta = request.meta
        if CALL in meta and FOREIGN not in meta and _ANSWER not in meta:
            for name in meta.pop(_SIGNED, ()):  # an earlier attempt's signature
                request.headers.pop(name, None)
            self._copy(self._sign(request), request)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        meta = request.meta
        if meta.pop(_ANSWER, False) or response.status != 401 or _SIGNED not in meta:
            return response
        if FOREIGN in meta or (answer := self._answer(request, response)) is None:
            return response
        again = request.replace(meta={**meta, _ANSWER: True})
        self._copy(answer, again)
        return again

    def process_exception(self, request: Request, exception: Exception) -> None:
        request.meta.pop(_ANSWER, None)

    def _sign(self, request: Request) -> PreparedRequest:
        prepared = PreparedRequest()
        prepared.prepare_method(request.method)
        prepared.prepare_headers(dict(request.headers.to_tuple_list()))
        prepared.prepare_cookies(None)
        prepared.url, prepared.body = request.meta.get(WIRE_URL, request.url), request.body or None
        signed: PreparedRequest = self._auth(prepared) or prepared
        return signed

    def _copy(self, prepared: PreparedRequest, request: Request) -> None:
        before = {name.lower(): value for name, value in request.headers.to_tuple_list()}
        added = {k: v for k, v in prepared.headers.items() if before.get(k.lower()) != v}
        request.headers.update(added)
        bind(request, request.meta[CALL])
        request.meta[_SIGNED] = [*request.meta.get(_SIGNED, ()), *added]
        if prepared.url != request.url:
            request.meta[WIRE_URL] = prepared.url

    def _answer(self, request: Request, response: Response) -> PreparedRequest | None:
        """What the object's response hooks would send next."""
        sent: list[PreparedRequest] = []

        class Outbox:
            def send(self, prepared: PreparedRequest, **_: object) -> requests.Response:
                sent.append(prepared)
                return requests.Response()

        challenge: Any = requests.Response()
        challenge.request, challenge.connection = self._sign(request), Outbox()
        challenge.status_code, challenge.url = response.status, challenge.request.url
        challenge.headers.update(response.headers.to_tuple_list())
        challenge.raw = io.BytesIO()
        for hook in challenge.request.hooks["response"]:
            hook(challenge)
        return sent[-1] if sent else None


class BasicAuthMiddleware(HttpAuthMiddleware):
    everywhere = configured = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware, settings = super().from_crawler(crawler), crawler.settings
        by_spider = hasattr(crawler.spider, "http_user")
        middleware.configured = bool(
            by_spider or settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"]
        )
        middleware.everywhere = not (by_spider or settings["HTTPAUTH_DOMAIN"])
        return middleware

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        meta = request.meta
        # Credentials for no domain in particular are still not for one that a redirect chose.
        by_settings = self.configured and not (self.everywhere and FOREIGN in meta)
        if by_settings or "http_user" in meta or "http_pass" in meta:
            super().process_request(request)
            if pending := meta.get(CALL):
                bind(request, pending)
