"""What a worker runs: an engine and a plugin of its own, making the calls that the driver sends."""

import asyncio
import logging
import pickle
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ladon import codec
from ladon.engine.calls import CallResult, Ending, StageCall, raised
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import StageExecutor
from ladon.engine.keys import follow_key
from ladon.engine.listener import describe
from ladon.engine.stages import Stage
from ladon.engine.watchdog import watch_for_blocking
from ladon.networking.addresses import RUN_FIRST_CONTACT
from ladon.networking.calls import Call
from ladon.networking.tracker import ResponseTracker
from ladon.networking.types import Result
from ladon_scrapy.compat.logs import level_of
from ladon_scrapy.downloader.bridge import BridgeSpider
from ladon_scrapy.downloader.embedded import Engine, new_loop
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.spider.process import tune_collector
from ladon_scrapy.spider.standalone import standalone
from ladon_scrapy.workers.channel import Channel
from ladon_scrapy.workers.leases import Leases
from ladon_scrapy.workers.messages import Packed, WorkerConfig, pack_result, unpack_call
from ladon_scrapy.workers.routing import CALL_NUMBER, WorkerRouter, keep_only_input_middlewares
from ladon_scrapy.workers.state import Changes, PluginState

_BATCH_SECONDS = 0.03
_FEW_CALLS = 8
_MOST_FOLLOWED = 200_000


