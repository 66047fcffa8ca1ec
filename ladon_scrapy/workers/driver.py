"""The driver's side: an executor that has workers make the calls that may overlap."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon import codec
from ladon.base.errors import UsageError
from ladon.base.extras import require_extra
from ladon.engine.calls import CallResult, StageCall, raised
from ladon.engine.frontier import Limits
from ladon.engine.keys import follow_key
from ladon.engine.listener import RelayedError
from ladon.engine.stages import Stage, Stages, declared
from ladon.networking.tracker import ResponseTracker
from ladon_scrapy.compat.logs import level_of
from ladon_scrapy.downloader.paced import paced
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.outputs import ATTEMPT
from ladon_scrapy.spider.remote import RemoteExecutor, WorkerSetup
from ladon_scrapy.spider.summary import logger
from ladon_scrapy.workers.leases import Leases
from ladon_scrapy.workers.local import local_workers
from ladon_scrapy.workers.messages import SINK, Packed, WorkerConfig, pack_call, unpack_result
from ladon_scrapy.workers.permits import Account, Grantor
from ladon_scrapy.workers.pool import KilledWorker, Pool, Worker
from ladon_scrapy.workers.routing import DriverRouter, Fields
from ladon_scrapy.workers.state import PluginState, UnsendableError
lazy from ladon_scrapy.workers.cluster import dask_workers

_CALLS_ON_THE_WAY = 128
"""For each worker: calls that are in a batch, going out or coming back."""


class _RemoteStage(NamedTuple):
    level: int
    stage: Stage
    part: object
    """The plugin's expander or sink."""


class Workers(RemoteExecutor):
    """Workers run the sink and the concurrent expanders. The other stages run here."""

    def __init__(self, setup: WorkerSetup) -> None:
        super().__init__(setup.stages, setup.driver, setup.outputs.supervise)
        self._crawler = setup.crawler
        self._arguments = setup.arguments
        self._outputs = setup.outputs
        self._driver = setup.driver
        self._spider_run = setup.run
        self._stages = _with_concurrent_sink(setup.stages, setup.plugin)
        remote = _remote_stages(self._stages, setup.plugin)
        self._levels = {id(each.stage): each.level for each in remote}
        self._remote_parts = [each.part for each in remote]
        self._state = PluginState(setup.plugin, setup.client, policy_of(setup.crawler))
        self._state.watch(self._remote_parts)
        self._state_may_differ = False

    async def __aenter__(self) -> Self:
        grantor = Grantor()
        soon = asyncio.get_running_loop().call_soon
        handlers: dict[str, Callable[..., None]] = {
            "stats": self._add_stats,
            "log": _log,
            "route": self._route,
            "first_contact": self._adopt_first_contact,
        }
        config = _packed_config(self._crawler, self._arguments, self._outputs.has_middlewares)
        self._pool = Pool(config, grantor, handlers, self._spider_run.abort)
        # The driver's own requests count toward the hosts' limits too.
        account = Account(grantor, lambda name, *rest: soon(leases.handlers[name], *rest))
        leases: Leases = Leases(lambda name, *rest: soon(account.handlers[name], *rest))
        async with AsyncExitStack() as stack:
            stack.callback(leases.close)
            paced(self._crawler).cluster = leases
            self._count = await stack.enter_async_context(self._start()) if self._levels else 0
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    def _start(self) -> AbstractAsyncContextManager[int]:
        address = self._arguments.cluster
        if address is None:
            return local_workers(self._pool, self._arguments.workers)
        require_extra("cluster")
        return dask_workers(self._pool, address, level_of(self._crawler) <= logging.DEBUG)

    def widen(self, alone: Limits) -> tuple[Stages, Limits]:
        """The stages to run, and enough calls at once to keep every worker busy."""
        more = _CALLS_ON_THE_WAY * self._count
        per_host = alone.per_host and alone.per_host + more
        return self._stages, replace(alone, calls=alone.calls + 2 * more, per_host=per_host)

    async def run(self, call: StageCall) -> CallResult:
        if self._state_may_differ and id(call.stage) in self._levels:
            self._share_state()
        if id(call.stage) in self._levels:
            return await self._supervise(call, self._attempt)  # a worker keeps its own session
        result = await super().run(call)
        if call.stage.role == "discover" or not self._stages.independent:
            self._state_may_differ = True
        return result

    async def _log_in(self, start_session: Stage) -> None:
        await super()._log_in(start_session)
        if self._stages.independent:  # no call depends on being in the driver's session
            self._state.watch(self._remote_parts)

    def _share_state(self) -> None:
        self._state_may_differ = False
        try:
            if changes := self._state.changes():
                self._pool.share(changes)
        except UnsendableError as error:
            self._levels = {}
            logger.warning(
                "the rest of this run uses no workers, because the plugin has set an attribute "
                "that they may need and that cannot be sent to them (%s)",
                error,
            )

    async def _attempt(self, call: StageCall) -> CallResult:
        level = self._levels.get(id(call.stage))
        if level is None:
            return await super()._attempt(call)
        attempt = ATTEMPT.get()
        assert attempt is not None
        router = DriverRouter(self._outputs, attempt) if self._outputs.has_middlewares else None
        try:
            packed_call = pack_call(call, level, self._spider_run.first_contact)
            worker, packed = await self._pool.submit(packed_call, router)
        except codec.CodecError as error:
            return raised(call, ResponseTracker(), error)
        except KilledWorker as error:
            killed = RelayedError("KilledWorker", str(error), str(error), expected=True)
            return raised(call, ResponseTracker(), killed)
        result = unpack_result(call, packed)
        if isinstance(result.response, Response):
            attempt.response = result.response
        if router is not None:
            router.finish()
        if result.expansion is not None and not call.takes_all_follow:
            self._report_followed(worker, level, result.expansion.follow)
        return result

    def _route(
        self, worker: Worker, question: int, number: int, request: Fields, response: Packed | None
    ) -> None:
        call = worker.calls.get(number)
        if call is None or call.router is None:  # from a task that has outlived its call
            worker.channel.send("routed", question, request, None)
        else:
            self._driver.spawn(call.router.route(worker.channel, question, request, response))

    def _report_followed(self, worker: Worker, level: int, links: Sequence[object]) -> None:
        """Tell a worker which of its links were old, so that it does not send them again."""
        seen = self._spider_run.followed_keys(level)
        old = [key for key in map(follow_key, links) if type(key) is str and key in seen]
        if old:
            worker.channel.send("followed", level, old)

    def _adopt_first_contact(self, worker: Worker, host: str, is_public: bool) -> None:
        self._spider_run.first_contact.adopt(host, is_public)

    def _add_stats(self, worker: Worker, counts: dict[str, int]) -> None:
        stats = self._crawler.stats
        for key, count in counts.items():
            if key.endswith("_max"):
                stats.max_value(key, count)
            elif not key.startswith(("memusage/", "log_count/")):
                stats.inc_value(key, count)


