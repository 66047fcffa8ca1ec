"""From the spider's arguments to the stages that the traversal runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from scrapy.settings import BaseSettings

from ladon.base.errors import UsageError
from ladon.base.files import check_writable
from ladon.engine.frontier import Limits
from ladon.engine.loading import build_plugin, load, typed_refs
from ladon.engine.stages import Caller, Stages, check_plugin
from ladon.jobs.job import Job, identity
from ladon.plan import CrawlPlan
from ladon.plugins.models import Expansion
from ladon_scrapy.spider.arguments import Arguments


@dataclass(frozen=True)
class Setup:
    plugin: Any
    stages: Stages
    roots: Sequence[object] | None
    plan: CrawlPlan[Any] | None


async def construct(spec: object, plugin_args: Any, client: object, caller: Caller) -> Any:
    """The plugin. It is built in a fiber, so its constructor may use the client."""
    build = caller.adapt(build_plugin, "the constructor", concurrent=True)
    plugin = await build(load(spec, "plugin"), plugin_args, client)
    try:
        check_plugin(plugin)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    return plugin


def set_up(plugin: Any, arguments: Arguments, client: object, caller: Caller) -> Setup:
    try:
        urls = arguments.root_urls()
        plan = CrawlPlan.load(arguments.plan) if arguments.plan else None
        if arguments.plan_out is not None:
            check_writable(arguments.plan_out)
    except OSError as error:
        raise UsageError(f"cannot use {error.filename}: {error.strerror}") from None
    roots, shard = urls and typed_refs(urls, plugin.expanders[0].expand), arguments.shard
    if plan is not None:
        if arguments.leaf_limit:
            plan = plan.limited_to(arguments.leaf_limit)
        if shard is not None:
            errors = plan.errors if shard.number == 1 else ()
            plan = CrawlPlan(plan.record, tuple(shard.of_plan(plan.leaves)), errors)
    stages = Stages.of(
        plugin,
        client,
        caller,
        roots=roots,
        plan=Expansion(plan.record, plan.leaves) if plan else None,
        dry=arguments.plan_out is not None,
    )
    if shard is not None and plan is None:
        discover_all = stages.discover

        async def discover() -> Sequence[object]:
            return shard.of_roots(await discover_all())

        stages = replace(stages, discover=discover)
    return Setup(plugin, stages, roots, plan)


def open_job(folder: str | None, setup: Setup, arguments: Arguments) -> Job | None:
    if not folder and (arguments.retry_failed or arguments.refresh):
        raise UsageError("retry_failed and refresh need a job: add -s JOBDIR=DIR, or --job DIR")
    if not folder or arguments.plan_out:
        return None
    who = identity(
        setup.plugin,
        leaf_limit=arguments.leaf_limit,
        roots=setup.roots,
        plan=setup.plan.leaves if setup.plan else None,
        plugin_args=arguments.plugin_args,
        shard=str(arguments.shard) if arguments.shard else None,
    )
    return Job(folder, who, retry_failed=arguments.retry_failed, refresh=arguments.refresh)


def limits(settings: BaseSettings, leaf_limit: int) -> Limits:
    """Enough calls to keep the downloader full, and to spare while some hosts are held up."""
    total = settings.getint("CONCURRENT_REQUESTS") or 1024
    slots = (slot.get("concurrency", 0) for slot in settings.getdict("DOWNLOAD_SLOTS").values())
    per_host = min(total, max(settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"), 1, *slots))
    return Limits(
        calls=max(256, 4 * total),
        expansions=max(2 * per_host, total),
        roots=max(256, 4 * total),
        per_host=max(16, 3 * per_host),
        leaves_per_root=leaf_limit,
    )
