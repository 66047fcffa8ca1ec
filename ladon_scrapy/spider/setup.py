"""From the spider's arguments to the stages that the traversal runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from ladon.base.errors import UsageError
from ladon.base.files import check_writable
from ladon.engine.config import RunConfig
from ladon.engine.frontier import Limits
from ladon.engine.lifecycle import Work
from ladon.engine.loading import load_module, typed_refs
from ladon.engine.stages import Stages
from ladon.networking.policy import request_defaults_of
from ladon.plan import CrawlPlan
from ladon.plugins.models import Expansion
from ladon_scrapy.downloader.client_settings import json_setting
from ladon_scrapy.spider.arguments import OPTIONS, Arguments, Shard


def add_client_options(settings: BaseSettings, values: Mapping[str, Any]) -> None:
    """Lay arguments over ``LADON_CLIENT``, which is where the client and the workers read them."""
    if values:
        fields = {**json_setting(settings, "LADON_CLIENT"), **values}
        settings.set("LADON_CLIENT", fields, settings.getpriority("LADON_CLIENT") or "cmdline")


def work_of(plugin: Any, arguments: Arguments, job_folder: str | None) -> Work:
    for name, value in arguments.run_options.items():
        if value and OPTIONS[name].needs_job and not job_folder:
            raise UsageError(f"{name} needs a job: add -s JOBDIR=DIR, or --job DIR")
    config = RunConfig(job_dir=job_folder or None, **arguments.run_options)
    try:
        urls = arguments.root_urls()
        plan = CrawlPlan.load(arguments.plan) if arguments.plan else None
        if arguments.plan_out is not None:
            check_writable(arguments.plan_out)
    except OSError as error:
        raise UsageError(f"cannot use {error.filename}: {error.strerror}") from None
    roots, shard = urls and typed_refs(urls, plugin.expanders[0].expand), arguments.shard
    if plan is not None and config.leaf_limit:
        plan = plan.limited_to(config.leaf_limit)
    if plan is not None and shard is not None:
        errors = plan.errors if shard.number == 1 else ()
        plan = replace(plan, leaves=tuple(shard.of_plan(plan.leaves)), errors=errors)
    if shard and not plan and (config.unique or getattr(plugin, "unique", None) is True):
        raise UsageError(
            "shard and unique do not go together: shards of the roots cannot know each other's "
            "leaves. Write a plan with unique, and shard that."
        )
    dry = arguments.plan_out is not None
    shard_name = str(shard) if shard else None
    return Work(plugin, config, roots, plan, dry, arguments.plugin_args, shard_name)


def with_surroundings(work: Work, crawler: Crawler, arguments: Arguments, client: object) -> Work:
    """With what else shapes the records, so that a job can tell when any of it has changed."""
    if work.config.job_dir is None:
        return work
    components: list[object] = [
        load_object(component)
        for setting in ("SPIDER_MIDDLEWARES", "ITEM_PIPELINES")
        for component, order in crawler.settings.getdict(setting).items()
        if order is not None
    ]
    if isinstance(arguments.plugin, str):  # an instance has its arguments in that module
        components.append(load_module(arguments.plugin, "plugin"))
    return replace(work, components=components, request_defaults=request_defaults_of(client))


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
