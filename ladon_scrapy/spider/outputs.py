"""A stage call's requests, records and exceptions as the output of its current response.

That is its own latest response, or else the one that its ref came from. A request with neither is
a start request.
"""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings

from ladon.engine.calls import CallResult, Ending, StageCall, raised
from ladon.engine.executor import MakeAttempt
from ladon.engine.listener import Undelivered, is_expected
from ladon.networking.tracker import ResponseTracker
from ladon_scrapy.compat.spider_middlewares import drop_stock_spider_middlewares
from ladon_scrapy.downloader.defaults import FORCED
from ladon_scrapy.downloader.pending import CALL, PendingCall
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.bodies import BodyStore, with_body
from ladon_scrapy.spider.open_leaf import Element, OpenLeaf
from ladon_scrapy.spider.passes import BypassMiddleware, Pass, layers_of

_MOST_ATTEMPTS = 100
_BYPASS = f"{BypassMiddleware.__module__}.{BypassMiddleware.__name__}"
_STOCK_SWITCHES = (
    "DEPTH_LIMIT",
    "DEPTH_PRIORITY",
    "DEPTH_STATS_VERBOSE",
    "REFERER_ENABLED",
    "STICKY_META_KEYS",
    "URLLENGTH_LIMIT",
)


def choose_spider_middlewares(settings: BaseSettings) -> None:
    """With none of the project's own, and the stock ones idle, there is no chain to go through."""
    base = settings["SPIDER_MIDDLEWARES_BASE"]
    is_chosen = bool(settings.getdict("SPIDER_MIDDLEWARES")) or any(
        not str(path).startswith("scrapy.") for path in base
    )
    if is_chosen or any(
        settings.getpriority(name) and settings[name] not in (None, 0, "0", "False", [])
        for name in _STOCK_SWITCHES
    ):
        settings.set("URLLENGTH_LIMIT", 0, "default")  # APIs take longer URLs than its default
        settings.set("HTTPERROR_ALLOW_ALL", True, FORCED)  # an adapter sees every status
        base[_BYPASS] = -(10**9)
    else:
        drop_stock_spider_middlewares(settings)


class Rerun(BaseException):
    """A spider middleware wants a page fetched again, so the call must be made again."""

    def __init__(self, request: Request) -> None:
        self.request = request


@dataclass(slots=True, eq=False)
class Attempt:
    """Where one attempt of a stage call stands with the spider middlewares."""

    call: StageCall
    response: Response | None
    """Its current response."""
    resend: Request | None = None
    """The request of a ``Rerun``, to be sent when the stage asks for that page."""
    unpassed: list[Response] = field(default_factory=list)
    """Its responses whose output the middlewares have yet to see."""
    extras: list[object] = field(default_factory=list)
    """The items that they added."""
    offered: BaseException | None = None
    """The exception that they have seen."""
    has_ended: bool = False


ATTEMPT: ContextVar[Attempt | None] = ContextVar("ladon_attempt", default=None)
"""The attempt to which a request belongs. Tasks that a stage starts inherit it."""


