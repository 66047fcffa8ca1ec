"""Worker processes on this machine. Each has one end of a socket pair, and nothing listens."""

import asyncio
import gc
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any, Literal

from ladon.base.errors import ClusterError
from ladon_scrapy.workers.channel import SocketChannel
from ladon_scrapy.workers.pool import Pool
lazy from ladon_scrapy.workers.worker import serve

_MOST_FAILED_STARTS = 3
_EXIT_SECONDS = 2
_SLOW_IMPORTS = (
    "ladon_scrapy.workers.worker",
    "ladon_scrapy.http11.handler",
    "ladon_scrapy.middlewares.cookies",
    "ladon_scrapy.middlewares.robots",
)
"""What the driver and each worker would otherwise all import once their engines start."""
_forked: list[tuple[BaseProcess, socket.socket]] = []
"""Workers that were started ahead of the run, each with the driver's end of its socket pair."""


def fork_ahead(count: int) -> None:
    """Start the coming run's workers as copies of this process, which spares them their imports.

    It must be called before there is a loop or an open file to copy. Where a fork is not safe it
    does nothing, and the run starts new interpreters, as it does to replace a worker.
    """
    has_reactor = "twisted.internet.reactor" in sys.modules
    if sys.platform != "linux" or has_reactor or threading.active_count() > 1:
        return
    for module in _SLOW_IMPORTS:
        import_module(module)
    gc.freeze()  # or each worker's collector would write to every page of the shared memory
    for _ in range(count):
        _forked.append(_start_process("fork"))


def _start_process(method: Literal["fork", "spawn"]) -> tuple[BaseProcess, socket.socket]:
    ours, theirs = socket.socketpair()
    copied = [ours, *(end for _, end in _forked)] if method == "fork" else []
    with theirs:
        context: Any = multiprocessing.get_context(method)
        process = context.Process(target=_main, args=(theirs, copied), daemon=True)
        process.start()
    return process, ours


@asynccontextmanager
async def local_workers(pool: Pool, count: int) -> AsyncIterator[int]:
    """Start this many, and replace any that dies. Gives their number once all are ready."""
    processes: dict[int, BaseProcess] = {}

    async def start(number: int) -> SocketChannel:
        for _ in range(_MOST_FAILED_STARTS):
            # A fork would now copy the driver's loop, threads and open journal.
            process, ours = _forked.pop() if _forked else _start_process("spawn")
            processes[number] = process
            channel = await SocketChannel.over(ours)
            if await pool.add(f"process {process.pid}", channel):
                return channel
            await _end(process)
        raise ClusterError(
            f"a worker died while it started, with exit code {process.exitcode}. A script that "
            'starts workers must do so under `if __name__ == "__main__":`.'
        )

    async def keep_alive(number: int) -> None:
        try:
            channel = await starts[number]
            while await asyncio.shield(channel.ended) is None and not pool.is_closing:
                await _end(processes[number])
                channel = await start(number)
        except (ClusterError, OSError) as error:
            if is_running:
                pool.give_up(error)

    is_running = False
    starts = [asyncio.create_task(start(number)) for number in range(count)]
    keepers = [asyncio.create_task(keep_alive(number)) for number in range(count)]
    try:
        await asyncio.gather(*starts)
        is_running = True
        yield count
    finally:
        for task in (*starts, *keepers):
            task.cancel()
        await pool.close()
        await asyncio.gather(*map(_end, processes.values()))


async def _end(process: BaseProcess) -> None:
    """Its connection is over, so it is exiting. One that is stuck in a call is killed."""
    try:
        for _ in range(_EXIT_SECONDS * 200):
            if not process.is_alive():
                return
            await asyncio.sleep(0.005)
    finally:
        process.kill()
        process.join()


def _main(end: socket.socket, drivers_ends: list[socket.socket]) -> None:
    for copy in drivers_ends:  # while one is open, its worker cannot tell that the driver has died
        copy.close()
    # A terminal signals the workers too. Stopping them is the driver's job.
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    multiprocessing.current_process().daemon = False  # or a plugin could start no process
    serve(lambda: SocketChannel.over(end))
