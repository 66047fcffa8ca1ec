"""A request of the browser's as a call of the client, and its result as the browser's response."""

from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import urlsplit

from ladon.networking.calls import Call
from ladon.networking.types import Result
from ladon_scrapy.browser.cookies import PageCookies, site_of
from ladon_scrapy.browser.tab import Event
from ladon_scrapy.downloader.origin import same_origin
from ladon_scrapy.downloader.pending import CAUSED_BY, FOREIGN, INCIDENTAL, LOWER_MAXSIZE
from ladon_scrapy.downloader.probes import origin_of
from ladon_scrapy.downloader.urls import wire_form

# The client says who it is and what it can decode.
_CLIENT_HEADERS = ("user-agent", "accept-encoding", "accept-language", "sec-ch-", "cookie")
# These describe the transfer that the client has ended, or would have the browser act by itself.
_NOT_FOR_THE_BROWSER = frozenset(
    {
        "age",
        "cache-control",
        "content-disposition",
        "content-encoding",
        "content-length",
        "date",
        "etag",
        "expires",
        "last-modified",
        "link",
        "strict-transport-security",
        "transfer-encoding",
        "www-authenticate",
    }
)


class PageCalls:
    """Decides which of the adapter's secrets and cookies go with each request of one page."""

    def __init__(self, call: Call, url: str, cookies: PageCookies) -> None:
        self._call = call
        self._cookies = cookies
        self._named_url, self._credentials = wire_form(call.url)
        self._has_left = False
        self.go_to(url)

    def go_to(self, url: str) -> None:
        """The tab shows this document from now on."""
        self._page_url = url
        self.page_origin = origin_of(url)
        self._site = site_of(url)
        self._has_left |= not same_origin(self._named_url, url)

    def is_own_site(self, url: str) -> bool:
        return site_of(url) == self._site

    def has_secrets_for(self, url: str) -> bool:
        """As after a redirect, they go only to the named origin, and never at another's bidding."""
        return not self._has_left and same_origin(self._named_url, url)

    def call_for(self, request: Event, *, is_navigation: bool, is_incidental: bool) -> Call:
        given, url = self._call, request["url"]
        uses_jar = self.is_own_site(url) or (is_navigation and request["method"] == "GET")
        meta = {**(given.meta or {}), CAUSED_BY: self._page_url}
        meta.pop(LOWER_MAXSIZE, None)
        headers = self._page_headers(request["headers"], uses_jar)
        if not uses_jar:
            meta["dont_merge_cookies"] = True
        if is_incidental:
            meta[INCIDENTAL] = True
        if self.has_secrets_for(url):
            url = self._with_credentials(url)
            headers = _with_own_headers(headers, given)
        else:
            meta[FOREIGN] = True
        parts = request.get("postDataEntries") or ()
        body = b"".join(b64decode(part.get("bytes", "")) for part in parts)
        return Call(
            request["method"],
            url,
            to_disk=False,
            headers=headers,
            data=body or None,
            timeout=given.timeout,
            allow_redirects=False,  # the browser must see each hop, to keep origins apart
            meta=meta,
            first_contact=given.first_contact,
        )

    def _page_headers(self, sent: dict[str, str], uses_jar: bool) -> dict[str, str]:
        sent = {name.lower(): value for name, value in sent.items()}
        headers = {name: sent[name] for name in sent if not name.startswith(_CLIENT_HEADERS)}
        cookie = sent.get("cookie", "")
        if uses_jar:
            cookie = self._cookies.written_by_scripts(cookie)
        if cookie:
            headers["cookie"] = cookie
        return headers

    def _with_credentials(self, url: str) -> str:
        """With the user and password that were in the adapter's URL."""
        if self._credentials is None or "@" in urlsplit(url).netloc:
            return url
        user_and_password = urlsplit(str(self._call.url).strip()).netloc.rpartition("@")[0]
        return url.replace("://", f"://{user_and_password}@", 1)

    def response_for(
        self, result: Result[Any], *, keep_seconds: int = 0, is_document: bool = False
    ) -> Event:
        """The parameters of ``Fetch.fulfillRequest``."""
        url, given = result.meta["url"], result.meta["headers"]
        lines = [line for line in given.lines() if line[0].lower() not in _NOT_FOR_THE_BROWSER]
        # Not no-store, under which a response that the page does not read never counts as ended.
        lines.append(("Cache-Control", f"max-age={keep_seconds}" if keep_seconds else "no-cache"))
        if keep_seconds:
            lines = [line for line in lines if line[0].lower() != "set-cookie"]
        if is_document:
            lines[:0] = [("Set-Cookie", _as_sent(line)) for line in self._cookies.readable_at(url)]
            if "Content-Type" not in given:
                lines.append(("Content-Type", "text/html"))
        for name, value in lines:
            if name.lower() == "set-cookie":
                self._cookies.note_copy(value.encode("latin-1").decode(errors="replace"))
        head = "\0".join(f"{name}: {value}" for name, value in lines).encode("latin-1")
        body = result.value if isinstance(result.value, bytes) else b""  # HEAD has none
        return {
            "responseCode": result.meta["status_code"],
            "responsePhrase": result.meta["reason"] or "Unknown",
            "binaryResponseHeaders": b64encode(head).decode(),
            "body": b64encode(body).decode(),
        }


def _with_own_headers(headers: dict[str, str], call: Call) -> dict[str, str]:
    """The call's headers, such as a token, under those that the page has set."""
    own = {str(name).lower(): value for name, value in (call.headers or {}).items()}
    if "cookie" in own and "cookie" in headers:
        headers["cookie"] = f"{own['cookie']}; {headers['cookie']}"
    return own | headers


def _as_sent(text: str) -> str:
    """As the value of a header that arrived in UTF-8."""
    return text.encode(errors="surrogateescape").decode("latin-1")
