"""One page's requests: which are sent, when they have settled, and which failures fail the page."""

import asyncio
import contextvars
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from time import monotonic
from typing import Any

from ladon.base.text import redact
from ladon.networking.calls import Call
from ladon.networking.errors import (
    HttpClientError,
    RenderError,
    RequestFilteredError,
)
from ladon.networking.types import Result
from ladon_scrapy.browser.calls import PageCalls
from ladon_scrapy.browser.deadline import Deadline
from ladon_scrapy.browser.needs import DATA, FailedRequest, Needs
from ladon_scrapy.browser.other_sites import OtherSites
from ladon_scrapy.browser.static_files import StaticFiles, seconds_to_keep
from ladon_scrapy.browser.tab import Event, Tab
from ladon_scrapy.browser.trackers import is_tracker
from ladon_scrapy.downloader.shells import is_html

Fetch = Callable[[Call], Awaitable[Result[Any]]]

_STATIC = ("Script", "Stylesheet")
_MOST_REQUESTS = 2000  # in one step
_MOST_NAVIGATIONS = 20
_POLL_AFTER = 2
"""A request that a page has made this often in one step is a poll, and no more are waited for."""
_DELIVERY_SECONDS = 2.0
"""For the page to take in a response. The browser does not always say that it has."""
_CHANGE_OF_MIND_SECONDS = 2.0
"""A page that cancels a request later than this has timed it out, and will lack its data."""
_HINT = "; if the page does not need it, name it in skip_requests (--skip-requests)"


@dataclass(frozen=True)
class Network:
    """What the pages of a run share."""

    fetch: Fetch
    static_files: StaticFiles
    other_sites: OtherSites
    most_bytes: int
    """Of a rendered page, and of the data that it fetches. 0 is no limit."""


@dataclass
class _Request:
    event: Event
    is_awaited: bool
    started: float
    navigations: int
    """How many the page had made by then."""

    @property
    def url(self) -> str:
        return str(self.event["request"]["url"])

    @property
    def kind(self) -> str:
        return str(self.event["resourceType"])

    @property
    def network_id(self) -> str:
        """Its id where the browser announces it."""
        return str(self.event.get("networkId", ""))

    @property
    def body(self) -> str | None:
        body: str | None = self.event["request"].get("postData")
        return body

    def failure(self, cause: Exception | str, status: int | None = None) -> FailedRequest:
        return FailedRequest(self.network_id, self.kind, self.url, self.body, cause, status)


