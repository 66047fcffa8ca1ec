"""The async runners. Each does what its namesake in ``ladon.runner`` does, on the running loop."""

from collections.abc import Callable
from typing import Any

from ladon.engine.config import RunConfig
from ladon.engine.lifecycle import Work
from ladon.library_run import LibraryRun
from ladon.networking.protocols import AsyncHttpClientProtocol
from ladon.plan import CrawlPlan
from ladon.plugins.async_protocol import AsyncCrawlPlugin
from ladon.results import PluginRunResult, RunResult

__all__ = ["async_run_crawl", "async_run_plugin", "execute_plan", "plan_crawl"]


async def async_run_crawl[TopRefT, LeafRefT, RecordT](
    top_ref: TopRefT,
    plugin: AsyncCrawlPlugin[TopRefT, LeafRefT, RecordT],
    client: AsyncHttpClientProtocol,
    config: RunConfig,
    on_leaf: Callable[[RecordT, object], object] | None = None,
) -> RunResult:
    """Crawl one root. ``on_leaf(record, parent_record)`` may be sync or async."""
    run = LibraryRun("async_run_crawl", Work(plugin, config, [top_ref]), client, on_leaf)
    return (await run.run_async()).result()


async def async_run_plugin[LeafRefT, RecordT](
    plugin: AsyncCrawlPlugin[Any, LeafRefT, RecordT],
    client: AsyncHttpClientProtocol,
    config: RunConfig,
    on_leaf: Callable[[RecordT, object], object] | None = None,
) -> PluginRunResult:
    """Crawl every root that the plugin's source discovers."""
    run = LibraryRun("async_run_plugin", Work(plugin, config), client, on_leaf)
    return (await run.run_async()).plugin_result()


async def plan_crawl[TopRefT, LeafRefT](
    top_ref: TopRefT,
    plugin: AsyncCrawlPlugin[TopRefT, LeafRefT, Any],
    client: AsyncHttpClientProtocol,
) -> CrawlPlan[LeafRefT]:
    """Expand one root and list its leaves. The sink is not called."""
    run = LibraryRun("plan_crawl", Work(plugin, RunConfig(), [top_ref], dry=True), client)
    return (await run.run_async()).plan()


async def execute_plan[LeafRefT, RecordT](
    plan: CrawlPlan[LeafRefT],
    plugin: AsyncCrawlPlugin[Any, LeafRefT, RecordT],
    client: AsyncHttpClientProtocol,
    config: RunConfig,
    on_planned_leaf: Callable[[RecordT, LeafRefT], object] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> RunResult:
    """Consume a plan's leaves. ``on_planned_leaf(record, leaf_ref)`` may be sync or async."""
    run = LibraryRun(
        "execute_plan", Work(plugin, config, plan=plan), client, on_planned_leaf, on_progress
    )
    return (await run.run_async()).result()
