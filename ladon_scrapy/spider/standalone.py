"""A plugin on an engine that only fetches, as ``ladon try`` and the workers run it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from scrapy.settings import Settings

from ladon.engine.config import RunConfig
from ladon.engine.drivers import LoopDriver
from ladon.engine.loading import construct
from ladon.engine.stages import Caller, Stages
from ladon.networking.calls import Call
from ladon.networking.types import Result
from ladon_scrapy.downloader.client_settings import spider_policy
from ladon_scrapy.downloader.embedded import Engine, without_outputs
from ladon_scrapy.downloader.stage_client import StageClient


@asynccontextmanager
async def standalone(
    settings: Settings,
    plugin: object,
    plugin_args: Any,
    attach: Callable[[Engine], Callable[[Call], Awaitable[Result[Any]]]],
    **spider_attributes: Any,
) -> AsyncIterator[tuple[Any, Stages, StageClient]]:
    """``attach`` gets the engine once it runs, and returns the function that makes a request."""
    policy, caller = spider_policy(settings), Caller(LoopDriver())
    engine = Engine(policy, without_outputs(settings), **spider_attributes)
    try:
        await engine.started()
        client = StageClient(policy, attach(engine))
        plugin = await construct(plugin, plugin_args, client, caller)
        yield plugin, Stages.of(plugin, client, caller, RunConfig()), client
    finally:
        engine.ask_to_close()
        await engine.wait_until_ended()
