"""From the spider's arguments to the stages that the traversal runs."""

from dataclasses import fields, replace
from typing import Any

from scrapy.settings import BaseSettings

from ladon.base.errors import UsageError
from ladon.base.files import check_writable
from ladon.engine.config import RunConfig
from ladon.engine.frontier import Limits
from ladon.engine.lifecycle import Work
from ladon.engine.loading import typed_refs
from ladon.engine.stages import Stages
from ladon.plan import CrawlPlan
from ladon.plugins.models import Expansion
from ladon_scrapy.spider.arguments import NAMES, Arguments, Shard

_CONFIG = [field.name for field in fields(RunConfig)]


def work_of(plugin: Any, arguments: Arguments, job_folder: str | None) -> Work:
    if not job_folder and (arguments.retry_failed or arguments.refresh or arguments.update):
        raise UsageError(
            "retry_failed, refresh and update need a job: add -s JOBDIR=DIR, or --job DIR"
        )
    try:
        urls = arguments.root_urls()
        plan = CrawlPlan.load(arguments.plan) if arguments.plan else None
        if arguments.plan_out is not None:
            check_writable(arguments.plan_out)
    except OSError as error:
        raise UsageError(f"cannot use {error.filename}: {error.strerror}") from None
    roots, shard = urls and typed_refs(urls, plugin.expanders[0].expand), arguments.shard
    if plan is not None and arguments.leaf_limit:
        plan = plan.limited_to(arguments.leaf_limit)
    if plan is not None and shard is not None:
        errors = plan.errors if shard.number == 1 else ()
        plan = CrawlPlan(plan.record, tuple(shard.of_plan(plan.leaves)), errors)
    options = {name: getattr(arguments, name) for name in _CONFIG if name in NAMES}
    try:
        config = RunConfig(job_dir=job_folder or None, **options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if shard and not plan and (config.unique or getattr(plugin, "unique", None) is True):
        raise UsageError(
            "shard and unique do not go together: shards of the roots cannot know each other's "
            "leaves. Write a plan with unique, and shard that."
        )
    dry = arguments.plan_out is not None
    return Work(
        plugin, config, roots, plan, dry, arguments.plugin_args, str(shard) if shard else None
    )


def sharded(stages: Stages, shard: Shard) -> Stages:
    async def discover(_: object) -> Expansion:
        return Expansion(None, shard.of_roots((await stages.source.run(None)).child_refs))

    return replace(stages, source=replace(stages.source, run=discover))


def limits(settings: BaseSettings) -> Limits:
    """Enough calls to keep the downloader full, and to spare while some hosts are held up."""
    total = settings.getint("CONCURRENT_REQUESTS") or 1024
    slots = (slot.get("concurrency", 0) for slot in settings.getdict("DOWNLOAD_SLOTS").values())
    per_host = min(total, max(settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"), 1, *slots))
    return Limits(calls=max(256, 4 * total), per_host=max(16, 3 * per_host))
