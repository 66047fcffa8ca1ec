"""The client's cookies as a page's scripts see them, and the cookies that those scripts write."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import urlsplit

from ladon.networking.cookies import CookieJar
from ladon_scrapy.compat.cookies import suffix_list

_DOMAIN = re.compile(r";\s*domain\s*=\s*([^;\s]*)", re.I)


def site_of(url: str) -> str:
    """The domain that was registered, or else the host. Browsers share cookies within one."""
    return _site_of_name(urlsplit(url).hostname or "")


@lru_cache(maxsize=4096)
def _site_of_name(name: str) -> str:
    parts = suffix_list()(name)
    if not parts.suffix:  # an address, or a name such as shop.test that the list does not cover
        is_address = ":" in name or name.replace(".", "").isdigit()
        return name if is_address else ".".join(name.split(".")[-2:])
    return f"{parts.domain}.{parts.suffix}"


class PageCookies:
    """The client's jar adds its own to each request, so the browser's copies are never sent."""

    def __init__(self, jar: CookieJar | None) -> None:
        """``jar`` is ``None`` for a call that does not use the client's default one."""
        self._jar = jar
        self._copies: set[str] = set()

    def readable_at(self, url: str) -> Iterator[str]:
        """``Set-Cookie`` values that show the jar to a page, which may need a CSRF token."""
        name = urlsplit(url).hostname or ""
        for cookie in self._jar or ():
            domain = cookie.domain.lstrip(".")
            is_here = f"{name}.local" == domain or f".{name}".endswith(f".{domain}")
            is_hidden = any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly", "HTTPOnly")))
            if is_here and not is_hidden and not cookie.is_expired():
                secure = "; Secure" if cookie.secure else ""
                yield f"{cookie.name}={cookie.value or ''}; Path={cookie.path}{secure}"

    def note_copy(self, set_cookie: str) -> None:
        """The browser is being given a cookie that the jar has."""
        self._copies.add(set_cookie.partition(";")[0].strip())

    def written_by_scripts(self, cookie_header: str) -> str:
        pairs = cookie_header.split("; ")
        return "; ".join(pair for pair in pairs if pair not in self._copies)

    def keep(self, url: str, written: Iterable[str]) -> None:
        """Put what a page assigned to ``document.cookie`` in the jar."""
        if self._jar is None:
            return
        for line in written:
            domains = (domain.lstrip(".").lower() for domain in _DOMAIN.findall(line))
            is_own = all(_site_of_name(domain) == site_of(url) for domain in domains)
            if is_own and "=" in line and line.isprintable():
                self._jar.receive(url, line.encode())
