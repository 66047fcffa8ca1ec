"""A stage call's requests, records and exceptions as the output of its current response.

That is its own latest response, or else the one that its ref came from. A request with neither is
a start request.
"""

from collections.abc import Sequence
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings

from ladon.engine.executor import Ending, Rerun, StageCall
from ladon.engine.listener import Undelivered, is_expected
from ladon.networking.tracker import TRACKER
from ladon_scrapy.compat.spider_middlewares import drop_stock_spider_middlewares
from ladon_scrapy.downloader.defaults import FORCED
from ladon_scrapy.downloader.pending import CALL, PendingCall
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.bodies import BodyStore, with_body
from ladon_scrapy.spider.held import OpenLeaf, Traced
from ladon_scrapy.spider.passes import BypassMiddleware, Pass, layers_of
from ladon_scrapy.spider.records import RecordRouter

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


class Outputs:
    def __init__(self, crawler: Crawler, records: RecordRouter) -> None:
        self._crawler, self._records = crawler, records
        self.has_middlewares = crawler.get_spider_middleware(BypassMiddleware) is not None
        self._layers = layers_of(crawler)
        records.held = [layer.held for layer in self._layers if not layer.is_stock]
        self._bodies = BodyStore() if records.held else None
        self._callers: dict[PendingCall, StageCall] = {}
        self._deepest = -1

    async def schedule(self, request: Request, pending: PendingCall) -> Request | None:
        """The request as the middlewares leave it, or ``None`` if they filter it out."""
        call, response = current_call(), None
        if call is not None:
            response, self._callers[pending] = call.response, call
            if call.resend is not None and call.resend.meta[CALL].call == pending.call:
                again, call.resend = call.resend, None
                return again.replace(meta={**again.meta, CALL: pending})  # type: ignore[no-any-return]
        request.parent_id = response.request.id if response and response.request else None
        if not self.has_middlewares:
            self._mark(request, response)
            return request
        requests, error = await self._send(call, [Traced(request)], is_start=response is None)
        ours = next((r for r in requests if r.meta.get(CALL) is pending), None)
        if ours is None:  # a middleware may have built it anew, without its meta
            candidates = (
                r for r in requests if CALL not in r.meta and r.callback in (None, request.callback)
            )
            if (ours := next(candidates, None)) is not None:
                ours.meta[CALL], ours.errback = pending, ours.errback or request.errback
        pending.was_filtered = ours is None
        await self._crawl(call, [other for other in requests if other is not ours])
        if error is not None:
            if call is not None:
                call.offered = error
            raise error
        return ours

    def _mark(self, request: Request, response: Response | None) -> None:
        """All that the stock middlewares do under default settings."""
        if response is None:
            request.meta.setdefault("is_start_request", True)
            return
        depth = response.meta.setdefault("depth", 0) + 1
        depth = request.meta["depth"] = 0 if request.meta.pop("depth_reset", False) else depth
        if depth > self._deepest:
            self._deepest = depth
            self._crawler.stats.max_value("request_depth_max", depth)

    def responded(self, pending: PendingCall, response: Response) -> None:
        """Make this its call's current response."""
        if (call := self._callers.get(pending)) is not None and not call.has_ended:
            call.response = response
            if self.has_middlewares:
                call.unpassed = [*call.unpassed, response]

    def forget(self, pending: PendingCall) -> None:
        self._callers.pop(pending, None)

    async def handles(self, response: Response, error: Exception) -> bool:
        """Offer an exception of ``process_spider_input`` to the middlewares."""
        if (call := current_call()) is not None:
            call.response, call.offered = response, error
        current = Pass(self._layers, response, is_first=False)
        requests, unhandled = await self._run(current, call, [], error)
        await self._crawl(call, requests)
        return unhandled is None or isinstance(error, IgnoreRequest)

    async def conclude(self, call: StageCall, records: Sequence[object]) -> None:
        """Pass a call's records, or its exception, through the middlewares."""
        call.has_ended = True
        owner = call.open_leaf = OpenLeaf()
        items = [Traced(as_item(record), owner, record) for record in records if record is not None]
        owner.missing, bug = len(items), _bug_of(call)
        requests, error = await self._send(call, items, bug)
        if error is None and bug is not None:
            call.ending = Ending.SKIPPED
        elif error is not None and (bug is not None or call.ending is Ending.RETURNED):
            call.error = error
            if bug is None:
                call.failed_in, owner.error = "middleware", Undelivered("middleware", error)
                call.ending = Ending.FAILED if call.role != "discover" else Ending.FATAL
        await self._crawl(call, requests)
        if call.role == "consume" and call.ending not in (Ending.RETURNED, Ending.SKIPPED):
            extras, call.items = call.items, ()  # they have no leaf to be saved with
            await self._to_scrapy(extras, call.response)

    async def _send(
        self,
        call: StageCall | None,
        elements: list[Traced],
        error: Exception | None = None,
        is_start: bool = False,
    ) -> tuple[list[Request], Exception | None]:
        """Make a pass for the call's current response, after any that its earlier ones lack."""
        requests: list[Request] = []
        response, is_first, unhandled = None, False, None
        if call is not None:
            response, unpassed, call.unpassed = call.response, call.unpassed, ()
            for earlier in unpassed:
                if earlier is response:
                    is_first = True
                else:
                    more, raised = await self._run(Pass(self._layers, earlier, True), call, [])
                    requests, unhandled = requests + more, unhandled or raised
        if elements or error or is_first:
            if self._bodies is not None and response is not None and not is_first:
                response = self._bodies.restored(response)
            current = Pass(self._layers, response, is_first, is_start)
            more, raised = await self._run(current, call, elements, error)
            requests, unhandled = requests + more, unhandled or raised
        return requests, unhandled

    async def _run(
        self,
        current: Pass,
        call: StageCall | None,
        elements: list[Traced],
        error: Exception | None = None,
    ) -> tuple[list[Request], Exception | None]:
        """Make a pass, and send its items on. Returns its requests and its exception."""
        error = await current.run(elements, error)
        for traced in current.lost:
            self._records.give_up(traced)
        requests, owned, extras = [], [], []
        for traced in current.output:
            if traced.owner is not None:
                owned.append(traced)
            elif isinstance(traced.value, Request):
                requests.append(traced.value)
            else:
                extras.append(traced.value)
        if owned:
            await self._records.came_out(owned, current.response)
        if extras and call is not None:
            call.items = [*call.items, *extras]
        elif extras:
            await self._to_scrapy(extras, current.response)
        return requests, error

    async def _crawl(self, call: StageCall | None, requests: Sequence[Request]) -> None:
        """Schedule the requests that middlewares have added."""
        again = None
        for request in requests:
            pending = request.meta.get(CALL)
            is_ours = request.callback in (None, getattr(self._crawler.spider, "parse", None))
            is_answered = pending and pending not in self._callers and not pending.was_filtered
            if call is not None and is_ours and is_answered:
                again = request  # a middleware wants the page again, as get_retry_request does
            else:
                self._crawler.engine.crawl(request)
        if call is not None and again is not None:
            await self._to_scrapy(call.items, call.response)
            raise Rerun(again)

    async def _to_scrapy(self, items: Sequence[Any], response: Response | None) -> None:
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


def _bug_of(call: StageCall) -> Exception | None:
    """The exception to offer to ``process_spider_exception``."""
    error = call.error if call.ending in (Ending.FAILED, Ending.FATAL) else None
    if isinstance(error, Exception) and not is_expected(error) and error is not call.offered:
        return error
    return None


def current_call() -> StageCall | None:
    tracker = TRACKER.get()
    while tracker is not None and tracker.outer is not None:
        tracker = tracker.outer
    return tracker if isinstance(tracker, StageCall) else None
