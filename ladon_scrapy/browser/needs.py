"""Which requests to other sites a page needs: those for its API and its CDN, and no tracker's."""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

import turbohtml

from ladon.networking.errors import RobotsBlockedError
from ladon.networking.types import Result
from ladon_scrapy.browser.cookies import site_of
from ladon_scrapy.browser.tab import Event
from ladon_scrapy.browser.trackers import is_tracker

DATA = ("XHR", "Fetch")

_ANNOUNCEMENT_SECONDS = 0.5
"""For the page's process to announce a request that is paused. It announces none of a worker."""
_AWAITED_SCRIPTS = "script[src]:not([async]), script[src][type=module i]"
_QUERY_IN_PATH = re.compile(r"\b(?:graphql|gql|query|queries|rpc|_?m?search)\b", re.I)
_QUERY_IN_BODY = re.compile(r'\A\[?\s*\{\s*"(?:query|operationName|variables|jsonrpc)"')


@dataclass(frozen=True)
class FailedRequest:
    request_id: str
    """The browser's, under which it announced the request."""
    kind: str
    url: str
    body: str | None
    cause: Exception | str
    status: int | None = None

    @property
    def is_lasting(self) -> bool:
        """Whether asking again would change nothing."""
        is_disallowed = isinstance(self.cause, RobotsBlockedError) and self.cause.is_disallowed
        return is_disallowed or self.status in (404, 410)


class Needs:
    """What one document has asked of other sites, and which of that has failed."""

    def __init__(self, document: Result[Any]) -> None:
        self._document = document
        self._announced: dict[str, Event] = {}
        self._arrivals: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._unreadable: set[str] = set()
        self._failed: dict[tuple[str, str | None], FailedRequest] = {}

    def note_announced(self, event: Event) -> None:
        """The first announcement names the script. A redirect's does not always."""
        self._announced.setdefault(event["requestId"], event)
        self._arrivals[event["requestId"]].set()

    async def wait_for_announcement(self, request_id: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANNOUNCEMENT_SECONDS):
                await self._arrivals[request_id].wait()
                await self._arrivals[self._past_preflight(request_id)].wait()

    def note_sent(self, event: Event) -> None:
        """A request whose answer a script may read names its origin to another site."""
        if "origin" not in map(str.lower, event["request"]["headers"]):
            self._unreadable.add(event.get("networkId", ""))

    def note_answered(self, kind: str, url: str, body: str | None) -> None:
        """The page may have asked again, or have taken a library from another place."""
        self._failed.pop((url, body), None)
        for failed in self.failures() if kind == "Script" else ():
            if failed.kind == "Script" and _file_name(failed.url) == _file_name(url):
                del self._failed[failed.url, failed.body]

    def note_failed(self, failed: FailedRequest) -> None:
        self._failed.setdefault((failed.url, failed.body), failed)

    def failures(self) -> list[FailedRequest]:
        return list(self._failed.values())

    def is_needed(self, failed: FailedRequest, script_error: str) -> bool:
        if is_tracker(failed.url):
            return False
        if failed.kind != "Script":
            return self.asks_for_data(failed.request_id)
        if failed.url in script_error:  # a module or a chunk that the page could not import
            return True
        announced = self._announced.get(failed.request_id)
        first_url = announced["request"]["url"] if announced else failed.url
        # Old sites name scripts that no visitor has had for years, and work without them.
        return first_url in self._scripts and (bool(script_error) or not failed.is_lasting)

    def asks_for_data(self, request_id: str) -> bool:
        """Whether the page's own code made the request to read something, and not to report."""
        request_id = self._past_preflight(request_id)
        event = self._announced.get(request_id)
        if event is None or event.get("type") not in DATA or request_id in self._unreadable:
            return False
        frames = event["initiator"].get("stack", {}).get("callFrames", ())
        callers = {site_of(frame["url"]) for frame in frames if frame["url"].startswith("http")}
        return _is_query(event["request"]) and callers <= self._sites_of_own_code

    def _past_preflight(self, request_id: str) -> str:
        """A preflight stands for the request for which it asks leave."""
        initiator = self._announced.get(request_id, {}).get("initiator", {})
        return str(initiator.get("requestId", request_id))

    @cached_property
    def _scripts(self) -> set[str]:
        """Those that the markup loads in order. Trackers and widgets are nearly always async."""
        tree = turbohtml.parse(self._document.value or b"", positions=False, scripting=True)
        base = tree.select_one("base[href]")
        base_href = "" if base is None else base.attr("href") or ""
        urls: set[str] = set()
        for script in tree.select(_AWAITED_SCRIPTS):
            with suppress(ValueError):
                base_url = urljoin(self._document.meta["url"], base_href)
                urls.add(urljoin(base_url, (script.attr("src") or "").strip()))
        return {url for url in urls if not is_tracker(url)}

    @cached_property
    def _sites_of_own_code(self) -> set[str]:
        return set(map(site_of, [self._document.meta["url"], *self._scripts]))


def _is_query(request: Event) -> bool:
    if request["method"] != "POST":
        return bool(request["method"] == "GET")
    in_path = _QUERY_IN_PATH.search(urlsplit(request["url"]).path)
    return bool(in_path or _QUERY_IN_BODY.match(request.get("postData", "")))


def _file_name(url: str) -> str:
    return urlsplit(url).path.rpartition("/")[2]
