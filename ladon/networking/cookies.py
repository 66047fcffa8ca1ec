"""The jar behind ``client.cookies``. It is imported on first use, because requests is slow to."""

import re
from collections.abc import Iterable, Iterator
from http.cookiejar import Cookie
from http.cookiejar import CookieJar as StandardJar
from itertools import count
from typing import Any
from urllib.request import Request

from requests.cookies import RequestsCookieJar

from ladon.networking.urls import host_of, without_port

_NOT_IN_A_VALUE = re.compile(r"[;\r\n\0]")
_CREATED = "ladon_creation_index"
_creation_indexes = count()


class CookieJar(RequestsCookieJar):
    """The jar of requests, but each cookie must have a domain, and any thread may use it.

    Values are UTF-8. Other bytes are kept as lone surrogates, and are sent back as they came.
    """

    _cookies: dict[str, dict[str, dict[str, Cookie]]]
    _cookies_lock: Any

    def set(self, name: str, value: Any, **attributes: Any) -> Cookie | None:
        """Set a cookie for ``domain`` and its subdomains. A value of ``None`` removes it."""
        if isinstance(value, str) and (_NOT_IN_A_VALUE.search(name + value) or "=" in name):
            raise ValueError(f"the cookie {name!r} holds a ';', a line break, or '=' in its name")
        if isinstance(value, bytes | int | float):
            raise TypeError(f"the cookie {name!r} must be text, got {type(value).__name__}")
        if domain := attributes.get("domain"):
            attributes["domain"] = _as_stored(domain)
        cookie: Cookie | None = super().set(name, value, **attributes)
        return cookie

    def set_cookie(self, cookie: Cookie, *args: Any, **kwargs: Any) -> None:
        if not (cookie.domain or "").strip("."):
            raise ValueError(
                f"the cookie {cookie.name!r} needs a domain, or it would go to every host: "
                f'use cookies.set({cookie.name!r}, value, domain="example.com")'
            )
        with self._cookies_lock:
            old = self._cookies.get(cookie.domain, {}).get(cookie.path, {}).get(cookie.name)
            setattr(cookie, _CREATED, getattr(old, _CREATED, next(_creation_indexes)))
            # Not the method of requests, which deletes the escaped quotes in a value.
            StandardJar.set_cookie(self, cookie)

    def _find_no_duplicates(
        self, name: str, domain: str | None = None, path: str | None = None
    ) -> str:
        """Behind ``jar[name]`` and ``get``."""
        value: str = super()._find_no_duplicates(name, domain and _as_stored(domain), path)  # type: ignore[misc]
        return value

    def _cookie_attrs(self, cookies: list[Cookie]) -> list[str]:
        """RFC 6265, section 5.4: oldest first. The base class then sorts by path length."""
        cookies.sort(key=lambda cookie: getattr(cookie, _CREATED, -1))
        return super()._cookie_attrs(cookies)  # type: ignore[misc, no-any-return]

    def __iter__(self) -> Iterator[Cookie]:  # type: ignore[override]
        with self._cookies_lock:
            return iter(list(StandardJar.__iter__(self)))

    def parse(self, url: str, set_cookie_values: Iterable[bytes]) -> list[Cookie]:
        """The cookies in ``Set-Cookie`` headers. Those that they expire are removed at once."""
        response: Any = _Response(set_cookie_values)
        with self._cookies_lock:
            cookies = list(self.make_cookies(response, Request(url)))
        for cookie in cookies:
            cookie.name, cookie.value = (
                _as_utf8(cookie.name),
                cookie.value and _as_utf8(cookie.value),
            )
        return cookies

    def receive(self, url: str, set_cookie: bytes) -> None:
        """Take a ``Set-Cookie`` header, as if a response from this URL had it."""
        for cookie in self.parse(url, [set_cookie]):
            self.set_cookie_if_ok(cookie, Request(url))


class _Response:
    """As much of a response as ``http.cookiejar`` reads."""

    def __init__(self, values: Iterable[bytes]) -> None:
        # Parsed as ASCII, or a value would lose the Unicode spaces at its ends.
        self._values = [value.decode("ascii", "surrogateescape") for value in values]

    def info(self) -> _Response:
        return self

    def get_all(self, name: str, default: list[str]) -> list[str]:
        return self._values if name == "Set-Cookie" else default


def _as_utf8(text: str) -> str:
    return text.encode("ascii", "surrogateescape").decode("utf-8", "surrogateescape")


def _as_stored(domain: str) -> str:
    """``http.cookiejar`` ignores ports, and files a name without a dot under ``.local``."""
    name = without_port(host_of(domain))
    return name if "." in name.lstrip(".") or not name.strip(".") else f"{name}.local"