class Outputs:
    """The executor's supervisor, and the bridge's router."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._layers = layers_of(crawler)
        self.has_middlewares = crawler.get_spider_middleware(BypassMiddleware) is not None
        self.held = [layer.held for layer in self._layers if not layer.is_stock]
        self._bodies = BodyStore() if self.held else None
        self._callers: dict[PendingCall, Attempt] = {}
        self._deepest = -1
        self._tasks: set[asyncio.Task[None]] = set()

    async def supervise(self, call: StageCall, make_attempt: MakeAttempt) -> CallResult:
        """Make a call, again if a middleware asks, and pass what it gave through them."""
        resend = None
        for _ in range(_MOST_ATTEMPTS):
            attempt = Attempt(call, cast("Response | None", call.response), resend)
            try:
                ATTEMPT.set(attempt)
                try:
                    result = await make_attempt(call)
                finally:
                    ATTEMPT.set(None)
                    attempt.has_ended = True
                if self.has_middlewares:
                    return await self._conclude(attempt, result)
                return result._replace(response=attempt.response)
            except Rerun as rerun:
                call, resend = call._replace(validator=None), rerun.request
        error = RuntimeError(f"a middleware asked for the page {_MOST_ATTEMPTS} times")
        return raised(call, ResponseTracker(), error)._replace(response=call.response)

    async def schedule(self, request: Request, pending: PendingCall) -> Request | None:
        """The request as the middlewares leave it, or ``None`` if they filter it out."""
        attempt, response = ATTEMPT.get(), None
        if attempt is not None:
            response = attempt.response
            self._callers[pending] = attempt
            again = attempt.resend
            if again is not None and again.meta[CALL].call == pending.call:
                attempt.resend = None
                return again.replace(meta={**again.meta, CALL: pending})
        request.parent_id = response.request.id if response and response.request else None
        if not self.has_middlewares:
            self._mark(request, response)
            return request
        requests, error = await self._send(attempt, [Element(request)], is_start=response is None)
        ours = _find_request(requests, request, pending)
        pending.was_filtered = ours is None
        await self._crawl(attempt, [other for other in requests if other is not ours])
        if error is not None:
            if attempt is not None:
                attempt.offered = error
            raise error
        return ours

    def _mark(self, request: Request, response: Response | None) -> None:
        """All that the stock middlewares do under default settings."""
        if response is None:
            request.meta.setdefault("is_start_request", True)
            return
        depth = response.meta.setdefault("depth", 0) + 1
        if request.meta.pop("depth_reset", False):
            depth = 0
        request.meta["depth"] = depth
        if depth > self._deepest:
            self._deepest = depth
            self._crawler.stats.max_value("request_depth_max", depth)

    def responded(self, pending: PendingCall, response: Response) -> None:
        """Make this its call's current response."""
        attempt = self._callers.get(pending)
        if attempt is not None and not attempt.has_ended:
            attempt.response = response
            if self.has_middlewares:
                attempt.unpassed.append(response)

    def forget(self, pending: PendingCall) -> None:
        self._callers.pop(pending, None)

    async def handles(self, response: Response, error: Exception) -> bool:
        """Offer an exception of ``process_spider_input`` to the middlewares."""
        attempt = ATTEMPT.get()
        if attempt is not None:
            attempt.response = response
            attempt.offered = error
        current = Pass(self._layers, response)
        unhandled = await current.run([], error)
        self._keep_extras(attempt, current.extras, response)
        await self._crawl(attempt, current.requests)
        return unhandled is None or isinstance(error, IgnoreRequest)

    async def _conclude(self, attempt: Attempt, result: CallResult) -> CallResult:
        """Pass a call's records, or its exception, through the middlewares."""
        role, owner = attempt.call.stage.role, OpenLeaf()
        items = [Element(as_item(each), owner, each) for each in result.records if each is not None]
        owner.missing = len(items)
        bug = _bug_of(result, attempt)
        requests, error = await self._send(attempt, items, bug, owner=owner)
        if bug is not None and error is None:
            result = CallResult(Ending.SKIPPED, result.log)
        elif bug is not None:
            result = result._replace(error=error)
        elif error is not None and result.ending is Ending.RETURNED:
            ending = Ending.FATAL if role == "discover" else Ending.FAILED
            result = CallResult(ending, result.log, error=error, failed_in="middleware")
            await owner.fail(Undelivered("middleware", error))
        await self._crawl(attempt, requests)
        extras = attempt.extras
        if role == "consume" and result.ending not in (Ending.RETURNED, Ending.SKIPPED):
            await self._to_scrapy(extras, attempt.response)  # they have no leaf to be saved with
            extras = []
        return result._replace(response=attempt.response, extras=extras, open_leaf=owner)

    async def _send(
        self,
        attempt: Attempt | None,
        elements: list[Element],
        error: Exception | None = None,
        *,
        is_start: bool = False,
        owner: OpenLeaf | None = None,
    ) -> tuple[list[Request], Exception | None]:
        """Make a pass for the current response, after any that the earlier ones lack.

        Returns the requests that came out, and the first exception that nothing handled.
        """
        response: Response | None = None
        unpassed: list[Response] = []
        if attempt is not None:
            response, unpassed = attempt.response, attempt.unpassed
            attempt.unpassed = []
        requests: list[Request] = []
        unhandled = None
        is_first = False
        for earlier in unpassed:
            if earlier is response:
                is_first = True
                continue
            current = Pass(self._layers, earlier, is_first=True)
            raised_there = await current.run([])
            unhandled = unhandled or raised_there
            requests += current.requests
            self._keep_extras(attempt, current.extras, earlier)
        if elements or error or is_first:
            if self._bodies is not None and response is not None and not is_first:
                response = self._bodies.restored(response)
            current = Pass(
                self._layers, response, is_first=is_first, is_start=is_start, owner=owner
            )
            raised_there = await current.run(elements, error)
            unhandled = unhandled or raised_there
            requests += current.requests
            self._keep_extras(attempt, current.extras, response)
        return requests, unhandled

    def _keep_extras(
        self, attempt: Attempt | None, items: Sequence[object], response: Response | None
    ) -> None:
        if attempt is not None:
            attempt.extras += items
        elif items:
            # The plugin's constructor may be the caller, and the pipelines wait for it to return.
            task = asyncio.create_task(self._to_scrapy(items, response))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _crawl(self, attempt: Attempt | None, requests: Sequence[Request]) -> None:
        """Schedule the requests that middlewares have added."""
        again = None
        for request in requests:
            if attempt is not None and self._is_repeat(request):
                again = request
            else:
                self._crawler.engine.crawl(request)
        if attempt is not None and again is not None:
            await self._to_scrapy(attempt.extras, attempt.response)
            raise Rerun(again)

    def _is_repeat(self, request: Request) -> bool:
        """Whether it asks for a page that a stage has had, as ``get_retry_request`` does."""
        pending = request.meta.get(CALL)
        if pending is None or pending in self._callers or pending.was_filtered:
            return False
        return request.callback in (None, getattr(self._crawler.spider, "parse", None))

    async def _to_scrapy(self, items: Sequence[object], response: Response | None) -> None:
        for item in items:
            await self._crawler.engine.scraper.start_itemproc_async(item, response=response)

    def kept(self, response: Response | None) -> Response | None:
        """What is kept of a response for its children."""
        if response is None or not response.body:
            return response
        return self._bodies.put_away(response) if self._bodies else with_body(response, b"")

    def close(self) -> None:
        if self._bodies is not None:
            self._bodies.close()


def _find_request(
    requests: Sequence[Request], original: Request, pending: PendingCall
) -> Request | None:
    """Which of the requests that left the middlewares is the call's."""
    for request in requests:
        if request.meta.get(CALL) is pending:
            return request
    for request in requests:  # a middleware may have built it anew, without its meta
        if CALL not in request.meta and request.callback in (None, original.callback):
            request.meta[CALL] = pending
            request.errback = request.errback or original.errback
            return request
    return None


def _bug_of(result: CallResult, attempt: Attempt) -> Exception | None:
    """The exception to offer to ``process_spider_exception``."""
    error = result.error
    if result.ending not in (Ending.FAILED, Ending.FATAL) or not isinstance(error, Exception):
        return None
    return None if is_expected(error) or error is attempt.offered else error
