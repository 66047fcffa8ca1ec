"""The sync runners. Stages and callbacks run on the caller's thread."""

from collections.abc import Callable
from typing import Any

from ladon.engine.config import RunConfig
from ladon.engine.lifecycle import Work
from ladon.engine.nodes import Failure
from ladon.library_run import LibraryRun
from ladon.networking.protocols import SyncHttpClientProtocol
from ladon.plan import CrawlPlan
from ladon.plugins.protocol import CrawlPlugin
from ladon.results import PluginRunResult, RunResult

__all__ = [
    "CrawlPlan",
    "Failure",
    "PluginRunResult",
    "RunConfig",
    "RunResult",
    "execute_plan_sync",
    "plan_crawl_sync",
    "run_crawl",
    "run_plugin",
]


def run_crawl[TopRefT, LeafRefT, RecordT](
    top_ref: TopRefT,
    plugin: CrawlPlugin[TopRefT, LeafRefT, RecordT],
    client: SyncHttpClientProtocol,
    config: RunConfig,
    on_leaf: Callable[[RecordT, object], object] | None = None,
) -> RunResult:
    """Crawl one root, calling ``on_leaf(record, parent_record)`` for each record."""
    return LibraryRun("run_crawl", Work(plugin, config, [top_ref]), client, on_leaf).run().result()


def run_plugin[LeafRefT, RecordT](
    plugin: CrawlPlugin[Any, LeafRefT, RecordT],
    client: SyncHttpClientProtocol,
    config: RunConfig,
    on_leaf: Callable[[RecordT, object], object] | None = None,
) -> PluginRunResult:
    """Crawl every root that the plugin's source discovers."""
    return LibraryRun("run_plugin", Work(plugin, config), client, on_leaf).run().plugin_result()


def plan_crawl_sync[TopRefT, LeafRefT](
    top_ref: TopRefT, plugin: CrawlPlugin[TopRefT, LeafRefT, Any], client: SyncHttpClientProtocol
) -> CrawlPlan[LeafRefT]:
    """Expand one root and list its leaves. The sink is not called."""
    work = Work(plugin, RunConfig(), [top_ref], dry=True)
    return LibraryRun("plan_crawl_sync", work, client).run().plan()


def execute_plan_sync[LeafRefT, RecordT](
    plan: CrawlPlan[LeafRefT],
    plugin: CrawlPlugin[Any, LeafRefT, RecordT],
    client: SyncHttpClientProtocol,
    config: RunConfig,
    on_planned_leaf: Callable[[RecordT, LeafRefT], object] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> RunResult:
    """Consume a plan's leaves, calling ``on_planned_leaf(record, leaf_ref)`` for each record."""
    work = Work(plugin, config, plan=plan)
    return (
        LibraryRun("execute_plan_sync", work, client, on_planned_leaf, on_progress).run().result()
    )
