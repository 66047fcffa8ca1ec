"""A worker's requests on their way through the spider middlewares, which run in the driver.

Middlewares such as deltafetch keep one record of a whole crawl, and match a response to the request
that they saw. So a worker shows each request to the driver before it sends it.
"""

import asyncio
import itertools
import pickle
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from ladon.networking.calls import Call
from ladon_scrapy.compat.internals import raw_headers
from ladon_scrapy.compat.relayed_response import RelayedResponse
from ladon_scrapy.downloader.pending import CALL, PendingCall
from ladon_scrapy.spider.outputs import ATTEMPT, Attempt, Outputs, Rerun
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.messages import Packed, pack_error, pack_own_response, unpack_error

Fields = dict[str, Any]
"""A request as it travels: keyword arguments of ``Request``, with each meta value pickled."""

CALL_NUMBER: ContextVar[int] = ContextVar("ladon_call_number")
"""On a worker, the driver's number for the call that a task is making."""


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


class WorkerRouter(Outputs):
    """With ``channel``, it asks the driver about each request of a stage call."""

    def __init__(self, crawler: Crawler, channel: Channel | None) -> None:
        super().__init__(crawler)
        self._channel = channel
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[tuple[Fields | None, Packed | None]]] = {}

    async def schedule(self, request: Request, pending: PendingCall) -> Request | None:
        attempt = ATTEMPT.get()
        if self._channel is None or attempt is None or attempt.call.stage.role == "start_session":
            return await super().schedule(request, pending)
        self._callers[pending] = attempt
        question = next(self._numbers)
        answer = self._answers[question] = asyncio.Future()
        response = pack_own_response(attempt.call, attempt.response)
        self._channel.send("route", question, CALL_NUMBER.get(), _pack(request), response)
        fields, error = await answer
        if error is not None:
            raise unpack_error(*error)
        if fields is None:
            return None
        changes = _unpack(fields)
        changes["meta"] = request.meta | changes["meta"]
        routed: Request = request.replace(**changes)
        return routed

    async def _to_scrapy(self, items: Sequence[object], response: Response | None) -> None:
        """The driver's middlewares yield the same ones."""

    def routed(self, question: int, fields: Fields | None, error: Packed | None) -> None:
        """The driver's answer: the request as the middlewares left it, or their exception."""
        answer = self._answers.pop(question)
        if not answer.done():
            answer.set_result((fields, error))


class DriverRouter:
    """Takes the requests of one call on a worker through the middlewares."""

    def __init__(self, outputs: Outputs, attempt: Attempt) -> None:
        self._outputs = outputs
        self._attempt = attempt
        self._requests: dict[str, Request] = {}
        self._rerun: Rerun | None = None

    async def route(
        self, channel: Channel, question: int, packed: Fields, response: Packed | None
    ) -> None:
        if response is not None:
            self._attempt.response = RelayedResponse.of(*response)
            self._tie_response()
        request = Request(**_unpack(packed), dont_filter=True)
        given = Call(request.method, request.url, False, data=request.body)
        pending = request.meta[CALL] = PendingCall(given, asyncio.Future())
        ATTEMPT.set(self._attempt)
        try:
            routed = await self._outputs.schedule(request, pending)
            if routed is None:
                channel.send("routed", question, None, None)
            else:
                self._requests[routed.url] = routed
                channel.send("routed", question, _pack(routed), None)
        except (Exception, Rerun) as error:
            if isinstance(error, Rerun):
                self._rerun = error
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
        response = self._attempt.response
        if response is None or response.request is None:
            return
        first_url = response.meta.get("redirect_urls", [response.request.url])[0]
        routed = self._requests.get(first_url)
        if routed is not None:
            meta = routed.meta | response.meta
            response.request = routed.replace(url=response.request.url, meta=meta)


def _pack(request: Request) -> Fields:
    meta = {}
    for key, value in request.meta.items():
        if not str(key).startswith("ladon_"):
            with suppress(Exception):  # it stays in the process that has it
                meta[key] = pickle.dumps(value)
    names = ("url", "method", "body", "cookies", "priority")
    fields = {name: getattr(request, name) for name in names}
    return fields | {"headers": raw_headers(request.headers), "meta": meta}


def _unpack(fields: Fields) -> dict[str, Any]:
    return fields | {"meta": {key: pickle.loads(data) for key, data in fields["meta"].items()}}
