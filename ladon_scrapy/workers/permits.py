"""One pacer for a whole fleet, on Dask's scheduler, and each engine's line to it.

An engine's turns end when its connection does, so a killed worker holds none.
"""

import asyncio
import itertools
from contextlib import suppress
from time import monotonic
from typing import Any

from distributed.comm import Comm, CommClosedError, connect

from ladon_scrapy.downloader.pacing import Pacer, Slot

_HANDLER = "ladon_turns_1"


class _Run:
    def __init__(self, orders: bytes) -> None:
        self.orders = orders
        self.pacer = Pacer(0)
        self.hosts: dict[str, Slot] = {}
        self.lines: set[Comm] = set()


class _Counter:
    """The scheduler's end of one engine's line."""

    def __init__(self, run: _Run, comm: Comm) -> None:
        self._run, self._outbox = run, _Outbox(comm)
        self._turns: dict[int, tuple[Slot, asyncio.Task[None]]] = {}

    def ask(
        self, number: int, key: str, concurrency: int, delay: float, min_interval: float
    ) -> None:
        host = self._run.hosts.setdefault(key, Slot(concurrency, delay, min_interval))
        host.delay, host.min_interval = delay, max(host.min_interval, min_interval)
        self._turns[number] = host, asyncio.create_task(self._grant(host, number))

    async def _grant(self, host: Slot, number: int) -> None:
        await self._run.pacer.acquire(host, (self, number))
        self._outbox.put(number)

    def departed(self, number: int) -> None:
        if number in self._turns:
            self._run.pacer.departed(self._turns[number][0], (self, number))

    def leave(self, number: int, pause: float = 0.0) -> None:
        host, waiting = self._turns.pop(number)
        waiting.cancel()
        host.pause(pause)
        self._run.pacer.leave(host, (self, number))

    def close(self) -> None:
        for number in list(self._turns):
            self.leave(number)
        self._outbox.close()


def install(dask_scheduler: Any) -> None:
    """Run on the scheduler. The driver opens a run with the orders that each worker then gets."""
    runs: dict[str, _Run] = {}

    async def serve(comm: Comm, name: str, orders: bytes | None) -> None:
        run = runs.setdefault(name, _Run(orders)) if orders else runs.get(name)
        with suppress(CommClosedError):
            await comm.write([run and run.orders])
        if run is None:
            comm.abort()
            return
        run.lines.add(comm)
        counter = _Counter(run, comm)
        try:
            with suppress(CommClosedError):
                while True:
                    for verb, *facts in await comm.read():
                        getattr(counter, verb)(*facts)
        finally:
            counter.close()
            run.lines.discard(comm)
            for line in runs.pop(name).lines if orders else ():  # the driver has gone
                line.abort()

    dask_scheduler.handlers.setdefault(_HANDLER, serve)


class _Outbox:
    """Sends what has been put in it as one message, on the loop's next turn."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._messages: list[Any] = []
        self._wake = asyncio.Event()
        self._task = asyncio.create_task(self._send())

    def put(self, message: object) -> None:
        """A function is called for its message at the last moment."""
        self._messages.append(message)
        self._wake.set()

    async def _send(self) -> None:
        with suppress(CommClosedError):
            while await self._wake.wait():
                self._wake.clear()
                messages, self._messages = self._messages, []
                await self._comm.write([m() if callable(m) else m for m in messages])

    def close(self) -> None:
        self._task.cancel()
        self._comm.abort()


class ClusterPermits:
    """An engine's end. Its downloader takes a turn here after its own pacer has given it one."""

    def __init__(self, comm: Comm, orders: bytes) -> None:
        self.orders = orders
        self._comm, self._outbox = comm, _Outbox(comm)
        self._numbers = itertools.count()
        self._turns: dict[object, int] = {}
        self._waiting: dict[int, asyncio.Future[None]] = {}
        self.ended = asyncio.create_task(self._listen())

    @classmethod
    async def join(
        cls, address: str, security: Any, name: str, orders: bytes | None
    ) -> "ClusterPermits":
        comm = await connect(address, **security)
        await comm.write({"op": _HANDLER, "reply": False, "name": name, "orders": orders})
        (orders,) = await comm.read()
        if orders is None:
            raise CommClosedError("the run has ended")
        return cls(comm, bytes(orders))

    async def _listen(self) -> None:
        with suppress(CommClosedError):
            while True:
                for number in await self._comm.read():
                    if (granted := self._waiting.pop(number, None)) and not granted.done():
                        granted.set_result(None)

    async def acquire(self, key: str, host: Slot, request: object) -> None:
        number = self._turns[request] = next(self._numbers)
        granted = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._outbox.put(("ask", number, key, host.concurrency, host.delay, host.min_interval))
        await granted

    def departed(self, request: object) -> None:
        if request in self._turns:
            self._outbox.put(("departed", self._turns[request]))

    def leave(self, host: Slot, request: object) -> None:
        if (number := self._turns.pop(request, None)) is not None:
            self._waiting.pop(number, None)
            # Read late, since the response has yet to meet the middleware that may pause the host.
            self._outbox.put(lambda: ("leave", number, max(0.0, host.paused_until - monotonic())))

    def close(self) -> None:
        self.ended.cancel()
        self._outbox.close()
