"""A worker's requests on their way through the spider middlewares, which run in the driver.

Middlewares such as deltafetch keep one record of a whole crawl, and match a response to the request
that they saw. So a worker shows each request to the driver before it sends it.
"""

import asyncio
import itertools
import pickle
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from ladon.engine.executor import Rerun, StageCall
from ladon.networking.calls import Call
from ladon.networking.tracker import TRACKER
from ladon_scrapy.compat.internals import raw_headers
from ladon_scrapy.compat.relayed_response import RelayedResponse, pack_response
from ladon_scrapy.downloader.pending import CALL, PendingCall
from ladon_scrapy.spider.outputs import Outputs, current_call
from ladon_scrapy.spider.records import RecordRouter
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.messages import pack_error, unpack_error


def keep_only_input_middlewares(settings: Settings) -> None:
    """``process_spider_input`` may read the body, so a worker runs that method itself."""
    chosen = settings.getdict("SPIDER_MIDDLEWARES")
    kept = {
        name: order
        for name, order in chosen.items()
        if order is not None and hasattr(load_object(name), "process_spider_input")
    }
    priority = settings.getpriority("SPIDER_MIDDLEWARES") or 0
    settings.set("SPIDER_MIDDLEWARES", kept, priority)


class WorkerCall(StageCall):
    """A call on a worker. ``number`` is the driver's name for it, and survives a ``reset``."""

    __slots__ = ("number", "parent")
    number: int
    parent: Response | None

    def packed_response(self) -> tuple[Any, ...] | None:
        return None if self.response is self.parent else pack_response(self.response)


class WorkerRouter(Outputs):
    """With ``channel``, it asks the driver about each request of a stage call."""

    def __init__(self, crawler: Crawler, channel: Channel | None) -> None:
        super().__init__(crawler, RecordRouter(cast(Any, crawler.engine.scraper.itemproc)))
        self._channel, self._numbers = channel, itertools.count()
        self._answers: dict[int, asyncio.Future[tuple[Any, Any]]] = {}

    async def schedule(self, request: Request, pending: PendingCall) -> Request | None:
        call = current_call()
        if self._channel is None or not isinstance(call, WorkerCall):
            return await super().schedule(request, pending)
        self._callers[pending] = call
        answer = self._answers[question := next(self._numbers)] = asyncio.Future()
        self._channel.send("route", question, call.number, _pack(request), call.packed_response())
        fields, error = await answer
        if error is not None:
            raise unpack_error(*error)
        if fields is None:
            return None
        fields = _unpack(fields)
        routed: Request = request.replace(**fields | {"meta": request.meta | fields["meta"]})
        return routed

    async def _to_scrapy(self, items: Sequence[Any], response: Response | None) -> None:
        """The driver's middlewares yield the same ones."""

    def routed(self, question: int, fields: object, error: object) -> None:
        if not (answer := self._answers.pop(question)).done():
            answer.set_result((fields, error))


class DriverRouter:
    """Takes the requests of one call on a worker through the middlewares."""

    def __init__(self, outputs: Outputs, call: StageCall) -> None:
        self._outputs, self._call = outputs, call
        self._requests: dict[str, Request] = {}
        self._rerun: Rerun | None = None

    async def route(self, channel: Channel, question: int, packed: Any, response: Any) -> None:
        if response is not None:
            self._call.response = RelayedResponse.of(*response)
            self._tie_response()
        request = Request(**_unpack(packed), dont_filter=True)
        given = Call(request.method, request.url, False, data=request.body)
        pending = request.meta[CALL] = PendingCall(given, asyncio.Future())
        TRACKER.set(self._call)
        try:
            if (routed := await self._outputs.schedule(request, pending)) is not None:
                self._requests[routed.url] = routed
            channel.send("routed", question, routed and _pack(routed), None)
        except (Exception, Rerun) as error:
            self._rerun = error if isinstance(error, Rerun) else self._rerun
            channel.send("routed", question, None, pack_error(error))
        finally:
            self._outputs.forget(pending)

    def finish(self) -> None:
        """The call has ended on the worker."""
        if self._rerun is not None:
            raise self._rerun
        self._tie_response()

    def _tie_response(self) -> None:
        """Give the call's response the request that the middlewares saw, with all of its meta."""
        if (response := self._call.response) is None or response.request is None:
            return
        first_url = response.meta.get("redirect_urls", [response.request.url])[0]
        if (routed := self._requests.get(first_url)) is not None:
            meta = routed.meta | response.meta
            response.request = routed.replace(url=response.request.url, meta=meta)


def _pack(request: Request) -> dict[str, Any]:
    meta = {}
    for key, value in request.meta.items():
        if not str(key).startswith("ladon_"):
            with suppress(Exception):  # it stays in the process that has it
                meta[key] = pickle.dumps(value)
    names = ("url", "method", "body", "cookies", "priority")
    fields = {name: getattr(request, name) for name in names}
    return fields | {"headers": raw_headers(request.headers), "meta": meta}


def _unpack(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"meta": {key: pickle.loads(data) for key, data in fields["meta"].items()}}
