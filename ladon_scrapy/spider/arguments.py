"""The spider's arguments: its own options, and those of the run and of the client."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ladon import codec
from ladon.base.errors import UsageError, nearest
from ladon.base.options import (
    TRAVERSING,
    Count,
    File,
    JsonObject,
    Kind,
    Option,
    Text,
    Texts,
    option,
    options_of,
)
from ladon.engine.config import RunConfig
from ladon.networking.config import HttpClientConfig
from ladon.plugins.models import url_of
from ladon_scrapy.spider.refs_file import read_refs

_WITH_PLUGIN = ("try", "plan", "run")
_EXCLUSIVE = {
    ("ref", "refs"): "put every root in the file",
    ("plan", "plan_out"): "a run either writes a plan or executes one",
    ("plan", "ref"): "a plan has its leaves already",
    ("plan", "refs"): "a plan has its leaves already",
    ("plan", "on_leaf"): "a plan has no parent records; use on_planned_leaf(record, leaf_ref)",
    ("plan_out", "on_leaf"): "the dry pass makes no records",
    ("plan_out", "on_planned_leaf"): "the dry pass makes no records",
    ("plan_out", "require"): "the dry pass makes no records",
    ("plan", "max_depth"): "a plan has its leaves already",
    ("workers", "cluster"): "workers starts local processes in place of a cluster",
}


@dataclass(frozen=True)
class Shard:
    """Share ``number`` of ``count``, from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"shard must be K/N with K from 1 to N, such as 2/3; got {text!r}")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def of_plan(self, leaves: Sequence[object]) -> Sequence[object]:
        return leaves[self.number - 1 :: self.count]

    def of_roots(self, refs: Sequence[object]) -> list[object]:
        """By what each root is, since each machine discovers for itself, in an order of its own."""
        return [ref for ref in refs if _hash(ref) % self.count == self.number - 1]


def _hash(ref: object) -> int:
    url = url_of(ref)
    return zlib.crc32(url.encode(errors="surrogatepass") if url else codec.dumps(ref))


class _ShardKind(Kind):
    metavar = "K/N"

    def parse(self, name: str, given: Any) -> Shard:
        return Shard.parse(str(given))


@dataclass(frozen=True)
class Arguments:
    """The options that only the spider has, and the values given for the others."""

    plugin: Any = option(
        None,
        Kind("MODULE:NAME"),
        "a plugin class or instance, also as FILE.py:NAME; by default the setting LADON_PLUGIN",
        group="what to crawl",
        commands=_WITH_PLUGIN,
    )
    plugin_args: Mapping[str, Any] = option(
        {},
        JsonObject(),
        "keyword arguments for the plugin's class",
        group="what to crawl",
        commands=_WITH_PLUGIN,
    )
    ref: Sequence[str] | None = option(
        None,
        Texts("URL"),
        "a root, in place of discovery",
        group="what to crawl",
        commands=TRAVERSING,
    )
    refs: Path | None = option(
        None,
        File(),
        "roots: one a line, or a CSV column of URLs",
        group="what to crawl",
        commands=TRAVERSING,
    )
    plan: Path | None = option(
        None, File(), "consume the leaves of this plan", group="what to crawl"
    )
    shard: Shard | None = option(
        None,
        _ShardKind(),
        "share K of N of the plan's leaves, or else of the roots",
        group="what to crawl",
        commands=TRAVERSING,
    )
    on_leaf: Any = option(
        None, Kind("MODULE:NAME"), "called with (record, parent_record)", group="output"
    )
    on_planned_leaf: Any = option(
        None, Kind("MODULE:NAME"), "called with (record, leaf_ref) for a plan", group="output"
    )
    plan_out: Path | None = option(
        None, File(), "only list the leaves, in this file", group="output"
    )
    workers: int = option(0, Count(), "make the calls in N local processes", group="speed")
    cluster: str | None = option(
        None, Text("ADDRESS"), "make the calls on this Dask scheduler's workers", group="speed"
    )
    run_options: Mapping[str, Any] = field(default_factory=dict)
    """The fields of ``RunConfig`` that were given."""
    client_options: Mapping[str, Any] = field(default_factory=dict)
    """The fields of ``HttpClientConfig`` that were given."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        values = {}
        for name, value in given.items():
            if name not in OPTIONS:
                raise UsageError(f"unknown argument {name!r}{nearest(name, OPTIONS)}")
            values[name] = OPTIONS[name].parse(value)
        _check_combination(values)
        return cls(
            **_values_for(Arguments, values),
            run_options=_values_for(RunConfig, values),
            client_options=_values_for(HttpClientConfig, values),
        )

    def root_urls(self) -> Sequence[str] | None:
        """The roots that stand in for discovery."""
        return self.ref if self.refs is None else read_refs(self.refs)


OPTIONS: Mapping[str, Option] = {
    name: declared
    for owner in (Arguments, RunConfig, HttpClientConfig)
    for name, declared in options_of(owner).items()
    if declared.commands
}
"""Every argument of the spider."""


def _values_for(owner: type, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in options_of(owner)}


def _check_combination(values: Mapping[str, Any]) -> None:
    if values.get("plugin") is None:
        raise UsageError("no plugin is given: add -a plugin=package.module:Name (ladon: --plugin)")
    exclusive = _EXCLUSIVE | {
        ("plan_out", name): "the dry pass keeps no job"
        for name, declared in OPTIONS.items()
        if declared.needs_job
    }
    for (first, second), why in exclusive.items():
        if values.get(first) and values.get(second):
            raise UsageError(f"{first} and {second} do not go together: {why}")
    if values.get("on_planned_leaf") and not values.get("plan"):
        raise UsageError("on_planned_leaf needs a plan; use on_leaf(record, parent_record)")
