"""Workers of a Dask cluster. Dask starts an engine on each, and its scheduler relays the messages.

The scheduler is the one machine that both the driver and the workers are sure to reach, and its
connections have the cluster's own TLS settings.
"""

import asyncio
import logging
import threading
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

from distributed import Client
from distributed.comm import Comm, connect

from ladon.base.errors import ClusterError
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.pool import Pool
lazy from ladon_scrapy.workers.worker import serve

_HANDLER = "ladon_relay_1"
_CONNECT_SECONDS = 5
_WORKERLESS_SECONDS = 30


class CommChannel(Channel):
    """A connection to the scheduler, which joins it to the other one that has the same token."""

    def __init__(self, comm: Comm) -> None:
        super().__init__()
        self._comm = comm
        self._batches: asyncio.Queue[bytes] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    async def open(cls, address: str, security: Any, token: str) -> Self:
        comm = await connect(address, **security)
        await comm.write({"op": _HANDLER, "reply": False, "token": token})
        await comm.read()
        return cls(comm)

    def start(self) -> None:
        self._tasks = [asyncio.create_task(work) for work in (self._read(), self._write_queued())]

    async def _read(self) -> None:
        with suppress(OSError):
            while True:
                self._received((await self._comm.read())[0])
        self.abort()

    def _write(self, batch: bytes) -> None:
        self._batches.put_nowait(batch)

    async def _write_queued(self) -> None:
        with suppress(OSError):
            while True:
                await self._comm.write([await self._batches.get()])
        self.abort()

    def _disconnect(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._comm.abort()


def install_relay(dask_scheduler: Any) -> None:
    """Runs on the scheduler. The driver connects first, and writes once its worker has too."""
    ends: dict[str, list[Comm]] = {}

    async def relay(comm: Comm, token: str) -> None:
        (pair := ends.setdefault(token, [])).append(comm)
        try:
            with suppress(OSError):
                await comm.write([])
                while True:
                    message = await comm.read()
                    await pair[comm is pair[0]].write(message)
        finally:
            ends.pop(token, None)
            for end in pair:
                end.abort()

    dask_scheduler.handlers.setdefault(_HANDLER, relay)


async def start_engine(token: str, dask_worker: Any) -> None:
    """Runs on a worker. The engine gets a thread, so that slow parsing stops no heartbeat."""
    loop, connected = asyncio.get_running_loop(), asyncio.Event()

    async def open_channel() -> Channel:
        try:
            address = dask_worker.scheduler.address
            return await CommChannel.open(address, dask_worker.connection_args, token)
        finally:
            loop.call_soon_threadsafe(connected.set)

    threading.Thread(target=serve, args=(open_channel,), name="ladon-engine", daemon=True).start()
    await connected.wait()


class _Members:
    """Keeps the pool equal to the cluster's workers, which may come and go."""

    def __init__(self, pool: Pool, client: Any) -> None:
        self._pool, self._client = pool, client
        self._joins: dict[str, asyncio.Task[None]] = {}
        self._channels: dict[str, Channel] = {}

    async def enlist(self) -> None:
        addresses = await self._client.nthreads()
        for address, channel in list(self._channels.items()):
            if address not in addresses or channel.ended.done():
                self._channels.pop(address).abort()
        for address, join in list(self._joins.items()):
            if join.done():
                self._joins.pop(address).result()
        for address in addresses.keys() - self._channels.keys() - self._joins.keys():
            self._joins[address] = asyncio.create_task(self._join(address))

    async def _join(self, address: str) -> None:
        client, token = self._client, uuid.uuid4().hex
        channel = await CommChannel.open(client.scheduler.address, client.connection_args, token)
        self._channels[address] = channel
        try:
            await client.run(start_engine, token, workers=[address])
        except OSError:  # it has just died
            channel.abort()
            return
        except Exception as error:
            raise _not_installed(error) from None
        await self._pool.add(address, channel)

    async def all_joined(self) -> None:
        await asyncio.gather(*self._joins.values())

    async def watch(self) -> None:
        """Dask would wait for ever for a scheduler or a worker to come back."""
        workerless = 0
        try:
            while workerless < _WORKERLESS_SECONDS:
                await asyncio.sleep(1)
                await asyncio.wait_for(self.enlist(), _WORKERLESS_SECONDS)
                workerless = 0 if self._pool.workers else workerless + 1
            raise ClusterError(f"the cluster has had no worker for {_WORKERLESS_SECONDS} s")
        except ClusterError as error:
            self._pool.give_up(error)
        except Exception:
            self._pool.give_up(ClusterError("the connection to the Dask scheduler was lost"))

    async def close(self) -> None:
        for join in self._joins.values():
            join.cancel()
        await self._pool.close()
        for channel in self._channels.values():
            channel.abort()


def _not_installed(error: Exception) -> ClusterError:
    return ClusterError(f"the cluster cannot run Ladon; is it installed on every node? {error!r}")


@asynccontextmanager
async def dask_workers(pool: Pool, address: str, is_verbose: bool) -> AsyncIterator[int]:
    """Gives the number of workers, once those that the cluster has now are ready."""
    # Dask logs a traceback for each thing that we then say in one line.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("distributed", "tornado")):
            logging.getLogger(name).setLevel(logging.DEBUG if is_verbose else logging.CRITICAL)
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(
                Client(address, timeout=_CONNECT_SECONDS, asynchronous=True, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise ClusterError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        try:
            await client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            await client.run_on_scheduler(install_relay)
        except TimeoutError:
            raise ClusterError(f"the Dask scheduler at {address} has no worker") from None
        except Exception as error:
            raise _not_installed(error) from None
        members = _Members(pool, client)
        stack.push_async_callback(members.close)
        await members.enlist()
        await members.all_joined()
        stack.callback(asyncio.create_task(members.watch()).cancel)
        yield len(pool.workers)
