"""The two things that can run the traversal's coroutines: an event loop, or a plain thread."""

import asyncio
import contextvars
import queue
import types
from collections import deque
from collections.abc import Awaitable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, Protocol

Work = Coroutine[Any, Any, None]


class Drivable(Protocol):
    def start(self) -> None:
        """Spawn the first work."""

    def abandon(self) -> None:
        """What was spawned is about to be cancelled."""


class Driver(Protocol):
    def spawn(self, work: Work) -> None:
        """Run this beside the work already spawned."""

    def wait[T](self, future: Future[T]) -> Awaitable[T]:
        """A way for spawned work to wait for a future, which any thread may complete."""


class LoopDriver:
    """Runs work as tasks of the running event loop."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Work) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def wait[T](self, future: Future[T]) -> Awaitable[T]:
        return asyncio.wrap_future(future)

    async def run(self, whole: Drivable) -> None:
        """Start it, and return when all that was spawned has ended."""
        try:
            whole.start()
            while self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            whole.abandon()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)


class ThreadDriver:
    """Runs work on the calling thread, which may be inside an event loop that it cannot use."""

    def __init__(self) -> None:
        self._live: dict[Work, contextvars.Context] = {}
        self._fresh: deque[Work] = deque()
        self._woken: queue.SimpleQueue[Work] = queue.SimpleQueue()

    def spawn(self, work: Work) -> None:
        self._live[work] = contextvars.copy_context()
        self._fresh.append(work)

    @types.coroutine
    def wait[T](self, future: Future[T]) -> Generator[Future[T], None, T]:
        yield future
        return future.result()

    def run(self, whole: Drivable) -> None:
        """Start it, and return when all that was spawned has ended."""
        try:
            whole.start()
            while self._live:
                self._step(self._fresh.popleft() if self._fresh else self._woken.get())
        finally:
            whole.abandon()
            while self._live:
                work, context = self._live.popitem()
                context.run(work.close)

    def _step(self, work: Work) -> None:
        try:
            future = self._live[work].run(work.send, None)
        except StopIteration:
            del self._live[work]
        else:
            future.add_done_callback(lambda _: self._woken.put(work))