def serve(connect: Callable[[], Awaitable[Channel]]) -> None:
    """Work for one run, until its driver says that it is over or goes away."""

    async def main() -> None:
        await _Worker(await connect()).live()

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._leases = Leases(channel.send)
        self._config: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Task[None]] = set()
        self._unreported = 0
        self._changes: Changes = {}
        self._followed: set[tuple[int, str]] = set()
        self._stats: dict[str, Any] = {}

    async def live(self) -> None:
        channel = self._channel
        work = asyncio.create_task(self._work())
        channel.handlers = {
            **self._leases.handlers,
            "build": self._config.set_result,
            "state": self._changes.update,
            "run": self._run,
            "followed": self._note_followed,
            "close": partial(work.get_loop().call_soon, work.cancel),  # once it has begun
        }
        channel.ended.add_done_callback(lambda _: work.cancel())
        channel.start()
        await asyncio.wait([work])
        channel.send("stats", {k: v for k, v in self._stats.items() if type(v) is int})
        channel.send("closed")
        await channel.ended

    async def _work(self) -> None:
        async with AsyncExitStack() as stack:
            try:
                await self._build(pickle.loads(await self._config), stack)
                self._channel.send("built", None)
            except (Exception, SystemExit) as error:
                self._channel.send("built", describe(error))
            await asyncio.Event().wait()

    async def _build(self, config: WorkerConfig, stack: AsyncExitStack) -> None:
        keep_only_input_middlewares(config.settings)
        running = standalone(
            config.settings,
            config.plugin,
            config.plugin_args,
            partial(self._attach, config),
            allowed_domains=config.allowed_domains,
        )
        plugin, stages, client = await stack.enter_async_context(running)
        assert stages.sink is not None
        self._state = PluginState(plugin, client, policy_of(self._crawler))
        self._stages = [self._with_state(stage) for stage in (*stages.expanders, stages.sink)]
        self._executor = StageExecutor(stages, LoopDriver(), self._router.supervise)
        stack.callback(self._abandon)
        # Not to the log, which reaches the driver through the loop that is blocked.
        warn = partial(print, "On a worker,", file=sys.stderr, flush=True)
        stack.enter_context(watch_for_blocking(lambda: len(self._calls), warn))
        if config.owns_process:
            tune_collector()

    def _attach(
        self, config: WorkerConfig, engine: Engine
    ) -> Callable[[Call], Awaitable[Result[Any]]]:
        """Tie the engine to the driver, before the plugin's constructor can make a request."""
        crawler = self._crawler = engine.crawler
        self._stats = crawler.stats.get_stats()
        paced(crawler).cluster = self._leases
        first = policy_of(crawler).first_contact
        assert first is not None
        loop = asyncio.get_running_loop()

        def tell_driver() -> None:
            facts = "first_contact", first.host, first.is_public
            loop.call_soon_threadsafe(self._channel.send, *facts)

        first.watchers.append(tell_driver)
        self._first_contact = first
        channel = self._channel if config.has_spider_middlewares else None
        self._router = WorkerRouter(crawler, channel)
        self._channel.handlers["routed"] = self._router.routed
        assert isinstance(crawler.spider, BridgeSpider)
        crawler.spider.router = self._router
        if config.owns_process:
            logging.basicConfig(level=level_of(crawler), handlers=[_LogRelay(self._channel)])
            logging.getLogger("scrapy").setLevel(_scrapy_level(level_of(crawler)))
            logging.captureWarnings(True)
        return engine.fetch

    def _with_state(self, stage: Stage) -> Stage:
        """The driver's state is taken over after ``start_session``, as it was set up after it."""

        def run(ref: object) -> Awaitable[Any]:
            if self._changes:
                self._state.apply(self._changes)
                self._changes.clear()
            return stage.run(ref)

        return replace(stage, run=run)

    def _abandon(self) -> None:
        self._executor.abandon()
        for task in self._calls:
            task.cancel()

    def _run(self, calls: Sequence[tuple[int, Packed]]) -> None:
        self._unreported += len(calls)
        for number, packed in calls:
            task = asyncio.create_task(self._call(number, packed))
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)

    async def _call(self, number: int, packed: Packed) -> None:
        level, ref, call = unpack_call(packed, self._stages, self._first_contact)
        CALL_NUMBER.set(number)
        RUN_FIRST_CONTACT.set(self._first_contact)  # for a client that the adapter builds
        try:
            call = call._replace(ref=codec.loads(ref))
            result = await self._executor.run(call)
            if result.expansion is not None and not call.takes_all_follow:
                follow = self._new_links(level, call, result.expansion.follow)
                result = result._replace(expansion=replace(result.expansion, follow=follow))
        except Exception as error:
            result = raised(call, ResponseTracker(), error)
        except BaseException as error:
            if self._executor.is_abandoned:
                raise
            # The driver would otherwise wait for ever.
            result = CallResult(Ending.FATAL, ResponseTracker(), error=error)
        self._report(number, pack_result(call, result))

    def _report(self, number: int, result: Packed) -> None:
        self._unreported -= 1
        # With few calls left, the driver may be waiting for this one in order to send more.
        if self._unreported > _FEW_CALLS:
            self._channel.send_within(_BATCH_SECONDS, "done", number, result)
        else:
            self._channel.send("done", number, result)

    def _new_links(self, level: int, call: StageCall, links: Sequence[object]) -> Sequence[object]:
        """Leave out those that the driver is known to have followed, which is most of a page's."""
        if len(links) < 2:  # the driver looks at a single one for a mistake
            return links
        own_key = follow_key(call.ref)
        new = []
        for ref in links:
            key = follow_key(ref)
            if (level, key) not in self._followed and key != own_key:
                new.append(ref)
        return new

    def _note_followed(self, level: int, keys: list[str]) -> None:
        if len(self._followed) > _MOST_FOLLOWED:
            self._followed.clear()
        self._followed.update((level, key) for key in keys)


def _scrapy_level(level: int) -> int:
    """Scrapy's lines about starting and closing would be repeated for each worker."""
    return level if level <= logging.DEBUG else max(level, logging.WARNING)


class _LogRelay(logging.Handler):
    """Sends records to the driver's log. Any thread may call it."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter())
        self._send: Callable[..., object] = partial(
            asyncio.get_running_loop().call_soon_threadsafe, channel.send, "log"
        )

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            self.handleError(record)
            return
        with suppress(RuntimeError):  # the loop has closed
            self._send(record.name, record.levelno, text)
