"""The driver's side: a sink that hands its leaves to Dask in batches."""

import asyncio
import logging
import pickle
import uuid
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon import codec
from ladon.base.errors import ClusterError, UsageError
from ladon.base.extras import require_extra
from ladon.engine.drivers import Driver
from ladon.engine.executor import Ending, StageCall, StageExecutor
from ladon.engine.frontier import Limits
from ladon.engine.listener import RelayedError
from ladon.engine.stages import Stages, declared
from ladon_scrapy.compat.logs import level_of
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.passes import CollectorMiddleware
from ladon_scrapy.spider.summary import logger

_BATCH = 32
_BATCH_SECONDS = 0.01
_THREADS = 2  # batches that a local worker has at once, so that it never waits for the next
_CONNECT_SECONDS = 5
# A terminal sends Ctrl-C to the workers too. Stopping them is the driver's job.
_DEAF_TO_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
_WORKERLESS_SECONDS = 30


class Workers(StageExecutor):
    """An executor that hands the sink's calls to Dask in batches."""

    def __init__(
        self,
        stages: Stages,
        driver: Driver,
        crawler: Crawler,
        arguments: Arguments,
        plugin: Any,
        give_up: Callable[[Exception], None],
    ) -> None:
        super().__init__(stages, driver)
        if declared(getattr(plugin, "sink", None), plugin) is False:
            raise UsageError("this sink has concurrent = False, so it cannot run on workers")
        if crawler.get_spider_middleware(CollectorMiddleware):
            logger.warning(
                "SPIDER_MIDDLEWARES do not see the requests that workers make, and the response "
                "of a worker's record has only its URL and status"
            )
        self._dask = require_extra("cluster")
        self._crawler, self._arguments, self._give_up = crawler, arguments, give_up
        self._name = uuid.uuid4().hex
        self._batch: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._threads = 0

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._connect(stack)
            await self._enlist(stack)
            stack.callback(self._cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    async def _connect(self, stack: AsyncExitStack) -> None:
        # Dask logs a traceback for each thing that we then say in one line.
        chatter = logging.DEBUG if level_of(self._crawler) <= logging.DEBUG else logging.CRITICAL
        for name in list(logging.root.manager.loggerDict):
            if name.startswith(("distributed", "tornado")):
                logging.getLogger(name).setLevel(chatter)
        target = address = self._arguments.cluster
        if address is None:
            # Dask runs whatever code reaches it, so even on loopback it gets keys of its own.
            cluster = self._dask.LocalCluster(
                n_workers=self._arguments.workers,
                threads_per_worker=_THREADS,
                host="127.0.0.1",
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                preload=[_DEAF_TO_CTRL_C],
                silence_logs=logging.ERROR,
                asynchronous=True,
            )
            target = await stack.enter_async_context(cluster)
        try:
            client = self._dask.Client(
                target, timeout=_CONNECT_SECONDS, asynchronous=True, set_as_default=False
            )
            self._client = await stack.enter_async_context(client)
        except (OSError, ValueError) as error:
            raise ClusterError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    async def _enlist(self, stack: AsyncExitStack) -> None:
        import cloudpickle

        from ladon_scrapy.workers import permits, worker

        arguments, client = self._arguments, self._client
        settings = self._crawler.settings.copy()
        settings.frozen = False
        orders = worker.WorkerConfig(
            arguments.plugin,
            arguments.plugin_args,
            settings,
            getattr(self._crawler.spider, "allowed_domains", None),
            owns_process=arguments.cluster is None,
        )
        self._consume_batch = partial(worker.consume_batch, self._name)
        try:
            await client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise ClusterError(f"the Dask scheduler at {arguments.cluster} has no worker") from None
        try:
            await client.run_on_scheduler(permits.install)
            line = await permits.ClusterPermits.join(
                client.scheduler.address,
                client.connection_args,
                self._name,
                cloudpickle.dumps(orders),
            )
            stack.callback(line.close)
            complaints = await client.run(worker.prepare, self._name)
        except Exception as error:
            raise ClusterError(
                f"the cluster cannot run Ladon; is it installed on every node? {error!r}"
            ) from None
        for address, complaint in complaints.items():
            if complaint:
                raise ClusterError(f"the worker {address} cannot build the plugin: {complaint}")
        paced(self._crawler).cluster = line  # the driver's own requests count too
        self._threads = sum((await client.nthreads()).values())
        self._spawn(self._watch(line.ended))

    def widen(self, stages: Stages, alone: Limits) -> tuple[Stages, Limits]:
        """Asking for workers declares the sink concurrent. Enough calls keep them all busy."""
        assert stages.sink is not None
        calls = max(alone.calls, 2 * _BATCH * self._threads)
        stages = replace(stages, sink=replace(stages.sink, concurrent=True))
        return stages, replace(alone, calls=calls, per_host=calls * 3 // 4)

    async def attempt(self, call: StageCall) -> None:
        if call.role != "consume":
            return await super().attempt(call)
        loop = asyncio.get_running_loop()
        try:
            self._batch.append((codec.dumps(call.ref), reply := loop.create_future()))
            if len(self._batch) >= _BATCH:
                self._submit()
            elif self._timer is None:
                self._timer = loop.call_later(_BATCH_SECONDS, self._submit)
            call.ending, payload, call.calls = await reply
            if answered := [(url, status) for url, status, _ in call.calls if status]:
                url, status = answered[-1]  # all of the response that a worker sends back
                call.response = Response(url, status, request=Request(url))
            if isinstance(payload, bytes):
                call.value = codec.loads(payload)
            else:
                call.error = RelayedError(*payload)
        except codec.CodecError as error:
            call.ending, call.error = Ending.FAILED, error
        return None

    def _submit(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        batch, self._batch, self._timer = self._batch, [], None
        self._spawn(self._collect(batch))

    async def _collect(self, batch: list[tuple[bytes, "asyncio.Future[Any]"]]) -> None:
        # Dask runs the batch again if its worker dies.
        try:
            task = partial(self._consume_batch, [ref for ref, _ in batch])
            replies = pickle.loads(
                await self._client.submit(task, key=f"leaves-{uuid.uuid4().hex}")
            )
        except self._dask.KilledWorker:
            message = "each worker that was given this leaf's batch died"
            replies = [(Ending.FAILED, ("KilledWorker", message, message, True), [])] * len(batch)
        except (Exception, asyncio.CancelledError) as error:
            if asyncio.current_task() in self._tasks:
                self._give_up(ClusterError(f"the cluster failed: {error!r}"))
            return
        for (_, waiting), reply in zip(batch, replies, strict=True):
            if not waiting.done():
                waiting.set_result(reply)

    async def _watch(self, line_ended: "asyncio.Task[None]") -> None:
        """Dask would wait for ever for a scheduler or a worker to come back."""
        workerless = 0
        while workerless < _WORKERLESS_SECONDS:
            await asyncio.wait([line_ended], timeout=1)
            try:
                if line_ended.done():
                    raise OSError
                workerless = 0 if await self._client.nthreads() else workerless + 1
            except OSError:
                self._give_up(ClusterError("the connection to the Dask scheduler was lost"))
                return
        self._give_up(ClusterError(f"the cluster has had no worker for {_WORKERLESS_SECONDS} s"))

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        while self._tasks:
            self._tasks.pop().cancel()
