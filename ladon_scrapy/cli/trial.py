"""``ladon try``: one path from a root to a leaf, or one stage, with all that happens shown."""

import asyncio
import logging
import pprint
import re
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

from scrapy.settings import Settings

from ladon.base.errors import UsageError
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import Ending, StageCall, StageExecutor
from ladon.engine.listener import format_traceback
from ladon.engine.loading import typed_refs
from ladon.engine.stages import Stage, Stages
from ladon.networking.calls import Call
from ladon.networking.types import Result
from ladon.plan import parse_plan
from ladon_scrapy.cli.crawl import command_settings
from ladon_scrapy.cli.terminal import show
from ladon_scrapy.downloader import defaults
from ladon_scrapy.downloader.client_settings import json_object
from ladon_scrapy.downloader.embedded import Engine
from ladon_scrapy.spider.standalone import standalone

_SHOWN = 5
_NOTHING = object()


class _StageFailed(Exception):
    pass


def trial(options: Namespace) -> int:
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", options.pick):
        raise UsageError(f"--pick takes numbers from 1, such as 2 or 2,1,5; got {options.pick!r}")
    settings = command_settings(options)
    logging.basicConfig(level=options.loglevel or "WARNING")
    try:
        asyncio.run(_Trial(options).run(settings))
    except _StageFailed:
        return 1
    return 0


class _Trial:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._picks = [int(number) for number in options.pick.split(",")]
        self._indent = ""

    async def run(self, settings: Settings) -> None:
        defaults.apply_defaults(settings, defaults.SPIDER)
        arguments = json_object(self._options.plugin_args or {}, "--plugin-args")

        def attach(engine: Engine) -> Any:
            return partial(self._fetch, engine)

        async with standalone(settings, self._options.plugin, arguments, attach) as (
            plugin,
            stages,
        ):
            self._executor = StageExecutor(stages, LoopDriver())
            await self._follow(plugin, stages)

    async def _fetch(self, engine: Engine, call: Call) -> Result[Any]:
        result = await engine.fetch(call)
        meta = dict(dict.items(result.meta))  # a look that does not count as the adapter's
        facts = [str(result.error) if result.error else str(meta["status_code"])]
        if isinstance(result.value, bytes):
            facts.append(f"{len(result.value):,} bytes")
        facts.append(f"{1000 * meta['elapsed_s']:.0f} ms")
        self._say(f"{call.method} {meta['url']} -> {', '.join(facts)}")
        return result

    async def _follow(self, plugin: Any, stages: Stages) -> None:
        methods = [*(stage.expand for stage in plugin.expanders), plugin.sink.consume]
        names = [str(n) for n in range(1, len(methods))] + ["sink"]
        only, text = self._options.stage, self._options.ref
        if only not in (None, "source", *names):
            raise UsageError(
                f"--stage must be source, {', '.join(names[:-1])} or sink; got {only!r}"
            )
        if only is not None and (only == "source") == (text is not None):
            raise UsageError("--stage source takes no --ref, and every other stage needs one")
        level = names.index(only) if only in names else 0
        if text is None:
            self._enter(f"source {type(plugin.source).__name__}")
            ref = self._choose((await self._attempt(stages.source, None)).child_refs)
        elif text.lstrip().startswith("{"):
            (ref,) = parse_plan([text], "--ref").leaves
            level = level if only else len(methods) - 1
        else:
            (ref,) = typed_refs([text.strip()], methods[level])
        for stage in range(level, len(methods)) if only is None else [level] * (only != "source"):
            if ref is _NOTHING:
                return
            if stage < len(stages.expanders):
                self._enter(f"expander {stage + 1} {type(plugin.expanders[stage]).__name__}: {ref}")
                found = await self._attempt(stages.expanders[stage], ref)
                self._say_record(found.record)
                ref = self._choose(found.child_refs)
            elif stages.sink is not None:
                self._enter(f"sink {type(plugin.sink).__name__}: {ref}")
                for record in await self._attempt(stages.sink, ref):
                    self._say_record(record)

    async def _attempt(self, stage: Stage, ref: object) -> Any:
        await self._executor.run(call := StageCall(stage, ref))
        if call.ending is Ending.RETURNED:
            return call.value
        is_skipped = call.ending is Ending.SKIPPED
        self._say("its request was filtered out" if is_skipped else format_traceback(call.error))
        raise _StageFailed

    def _choose(self, refs: Sequence[object]) -> object:
        pick = self._picks.pop(0) if self._picks else 1
        self._say(f"{len(refs)} ref{'s' * (len(refs) != 1)}")
        if refs and pick > len(refs):
            raise UsageError(f"--pick asks for number {pick} of {len(refs)}")
        for number, ref in enumerate(refs, 1):
            if number <= _SHOWN or number == pick:
                self._say(f"{'>' if number == pick else ' '} {number}. {ref}")
        return refs[pick - 1] if refs else _NOTHING

    def _enter(self, title: str) -> None:
        self._say(title)
        self._indent += "  "

    def _say_record(self, record: object) -> None:
        self._say(
            "record: "
            + pprint.pformat(record, width=90, sort_dicts=False).replace("\n", "\n" + " " * 8)
        )

    def _say(self, text: str) -> None:
        show(*(self._indent + line for line in text.split("\n")))
