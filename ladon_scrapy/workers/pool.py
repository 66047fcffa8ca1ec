"""The driver's workers: which one gets a call, and what happens to its calls when one dies."""

import asyncio
import itertools
import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ladon.base.errors import ClusterError
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.messages import Packed
from ladon_scrapy.workers.permits import Account, Grantor
from ladon_scrapy.workers.routing import DriverRouter
from ladon_scrapy.workers.state import Changes

logger = logging.getLogger(__name__)

_MOST_DEATHS = 3
"""One among other calls, and two alone, since one death may be the operator's doing."""
_CLOSE_SECONDS = 5


class KilledWorker(Exception):
    """Each worker that was given this call died."""


@dataclass(slots=True)
class _RemoteCall:
    packed: Packed
    result: asyncio.Future[tuple[Worker, Packed]]
    router: DriverRouter | None
    """Takes the call's requests through the spider middlewares, if there are any."""
    deaths: int = 0


class Worker:
    """A worker as the driver sees it."""

    def __init__(self, name: str, channel: Channel) -> None:
        self.name = name
        self.channel = channel
        self.calls: dict[int, _RemoteCall] = {}
        """Those that it is making, by number."""
        self.is_ready = False
        self.has_suspect = False


class Pool:
    """Calls go to the workers that have fewest, and each result comes back by itself.

    The calls of a dead worker are suspects. Each is redone on a worker that runs nothing else, so
    that a call which kills its worker takes no other with it.
    """

    def __init__(
        self,
        config: bytes,
        grantor: Grantor,
        handlers: dict[str, Callable[..., None]],
        give_up: Callable[[Exception], None],
    ) -> None:
        """``handlers`` take further messages, with the worker that sent them."""
        self.workers: list[Worker] = []
        self.give_up = give_up
        self.is_closing = False
        self._config = config
        self._grantor = grantor
        self._handlers = handlers
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count()
        self._queue: list[_RemoteCall] = []
        self._suspects: deque[_RemoteCall] = deque()
        self._state: Changes = {}
        self._will_dispatch = False

    async def add(self, name: str, channel: Channel) -> bool:
        """Have a worker build the plugin. False if it died first."""
        worker = Worker(name, channel)
        account = Account(self._grantor, channel.send)
        built: asyncio.Future[Any] = self._loop.create_future()
        channel.handlers = {
            **{name: partial(handler, worker) for name, handler in self._handlers.items()},
            **account.handlers,
            "built": built.set_result,
            "done": partial(self._done, worker),
            "closed": channel.abort,
        }
        self.workers.append(worker)
        channel.ended.add_done_callback(lambda _: self._lost(worker, account))
        channel.start()
        channel.send("build", self._config)
        await asyncio.wait([built, channel.ended], return_when=asyncio.FIRST_COMPLETED)
        if not built.done():
            return False
        if complaint := built.result():
            raise ClusterError(f"the worker {name} cannot build the plugin: {complaint}")
        channel.send("state", dict(self._state))
        worker.is_ready = True
        self._dispatch_soon()
        return True

    def share(self, changes: Changes) -> None:
        """Every worker gets these before its next call, and so does one that joins later."""
        self._state |= changes
        for worker in self.workers:
            if worker.is_ready:
                worker.channel.send("state", changes)

    def submit(
        self, packed: Packed, router: DriverRouter | None
    ) -> asyncio.Future[tuple[Worker, Packed]]:
        """Have a call made. Gives the worker that made it, and the result."""
        call = _RemoteCall(packed, self._loop.create_future(), router)
        self._queue.append(call)
        if not self._will_dispatch:
            self._dispatch_soon()
        return call.result

    def _dispatch_soon(self) -> None:
        self._will_dispatch = True
        self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._will_dispatch = False
        ready = [worker for worker in self.workers if worker.is_ready]
        for worker in ready:
            if not worker.calls:
                worker.has_suspect = bool(self._suspects)
                if worker.has_suspect:
                    self._give(worker, [self._suspects.popleft()])
        available = [worker for worker in ready if not worker.has_suspect]
        # While a suspect waits, the workers get nothing new, so that one of them becomes idle.
        if available and self._queue and not self._suspects:
            self._share_out(available)

    def _share_out(self, workers: list[Worker]) -> None:
        """Give out the queue, so that the workers have as many calls as each other."""
        queue = self._queue
        self._queue = []
        under_way = sum(len(worker.calls) for worker in workers)
        share = math.ceil((len(queue) + under_way) / len(workers))
        start = 0
        for worker in sorted(workers, key=lambda worker: len(worker.calls)):
            room = max(0, share - len(worker.calls))
            calls = queue[start : start + room]
            if calls:
                start += len(calls)
                self._give(worker, calls)

    def _give(self, worker: Worker, calls: list[_RemoteCall]) -> None:
        numbered = {next(self._numbers): call for call in calls}
        worker.calls |= numbered
        worker.channel.send("run", [(number, call.packed) for number, call in numbered.items()])
        worker.channel.flush()

    def _done(self, worker: Worker, number: int, result: Packed) -> None:
        call = worker.calls.pop(number)
        if not call.result.done():
            call.result.set_result((worker, result))
        if not worker.calls:
            self._dispatch_soon()

    def _lost(self, worker: Worker, account: Account) -> None:
        self.workers.remove(worker)
        account.close()
        if self.is_closing:
            return
        error = worker.channel.ended.result()
        if error is not None:
            self.give_up(ClusterError(f"cannot understand the worker {worker.name}: {error!r}"))
            return
        if worker.is_ready:
            logger.warning("lost the worker %s, with %d calls", worker.name, len(worker.calls))
        for call in worker.calls.values():
            call.deaths += 1
            if call.result.done():
                continue
            if call.deaths < _MOST_DEATHS:
                self._suspects.append(call)
            else:
                call.result.set_exception(KilledWorker(KilledWorker.__doc__))
        self._dispatch_soon()

    async def close(self) -> None:
        """Let each worker close its engine and send its stats."""
        self.is_closing = True
        channels = [worker.channel for worker in self.workers]
        try:
            for channel in channels:
                channel.send("close")
            if channels:
                await asyncio.wait([channel.ended for channel in channels], timeout=_CLOSE_SECONDS)
        finally:
            for channel in channels:
                channel.abort()
