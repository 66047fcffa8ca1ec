"""One pacer for all workers, on Dask's scheduler, and each engine's connection to it.

An engine's permits end when its connection does, so a killed worker holds none.
"""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from distributed.comm import Comm, CommClosedError, connect

from ladon_scrapy.downloader.pacing import Pacer, Slot

_HANDLER = "ladon_permits_2"


class _Run:
    def __init__(self, config: bytes) -> None:
        self.config = config
        self.pacer = Pacer(0)
        self.slots: dict[str, Slot] = {}
        self.connections: set[Comm] = set()


@dataclass
class _Permit:
    slot: Slot
    waiting: "asyncio.Task[None]"
    granted_at: float = 0.0


class _Grantor:
    """Runs on the Dask scheduler, and grants request permits to one engine.

    Its public methods are the messages that ``ClusterPermits`` sends.
    """

    def __init__(self, run: _Run, comm: Comm) -> None:
        self._run, self._outbox = run, _Outbox(comm)
        self._permits: dict[int, _Permit] = {}

    def acquire(
        self,
        number: int,
        key: str,
        concurrency: int,
        delay: float,
        min_interval: float,
        jitter: float,
    ) -> None:
        if (slot := self._run.slots.get(key)) is None:
            slot = self._run.slots[key] = Slot(key, concurrency, delay, min_interval, jitter)
        slot.delay, slot.min_interval = delay, max(slot.min_interval, min_interval)
        self._permits[number] = _Permit(slot, asyncio.create_task(self._grant(slot, number)))

    async def _grant(self, slot: Slot, number: int) -> None:
        await self._run.pacer.acquire(slot, (self, number))
        self._permits[number].granted_at = monotonic()
        self._outbox.put(number)

    def sent(self, number: int) -> None:
        self._run.pacer.sent(self._permits[number].slot, (self, number))

    def answered(self, number: int, refused: bool) -> None:
        permit = self._permits[number]
        if refused:
            permit.slot.rate_limit.refused(permit.granted_at, permit.slot.recent_gap, monotonic())
        else:
            permit.slot.rate_limit.accepted(permit.granted_at)

    def release(self, number: int) -> None:
        permit = self._permits.pop(number)
        permit.waiting.cancel()
        self._run.pacer.release(permit.slot, (self, number))

    def pause(self, key: str, seconds: float) -> None:
        if key in self._run.slots:
            self._run.slots[key].pause(seconds)

    def reset_rate_limit(self, key: str) -> None:
        if key in self._run.slots:
            self._run.slots[key].rate_limit.reset()

    def close(self) -> None:
        for number in list(self._permits):
            self.release(number)
        self._outbox.close()


def install(dask_scheduler: Any) -> None:
    """Run on the scheduler. The driver opens a run with the configuration for its workers."""
    runs: dict[str, _Run] = {}

    async def serve(comm: Comm, name: str, config: bytes | None) -> None:
        run = runs.setdefault(name, _Run(config)) if config else runs.get(name)
        with suppress(CommClosedError):
            await comm.write([run and run.config])
        if run is None:
            comm.abort()
            return
        run.connections.add(comm)
        grantor = _Grantor(run, comm)
        try:
            with suppress(CommClosedError):
                while True:
                    for method, *arguments in await comm.read():
                        getattr(grantor, method)(*arguments)
        finally:
            grantor.close()
            run.connections.discard(comm)
            for connection in runs.pop(name).connections if config else ():  # the driver has gone
                connection.abort()

    dask_scheduler.handlers.setdefault(_HANDLER, serve)


class _Outbox:
    """Sends what has been put in it as one message, in the loop's next iteration."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._messages: list[Any] = []
        self._wake = asyncio.Event()
        self._task = asyncio.create_task(self._send())

    def put(self, message: object) -> None:
        self._messages.append(message)
        self._wake.set()

    async def _send(self) -> None:
        with suppress(CommClosedError):
            while await self._wake.wait():
                self._wake.clear()
                messages, self._messages = self._messages, []
                await self._comm.write(messages)

    def close(self) -> None:
        self._task.cancel()
        self._comm.abort()


class ClusterPermits:
    """Runs in an engine, whose downloader takes a permit here after one from its own pacer."""

    def __init__(self, comm: Comm, config: bytes) -> None:
        self.config = config
        self._comm, self._outbox = comm, _Outbox(comm)
        self._numbers = itertools.count()
        self._permits: dict[object, int] = {}
        self._waiting: dict[int, asyncio.Future[None]] = {}
        self.ended = asyncio.create_task(self._listen())

    @classmethod
    async def join(
        cls, address: str, security: Any, name: str, config: bytes | None
    ) -> "ClusterPermits":
        comm = await connect(address, **security)
        await comm.write({"op": _HANDLER, "reply": False, "name": name, "config": config})
        (config,) = await comm.read()
        if config is None:
            raise CommClosedError("the run has ended")
        return cls(comm, bytes(config))

    async def _listen(self) -> None:
        with suppress(CommClosedError):
            while True:
                for number in await self._comm.read():
                    if (granted := self._waiting.pop(number, None)) and not granted.done():
                        granted.set_result(None)

    async def acquire(self, slot: Slot, request: object) -> None:
        number = self._permits[request] = next(self._numbers)
        granted = self._waiting[number] = asyncio.get_running_loop().create_future()
        limits = (slot.concurrency, slot.delay, slot.min_interval, slot.jitter)
        self._outbox.put(("acquire", number, slot.key, *limits))
        await granted

    def sent(self, request: object) -> None:
        if request in self._permits:
            self._outbox.put(("sent", self._permits[request]))

    def answered(self, request: object, refused: bool) -> None:
        if request in self._permits:
            self._outbox.put(("answered", self._permits[request], refused))

    def release(self, request: object) -> None:
        if (number := self._permits.pop(request, None)) is not None:
            self._waiting.pop(number, None)
            self._outbox.put(("release", number))

    def pause(self, slot: Slot, seconds: float) -> None:
        self._outbox.put(("pause", slot.key, seconds))

    def reset_rate_limit(self, slot: Slot) -> None:
        self._outbox.put(("reset_rate_limit", slot.key))

    def close(self) -> None:
        self.ended.cancel()
        self._outbox.close()
