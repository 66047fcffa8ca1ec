"""The driver's workers: which one gets a call, and what happens to its calls when one dies."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ladon.base.errors import ClusterError
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.permits import Account, Grantor
from ladon_scrapy.workers.state import Changes

logger = logging.getLogger(__name__)

_MOST_DEATHS = 3
"""One among other calls, and two alone, since one death may be the operator's doing."""
_CLOSE_SECONDS = 5


class KilledWorker(Exception):
    """Each worker that was given this call died."""


@dataclass(slots=True)
class _Job:
    order: tuple[Any, ...]
    result: "asyncio.Future[tuple[Worker, Any]]"
    context: Any
    """What the driver needs in order to answer the worker's questions about this call."""
    deaths: int = 0


class Worker:
    def __init__(self, name: str, channel: Channel) -> None:
        self.name, self.channel = name, channel
        self.jobs: dict[int, _Job] = {}
        self.is_ready = self.has_suspect = False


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
        self.give_up, self.is_closing = give_up, False
        self._config, self._grantor, self._handlers = config, grantor, handlers
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count()
        self._queue: list[_Job] = []
        self._suspects: deque[_Job] = deque()
        self._state: Changes = {}
        self._will_dispatch = False

    async def add(self, name: str, channel: Channel) -> bool:
        """Have a worker build the plugin. False if it died first."""
        worker, account = Worker(name, channel), Account(self._grantor, channel.send)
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
        self, order: tuple[Any, ...], context: object
    ) -> "asyncio.Future[tuple[Worker, Any]]":
        self._queue.append(job := _Job(order, self._loop.create_future(), context))
        if not self._will_dispatch:
            self._dispatch_soon()
        return job.result

    def _dispatch_soon(self) -> None:
        self._will_dispatch = True
        self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._will_dispatch = False
        ready = [worker for worker in self.workers if worker.is_ready]
        for worker in ready:
            if not worker.jobs:
                worker.has_suspect = bool(self._suspects)
                if worker.has_suspect:
                    self._give(worker, [self._suspects.popleft()])
        ready = [worker for worker in ready if not worker.has_suspect]
        if self._suspects or not (ready and self._queue):
            return
        queue, self._queue, start = self._queue, [], 0
        each = -(-(len(queue) + sum(len(worker.jobs) for worker in ready)) // len(ready))
        for worker in sorted(ready, key=lambda worker: len(worker.jobs)):
            if jobs := queue[start : start + max(0, each - len(worker.jobs))]:
                start += len(jobs)
                self._give(worker, jobs)

    def _give(self, worker: Worker, jobs: list[_Job]) -> None:
        numbered = dict(zip(self._numbers, jobs, strict=False))
        worker.jobs |= numbered
        worker.channel.send("run", [(number, job.order) for number, job in numbered.items()])
        worker.channel.flush()

    def _done(self, worker: Worker, number: int, result: object) -> None:
        if not (future := worker.jobs.pop(number).result).done():
            future.set_result((worker, result))
        if not worker.jobs:
            self._dispatch_soon()

    def _lost(self, worker: Worker, account: Account) -> None:
        self.workers.remove(worker)
        account.close()
        if self.is_closing:
            return
        if (error := worker.channel.ended.result()) is not None:
            self.give_up(ClusterError(f"cannot understand the worker {worker.name}: {error!r}"))
            return
        if worker.is_ready:
            logger.warning("lost the worker %s, with %d calls", worker.name, len(worker.jobs))
        for job in worker.jobs.values():
            job.deaths += 1
            if job.result.done():
                continue
            if job.deaths < _MOST_DEATHS:
                self._suspects.append(job)
            else:
                job.result.set_exception(KilledWorker(KilledWorker.__doc__))
        self._dispatch_soon()

    async def close(self) -> None:
        """Let each worker close its engine and send its stats."""
        self.is_closing, channels = True, [worker.channel for worker in self.workers]
        try:
            for channel in channels:
                channel.send("close")
            if channels:
                await asyncio.wait([channel.ended for channel in channels], timeout=_CLOSE_SECONDS)
        finally:
            for channel in channels:
                channel.abort()