class Traffic:
    """Listens to a tab while it shows one page."""

    def __init__(
        self,
        tab: Tab,
        network: Network,
        calls: PageCalls,
        document: Result[Any],
        skip: str | None,
        deadline: Deadline,
        fail: Callable[[BaseException], None],
    ) -> None:
        self._tab = tab
        self._network = network
        self._calls = calls
        self._skip = re.compile(skip) if skip else None
        self._deadline = deadline
        self._fail = fail
        self.document = document
        """The response that the tab shows, which changes if a script navigates."""
        self.document_urls: list[str] = []
        self.activity = 0
        """Grows with each request that is waited for."""
        self.mishaps: list[str] = []
        """What went wrong without failing the page. It explains a page that stays empty."""
        self.refused_login: str | None = None
        """A data request to the page's own site that was answered with 401."""
        self._needs = Needs(document)
        self._navigations = 0
        self._data: dict[int, Result[Any]] = {}
        self._data_size = 0
        self._sent = 0
        self._repeats: Counter[Hashable] = Counter()
        self._serving: dict[asyncio.Task[None], _Request] = {}
        self._undelivered: dict[str, Event] = {}
        """How the browser announced each request that it has not yet ended."""
        self._changed = asyncio.Event()

    @property
    def responses(self) -> list[Result[Any]]:
        """The data that the page fetched, in the order in which it asked."""
        return [self._data[number] for number in sorted(self._data)]

    @property
    def has_own_data(self) -> bool:
        """Whether the page's own site has answered a data request well."""
        good = (each.meta for each in self._data.values() if each.meta["status_code"] < 300)
        return any(self._calls.is_own_site(meta["url"]) for meta in good)

    def check_other_sites(self, script_error: str) -> None:
        """Raise if another site has failed a request that the page needs."""
        has_data = any(each.meta["status_code"] < 300 for each in self._data.values())
        for failed in self._needs.failures():
            is_login_check = failed.status == 401 and has_data
            if self._needs.is_needed(failed, script_error) and not is_login_check:
                raise _page_error(_what_failed(failed), failed.cause, _HINT)

    def warn_of_other_sites(self) -> None:
        """The page is taken as whole. If that is wrong, only the user can tell."""
        for failed in self._needs.failures():
            if failed.kind in (*DATA, "Script") and not is_tracker(failed.url):
                self._network.other_sites.warn_once(failed.url, failed.cause)

    def begin_step(self) -> None:
        self._repeats.clear()

    async def settled(self) -> None:
        """Wait until no request is under way, in the client or in the browser."""
        while True:
            self._changed.clear()
            if any(request.is_awaited for request in self._serving.values()):
                await self._changed.wait()
            elif self._undelivered:
                try:
                    await asyncio.wait_for(self._changed.wait(), _DELIVERY_SECONDS)
                except TimeoutError:
                    self._undelivered.clear()
            else:
                return

    def close(self) -> None:
        for task in self._serving:
            task.cancel()

    def announced(self, event: Event) -> None:
        """This comes in order with the replies to steps, where ``paused`` may come later."""
        self._needs.note_announced(event)
        is_pages_own = event.get("loaderId") and event["request"]["url"].startswith("http")
        is_poll = self._repeats[_identity(event["request"])] > _POLL_AFTER
        if is_pages_own and event.get("type") in (*DATA, *_STATIC) and not is_poll:
            self._undelivered[event["requestId"]] = event
            self.activity += 1

    def ended(self, event: Event) -> None:
        announced = self._undelivered.pop(event["requestId"], None)
        self._changed.set()
        if announced is not None and "corsErrorStatus" in event:
            cause = f"CORS refused it ({event['corsErrorStatus']['corsError']})"
            kind, url = announced["type"], announced["request"]["url"]
            body = announced["request"].get("postData")
            self._note_failure(FailedRequest(event["requestId"], kind, url, body, cause))
        if event.get("canceled"):
            for task, request in self._serving.items():
                if request.network_id == event["requestId"]:
                    self._given_up(task, request)

    def opened_socket(self, event: Event) -> None:
        self.mishaps.append(f"WebSockets are not opened ({redact(event['url'])})")

    def paused(self, event: Event) -> None:
        identity = _identity(event["request"])
        self._repeats[identity] += 1
        is_awaited = self._repeats[identity] <= _POLL_AFTER or event["resourceType"] not in DATA
        request = _Request(event, is_awaited, monotonic(), self._navigations)
        if not self._is_wanted(request):
            request.is_awaited = False
            work = self._tab.refuse(event)
        else:
            work = self._serve(request)
            self.activity += is_awaited
            if not is_awaited:
                self._undelivered.pop(request.network_id, None)
        # In no stage call's context: the whole page counts as one call of its stage.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._serving[task] = request
        task.add_done_callback(self._served)

    def _is_wanted(self, request: _Request) -> bool:
        """Only what can change the page's own markup."""
        if request.kind == "Document":
            return bool(request.event["frameId"] == self._tab.main_frame)
        if not self.document_urls:  # the tab's last page made it
            return False
        if self._skip is not None and self._skip.search(request.url):
            return False
        headers = {k.lower(): v for k, v in request.event["request"]["headers"].items()}
        purpose = headers.get("sec-purpose") or headers.get("purpose") or ""
        if "prefetch" in purpose or "next-router-prefetch" in headers:
            return False
        if headers.get("accept", "").startswith(("image/", "text/event-stream")):
            return False
        return request.kind in (*DATA, *_STATIC, "Preflight", "Other")  # a worker's script

    def _served(self, task: asyncio.Task[None]) -> None:
        del self._serving[task]
        self._changed.set()
        error = None if task.cancelled() else task.exception()
        if error is not None:
            self._fail(error)

    def _given_up(self, task: asyncio.Task[None], request: _Request) -> None:
        if not request.is_awaited:
            return
        task.cancel()
        waited = monotonic() - request.started
        if waited > _CHANGE_OF_MIND_SECONDS and request.navigations == self._navigations:
            cause = f"the page gave up on it after {waited:.0f} s"
            self._note_failure(request.failure(cause))

    async def _serve(self, request: _Request) -> None:
        if request.kind == "Document":
            response = await self._navigate(request)
        else:
            response = await self._load(request)
        if response is None:
            await self._tab.refuse(request.event)
        else:
            request_id = request.event["requestId"]
            await self._tab.answer("Fetch.fulfillRequest", requestId=request_id, **response)

    async def _navigate(self, request: _Request) -> Event | None:
        """The first document has been fetched already. A script may go on to others."""
        if self.document_urls:
            self._navigations += 1
            if self._navigations > _MOST_NAVIGATIONS:
                raise RenderError(f"it went to over {_MOST_NAVIGATIONS} other pages in a row")
            result = await self._fetch(request)
            if result.error is not None:
                raise _page_error(f"it went on to {redact(request.url)}", result.error)
            status = result.meta["status_code"]
            if status >= 400:
                raise ErrorPageReached(result)
            if status >= 300:
                return self._calls.response_for(result)
            if not is_html(result):  # a download, which leaves the page as it is
                return None
            self.document = result
            self._needs = Needs(result)
            self._calls.go_to(request.url)
            self._undelivered.clear()
        self.document_urls.append(request.url)
        return self._calls.response_for(self.document, is_document=True)

    async def _load(self, request: _Request) -> Event | None:
        self._sent += 1
        number = self._sent
        if self._repeats.total() > _MOST_REQUESTS:
            raise RenderError(
                f"it made over {_MOST_REQUESTS:,} requests, the last for "
                f"{redact(request.url)}{_HINT}"
            )
        is_own = self._calls.is_own_site(request.url)
        if not is_own:
            self._needs.note_sent(request.event)
        if not is_own and self._network.other_sites.is_silent(request.url):
            self._note_failure(request.failure("its host does not answer"))
            return None
        keep_seconds = 0
        if request.kind in _STATIC:
            key = self._tab.audience, self._calls.page_origin, request.url
            with self._deadline.paused():
                result = await self._network.static_files.get(key, lambda: self._fetch(request))
            keep_seconds = seconds_to_keep(result)
        else:
            result = await self._fetch(request)
        if result.error is not None:
            if not isinstance(result.error, RequestFilteredError):  # that is the user's own choice
                self._note_failure(request.failure(result.error))
            return None
        status = result.meta["status_code"]
        is_data = request.kind in DATA and result.meta["method"] != "OPTIONS"
        if status == 401 and is_data and is_own:
            self.refused_login = redact(request.url)
        elif status >= 400:
            self._note_failure(request.failure(f"HTTP {status}", status))
        elif status < 300 and result.meta["method"] != "OPTIONS":
            self._needs.note_answered(request.kind, request.url, request.body)
        if is_data and not 300 <= status < 400:
            self._keep_data(number, result)
        return self._calls.response_for(result, keep_seconds=keep_seconds)

    async def _fetch(self, request: _Request) -> Result[Any]:
        is_navigation = request.kind == "Document"
        others = self._network.other_sites
        is_other = not (is_navigation or self._calls.is_own_site(request.url))
        is_incidental = is_other and not others.has_answered(request.url)
        if is_incidental and request.kind not in _STATIC and not is_tracker(request.url):
            await self._needs.wait_for_announcement(request.network_id)
            is_incidental = not self._needs.asks_for_data(request.network_id)
        call = self._calls.call_for(
            request.event["request"], is_navigation=is_navigation, is_incidental=is_incidental
        )
        with self._deadline.paused() if request.is_awaited else nullcontext():
            result = await self._network.fetch(call)
        if is_other:
            others.note(request.url, result)
        return result

    def _keep_data(self, number: int, result: Result[Any]) -> None:
        self._data[number] = result
        self._data_size += len(result.value or b"")
        if 0 < self._network.most_bytes < self._data_size:
            raise RenderError(f"its data is over DOWNLOAD_MAXSIZE ({self._network.most_bytes:,})")

    def _note_failure(self, failed: FailedRequest) -> None:
        """A page cannot be whole without its own site's scripts and data."""
        if failed.kind in (*DATA, "Script") and self._calls.is_own_site(failed.url):
            self._fail(_page_error(_what_failed(failed), failed.cause, _HINT))
            return
        self._needs.note_failed(failed)
        if not is_tracker(failed.url) or self._needs.asks_for_data(failed.request_id):
            self.mishaps.append(f"{_what_failed(failed)}: {failed.cause}")


class ErrorPageReached(Exception):
    """A script went on to a page whose status is 400 or above. That is then the call's result."""

    def __init__(self, result: Result[Any]) -> None:
        self.result = result


def _what_failed(failed: FailedRequest) -> str:
    return f"its request for {redact(failed.url)} failed"


def _page_error(what: str, cause: Exception | str, hint: str = "") -> Exception:
    """An error that leaves the leaf pending stays as it is. Any other says which request it was."""
    if isinstance(cause, HttpClientError) and cause.postpones:
        return cause
    error = RenderError(f"{what}: {cause}{hint}")
    error.__cause__ = cause if isinstance(cause, Exception) else None
    return error


def _identity(request: Event) -> Hashable:
    return request["method"], request["url"], request.get("postData")
