"""What runs on a Dask worker: one engine and one plugin per run, consuming batches of leaves."""

import asyncio
import pickle
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from distributed import get_worker
from scrapy.settings import Settings

from ladon import codec
from ladon.base.text import printable
from ladon.engine.drivers import LoopDriver
from ladon.engine.frontier import FATAL_IN_SINK
from ladon.engine.listener import describe, error_type, format_traceback, is_expected
from ladon.engine.stages import Caller, Stages
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.errors import LeafUnavailableError
from ladon_scrapy.downloader.client_settings import spider_policy
from ladon_scrapy.downloader.embedded import Engine, new_loop, without_outputs
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.stage_client import StageClient
from ladon_scrapy.spider.run import tune_collector
from ladon_scrapy.spider.setup import construct
from ladon_scrapy.workers.permits import ClusterPermits

Reply = tuple[bytes | None, tuple[Any, ...] | None, list[Any]]
"""A leaf's encoded record; or its error, with its place in FATAL_IN_SINK; and its calls."""


@dataclass(frozen=True)
class WorkerConfig:
    plugin: Any
    plugin_args: Any
    settings: Settings
    allowed_domains: Any
    owns_process: bool


class _Crew:
    """A thread of its own, so that slow parsing does not stop the worker's heartbeat."""

    def __init__(self, name: str, worker: Any) -> None:
        self.ready: Future[None] = Future()
        self._name, self._worker = name, worker
        self._loop = new_loop()
        threading.Thread(target=self._run, name="ladon-engine", daemon=True).start()

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        except BaseException as error:
            if not self.ready.done():
                self.ready.set_exception(error)
        finally:
            _crews.pop(self._name, None)

    async def _serve(self) -> None:
        worker = self._worker
        turns = await ClusterPermits.join(
            worker.scheduler.address, worker.connection_args, self._name, None
        )
        try:
            orders: WorkerConfig = pickle.loads(turns.orders)
            policy = spider_policy(orders.settings)
            engine = Engine(
                policy, without_outputs(orders.settings), allowed_domains=orders.allowed_domains
            )
            try:
                await engine.started()
                paced(engine.crawler).cluster = turns
                client = StageClient(policy, engine.fetch)
                caller = Caller(LoopDriver(), overlap=True, allow_async=True)
                plugin = await construct(orders.plugin, orders.plugin_args, client, caller)
                self._stages = Stages.of(plugin, client, caller)
                if orders.owns_process:
                    tune_collector()
                self.ready.set_result(None)
                await turns.ended
            finally:
                engine.ask_to_close()
                await engine.wait_until_ended()
        finally:
            turns.close()

    def consume(self, refs: list[bytes]) -> list[Reply]:
        async def batch() -> list[Reply]:
            return await asyncio.gather(*map(self._consume, refs))

        return asyncio.run_coroutine_threadsafe(batch(), self._loop).result()

    async def _consume(self, ref: bytes) -> Reply:
        assert self._stages.consume is not None
        seen = ResponseTracker()
        try:
            record = await seen.watch(self._stages.consume(codec.loads(ref)), LeafUnavailableError)
            return codec.dumps(record), None, seen.calls
        except Exception as error:
            fatal = next((i for i, cls in enumerate(FATAL_IN_SINK) if isinstance(error, cls)), None)
            facts = (error_type(error), printable(str(error)), printable(format_traceback(error)))
            return None, (fatal, *facts, is_expected(error)), seen.calls


_crews: dict[str, _Crew] = {}
_lock = threading.Lock()


def _crew(name: str, worker: Any) -> _Crew:
    with _lock:
        if (crew := _crews.get(name)) is None:
            crew = _crews[name] = _Crew(name, worker)
    return crew


async def prepare(name: str, dask_worker: Any) -> str | None:
    """Build the plugin. Returns what keeps this worker from that, if anything does."""
    try:
        await asyncio.wrap_future(_crew(name, dask_worker).ready)
    except Exception as error:
        return describe(error)
    return None


def consume_batch(name: str, refs: list[bytes]) -> bytes:
    crew = _crew(name, get_worker())
    crew.ready.result()
    return pickle.dumps(crew.consume(refs))  # or Dask would look into each part
