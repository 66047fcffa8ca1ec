"""A stage call's requests, records and exceptions as the output of its current response.

That is its own latest response, or else the one that its ref came from. A request with neither is
a start request.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response, TextResponse
from scrapy.settings import BaseSettings

from ladon.engine.executor import Ending, Rerun, StageCall
from ladon.engine.listener import is_expected
from ladon.networking.tracker import TRACKER
from ladon_scrapy.compat.spider_middlewares import drop_stock_spider_middlewares, process_exception
from ladon_scrapy.downloader.pending import CALL, PendingCall
from ladon_scrapy.feeds.plain import as_item
from ladon_scrapy.spider.passes import OPEN_PASSES, CallbackPass, CollectorMiddleware, extra_pass

_COLLECTOR = f"{CollectorMiddleware.__module__}.{CollectorMiddleware.__name__}"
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
    if not settings.getpriority("URLLENGTH_LIMIT"):  # APIs take longer URLs than its default
        settings.set("URLLENGTH_LIMIT", 0, "default")
    base = settings["SPIDER_MIDDLEWARES_BASE"]
    is_chosen = bool(settings.getdict("SPIDER_MIDDLEWARES")) or any(
        not str(path).startswith("scrapy.") for path in base
    )
    if is_chosen or any(
        settings[name] not in (None, 0, "0", "False", []) for name in _STOCK_SWITCHES
    ):
        base[_COLLECTOR] = -(10**9)
    else:
        drop_stock_spider_middlewares(settings)


class Outputs:
    def __init__(
        self,
        crawler: Crawler,
        held: Container[int],
        deliver_extra: Callable[[list[Any], Response | None], Awaitable[None]],
    ) -> None:
        """``deliver_extra`` takes the items that middlewares yield outside any stage call."""
        self._crawler, self._held, self._deliver_extra = crawler, held, deliver_extra
        self.has_middlewares = crawler.get_spider_middleware(CollectorMiddleware) is not None
        self._uncollected: dict[Response | None, CallbackPass] = getattr(
            crawler.spider, OPEN_PASSES
        )
        self._start = self._uncollected.get(None)
        self._passes: dict[StageCall, CallbackPass] = {}
        self._callers: dict[PendingCall, StageCall] = {}
        self._deepest = 0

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
        output = await self._send(call, [request])
        requests = [element for element in output if isinstance(element, Request)]
        ours = next((r for r in requests if r.meta.get(CALL) is pending), None)
        if ours is None:  # a middleware may have built it anew, without its meta
            candidates = (
                r for r in requests if CALL not in r.meta and r.callback in (None, request.callback)
            )
            if (ours := next(candidates, None)) is not None:
                ours.meta[CALL], ours.errback = pending, ours.errback or request.errback
        await self._dispatch(call, [element for element in output if element is not ours])
        return ours

    def _mark(self, request: Request, response: Response | None) -> None:
        """All that the stock middlewares do under default settings."""
        if response is None:
            request.meta.setdefault("is_start_request", True)
            return
        depth = request.meta["depth"] = response.meta.setdefault("depth", 0) + 1
        if depth > self._deepest:
            self._deepest = depth
            self._crawler.stats.max_value("request_depth_max", depth)

    def responded(self, pending: PendingCall, response: Response) -> AsyncIterator[Any] | None:
        """Make this its call's current response. Returns the output for Scrapy's callback."""
        if (call := self._callers.get(pending)) is None or call.has_ended:
            return None
        call.response = response
        if not self.has_middlewares:
            return None
        if (earlier := self._passes.get(call)) is not None:
            earlier.close()
        current = self._passes[call] = self._uncollected[response] = CallbackPass()
        return current.callback_output()

    def forget(self, pending: PendingCall) -> None:
        self._callers.pop(pending, None)

    async def handles(self, response: Response, error: Exception) -> bool:
        """Offer an exception of ``process_spider_input`` to the middlewares."""
        if (call := current_call()) is not None:
            call.response = response
        with suppress(Exception):
            output = [
                element async for element in process_exception(self._crawler, response, error)
            ]
            await self._dispatch(call, output)
            return True
        return isinstance(error, IgnoreRequest)

    async def conclude(self, call: StageCall, records: Sequence[object]) -> None:
        """End a call's pass with its records, or with its exception. Sets ``call.items``."""
        call.has_ended = True
        call.given = [as_item(record) for record in records if record is not None]
        try:
            if call.given or call in self._passes:
                await self._dispatch(call, await self._send(call, call.given))
        except Exception as error:
            if call.ending is Ending.RETURNED:
                call.error, call.failed_in = error, "middleware"
                call.ending = Ending.FAILED if call.role != "discover" else Ending.FATAL
            return
        finally:
            self._passes.pop(call, None)
        bug = call.error if call.ending in (Ending.FAILED, Ending.FATAL) else None
        if isinstance(bug, Exception) and not is_expected(bug):
            with suppress(Exception):
                handled = process_exception(self._crawler, call.response, bug)
                await self._dispatch(call, [element async for element in handled])
                call.ending = Ending.SKIPPED

    async def _send(self, call: StageCall | None, elements: Sequence[object]) -> list[Any]:
        response = call.response if call else None
        current = self._passes.get(call) if call else None
        if response is None and isinstance(elements[0], Request):
            current = self._start
        if current is not None:
            if current.is_open:
                return await current.send(elements)
            await current.ended()
        return await extra_pass(self._crawler, response, elements, self._held) if elements else []

    async def _dispatch(self, call: StageCall | None, output: Sequence[object]) -> None:
        items = [element for element in output if not isinstance(element, Request | None)]
        for request in output:
            if not isinstance(request, Request):
                continue
            pending = request.meta.get(CALL)
            if call is not None and pending is not None and pending not in self._callers:
                raise Rerun(request)  # a middleware wants the page again, as get_retry_request does
            self._crawler.engine.crawl(request)
        if call is not None:
            call.items = [*call.items, *items]
        elif items:
            await self._deliver_extra(items, None)

    def close(self) -> None:
        for current in (self._start, *self._passes.values()):
            if current is not None:
                current.close()


def current_call() -> StageCall | None:
    tracker = TRACKER.get()
    while tracker is not None and tracker.outer is not None:
        tracker = tracker.outer
    return tracker if isinstance(tracker, StageCall) else None


def without_body(response: Response) -> Response:
    """What is kept of a response for its children. ``replace`` would decode the body first."""
    cls = type(response) if isinstance(response, TextResponse) else Response
    kept = cls(response.url, response.status, request=response.request)
    kept.headers, kept.flags = response.headers, response.flags
    return kept
