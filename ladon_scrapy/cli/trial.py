"""``ladon try``: one path from a root to a leaf, or one stage, with all that happens shown."""

import asyncio
import logging
import pprint
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote

from scrapy.settings import Settings

from ladon.base.errors import UsageError
from ladon.base.options import json_object
from ladon.base.text import redact
from ladon.engine.calls import Ending, StageCall
from ladon.engine.drivers import LoopDriver
from ladon.engine.executor import StageExecutor
from ladon.engine.keys import follow_key
from ladon.engine.listener import format_traceback
from ladon.engine.loading import typed_refs
from ladon.engine.stages import Stage, Stages
from ladon.networking.calls import Call
from ladon.networking.types import Result
from ladon.plan import parse_plan
from ladon_scrapy.cli.crawl import command_settings
from ladon_scrapy.cli.terminal import show
from ladon_scrapy.downloader import defaults
from ladon_scrapy.downloader.embedded import Engine
from ladon_scrapy.parsing.schema import ON_DROPPED_TEXT
from ladon_scrapy.spider.standalone import standalone

_SHOWN = 5
_MOST_EMPTY_PAGES = 10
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
    except SystemExit as error:  # from the plugin's module or constructor, maybe with a code of 0
        show(*format_traceback(error).split("\n"))
        return 1
    return 0


def _place(url: str) -> str:
    """Enough of a URL to tell a redirect from added params and escapes."""
    return unquote(re.split("[?#]", redact(url))[0]).rstrip("/").lower()


class _Trial:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._picks = [int(number) for number in options.pick.split(",")]
        self._indent = ""

    async def run(self, settings: Settings) -> None:
        defaults.apply_defaults(settings, defaults.SPIDER)
        if others := [str(a) for a in settings.getdict("ADDONS") if "ladon_scrapy" not in str(a)]:
            print(f"`ladon try` runs without add-ons: {', '.join(others)}", file=sys.stderr)
        arguments = json_object(self._options.plugin_args or {}, "--plugin-args")

        def attach(engine: Engine) -> Any:
            return partial(self._fetch, engine)

        if not (spec := self._options.plugin or settings["LADON_PLUGIN"]):
            raise UsageError("no plugin is given: add --plugin package.module:Name")
        async with standalone(settings, spec, arguments, attach) as (plugin, stages, _):
            self._executor = StageExecutor(stages, LoopDriver())
            await self._follow(plugin, stages)

    async def _fetch(self, engine: Engine, call: Call) -> Result[Any]:
        result = await engine.fetch(call)
        meta = dict(dict.items(result.meta))  # a look that does not count as the adapter's
        facts = [str(result.error) if result.error else str(meta["status_code"])]
        if isinstance(result.value, bytes):
            facts.append(f"{len(result.value):,} bytes")
        facts.append(f"{1000 * meta['elapsed_s']:.0f} ms")
        url = meta["url"]
        if _place(url) != _place(call.url):
            url = f"{redact(call.url)} -> {url}"
        self._say(f"{call.method} {url} -> {', '.join(facts)}")
        for data in meta.get("responses", ()):
            request = f"{data.meta['method']} {data.meta['url']}"
            self._say(f"  data: {request} -> {data.meta['status_code']}")
        return result

    async def _follow(self, plugin: Any, stages: Stages) -> None:
        methods = [stage.expand for stage in plugin.expanders]
        names = [str(n + 1) for n in range(len(methods))]
        if getattr(plugin, "sink", None) is not None:
            methods, names = [*methods, plugin.sink.consume], [*names, "sink"]
        only, text = self._options.stage, self._options.ref
        if only not in (None, "source", *names):
            raise UsageError(
                f"--stage must be {', '.join(['source', *names[:-1]])} or {names[-1]}; got {only!r}"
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
            if stage < len(stages.expanders):
                title = f"expander {stage + 1} {type(plugin.expanders[stage]).__name__}"
                if (ref := await self._expand(title, stages.expanders[stage], ref)) is _NOTHING:
                    return
            elif stages.sink is not None:
                self._enter(f"sink {type(plugin.sink).__name__}: {ref}")
                if not (records := await self._attempt(stages.sink, ref)):
                    self._say("no record, so a crawl would drop this leaf")
                for record in records:
                    self._say_record(record)

    async def _attempt(self, stage: Stage, ref: object) -> Any:
        cut_short: dict[str, str] = {}
        ON_DROPPED_TEXT.set(cut_short.setdefault)
        result = await self._executor.run(StageCall(stage, ref))
        for css, text in cut_short.items():
            self._say(
                f"note: {css!r} drops part of the text {text[:100]!r}; "
                "in extract() or --field, leave out ::text to get all of it"
            )
        if result.ending is Ending.RETURNED:
            return result.expansion or result.records
        if result.ending is Ending.SKIPPED:
            self._say("its request was filtered out")
        else:
            self._say(format_traceback(result.exception()))
        raise _StageFailed

    async def _expand(self, title: str, stage: Stage, ref: object) -> object:
        """The child to go on with. Past a page that gives nothing, it follows refs depth first."""
        seen, indent = {follow_key(ref)}, self._indent
        ahead: list[object] = []
        while True:
            self._indent = indent
            self._enter(f"{title}: {ref}")
            found = await self._attempt(stage, ref)
            if found.record is not None or not found.records:
                self._say_record(found.record)
            self._list(found.follow, "to follow")
            if found.records:
                self._say(f"{len(found.records)} in records")
                for record in found.records[:2]:
                    self._say_record(record)
            ahead = [link for link in (*found.follow, *ahead) if follow_key(link) not in seen]
            if found.records and not found.child_refs:
                return _NOTHING
            if found.child_refs or not ahead:
                return self._choose(found.child_refs)
            if len(seen) >= _MOST_EMPTY_PAGES:
                self._say(
                    f"no refs or records in {len(seen)} pages: check this stage's selector, "
                    "or start nearer to them with --ref"
                )
                raise _StageFailed
            seen.add(follow_key(ref := ahead[0]))

    def _choose(self, refs: Sequence[object]) -> object:
        pick = self._picks.pop(0) if self._picks else 1
        if not refs:
            self._say("no refs, so a crawl would find nothing here: check this stage's selector")
            raise _StageFailed
        if pick > len(refs):
            raise UsageError(f"--pick asks for number {pick} of {len(refs)}")
        self._list(refs, f"ref{'s' * (len(refs) != 1)}", pick)
        return refs[pick - 1]

    def _list(self, refs: Sequence[object], title: str, pick: int = 0) -> None:
        if refs:
            self._say(f"{len(refs)} {title}")
        for number, ref in enumerate(refs, 1):
            if number <= _SHOWN or number == pick:
                self._say(f"{'>' if number == pick else ' '} {number}. {ref}")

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