def _with_concurrent_sink(stages: Stages, plugin: object) -> Stages:
    """Asking for workers declares the sink concurrent."""
    sink = getattr(plugin, "sink", None)
    if stages.sink is None or sink is None:
        return stages
    if declared(sink, plugin) is False:
        raise UsageError("this sink has concurrent = False, so it cannot run on workers")
    return replace(stages, sink=replace(stages.sink, concurrent=True))


def _remote_stages(stages: Stages, plugin: Any) -> list[_RemoteStage]:
    remote = [
        _RemoteStage(level, stage, plugin.expanders[level])
        for level, stage in enumerate(stages.expanders)
        if stage.concurrent
    ]
    if stages.sink is None:  # a dry pass
        return remote
    sink = getattr(plugin, "sink", None)
    if sink is not None:
        remote.append(_RemoteStage(SINK, stages.sink, sink))
    if not remote:
        raise UsageError(
            "this plugin has no sink, and its expanders cannot run on workers unless their "
            "calls are independent. If they are, set `concurrent = True` on the plugin, or "
            "add -a concurrent=1 (--concurrent)."
        )
    return remote


def _packed_config(crawler: Crawler, arguments: Arguments, has_spider_middlewares: bool) -> bytes:
    """Paths are made absolute, since a cluster's workers have folders of their own."""
    settings = crawler.settings.copy()
    settings.frozen = False
    if arguments.cluster and settings["LADON_RECORD"]:
        raise UsageError(
            "record and cluster do not go together: a recording is one file on one machine. "
            "Record with workers (--workers N)."
        )
    if settings["LADON_REPLAY"]:
        folder = Path(settings["LADON_REPLAY"]).resolve()
        settings.set("LADON_REPLAY", str(folder), settings.getpriority("LADON_REPLAY") or 0)
    config = WorkerConfig(
        plugin=_with_absolute_path(arguments.plugin),
        plugin_args=arguments.plugin_args,
        settings=settings,
        allowed_domains=getattr(crawler.spider, "allowed_domains", None),
        owns_process=arguments.cluster is None,
        has_spider_middlewares=has_spider_middlewares,
    )
    try:
        return bytes(cloudpickle.dumps(config))
    except Exception as error:
        raise UsageError(f"the plugin or a setting cannot be sent to workers: {error}") from None


def _with_absolute_path(plugin: object) -> object:
    """For a plugin that is given as ``file.py:Name``."""
    if not isinstance(plugin, str):
        return plugin
    file, _, name = plugin.rpartition(":")
    if not file.strip().endswith(".py"):
        return plugin
    return f"{Path(file.strip()).expanduser().resolve()}:{name}"


def _log(worker: Worker, name: str, level: int, text: str) -> None:
    logging.getLogger(name).log(level, "%s", text)
