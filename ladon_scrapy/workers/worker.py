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
from ladon.engine.executor import Ending, StageCall, StageExecutor
from ladon.engine.listener import describe, error_type, format_traceback, is_expected
from ladon_scrapy.downloader.embedded import Engine, new_loop
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.spider.process import tune_collector
from ladon_scrapy.spider.standalone import standalone
from ladon_scrapy.workers.permits import ClusterPermits

Reply = tuple[Ending, Any, list[Any]]
"""How a call ended; its encoded value, or the parts of a ``RelayedError``; and its requests."""


@dataclass(frozen=True)
class WorkerConfig:
    plugin: Any
    plugin_args: Any
    settings: Settings
    allowed_domains: Any
    owns_process: bool


class _WorkerEngine:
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
            _engines.pop(self._name, None)

    async def _serve(self) -> None:
        worker = self._worker
        permits = await ClusterPermits.join(
            worker.scheduler.address, worker.connection_args, self._name, None
        )
        try:
            config: WorkerConfig = pickle.loads(permits.config)

            def attach(engine: Engine) -> Any:
                paced(engine.crawler).cluster = permits
                return engine.fetch

            parts = config.settings, config.plugin, config.plugin_args, attach
            async with standalone(*parts, allowed_domains=config.allowed_domains) as (_, stages):
                self._stages, self._executor = stages, StageExecutor(stages, LoopDriver())
                if config.owns_process:
                    tune_collector()
                self.ready.set_result(None)
                await permits.ended
        finally:
            permits.close()

    def consume(self, refs: list[bytes]) -> list[Reply]:
        async def batch() -> list[Reply]:
            return await asyncio.gather(*map(self._consume, refs))

        return asyncio.run_coroutine_threadsafe(batch(), self._loop).result()

    async def _consume(self, ref: bytes) -> Reply:
        assert self._stages.sink is not None
        call = StageCall(self._stages.sink, None)
        try:
            call.ref = codec.loads(ref)
            await self._executor.run(call)
            if call.ending in (Ending.RETURNED, Ending.SKIPPED):
                return call.ending, codec.dumps(call.value), call.calls
        except codec.CodecError as error:
            call.ending, call.error = Ending.FAILED, error
        texts = error_type(call.error), str(call.error), format_traceback(call.error)
        return call.ending, (*map(printable, texts), is_expected(call.error)), call.calls


_engines: dict[str, _WorkerEngine] = {}
_lock = threading.Lock()


def _engine_of(name: str, worker: Any) -> _WorkerEngine:
    with _lock:
        if (engine := _engines.get(name)) is None:
            engine = _engines[name] = _WorkerEngine(name, worker)
    return engine


async def prepare(name: str, dask_worker: Any) -> str | None:
    """Build the plugin. Returns what keeps this worker from that, if anything does."""
    try:
        await asyncio.wrap_future(_engine_of(name, dask_worker).ready)
    except Exception as error:
        return describe(error)
    return None


def consume_batch(name: str, refs: list[bytes]) -> bytes:
    engine = _engine_of(name, get_worker())
    engine.ready.result()
    return pickle.dumps(engine.consume(refs))  # or Dask would look into each part
