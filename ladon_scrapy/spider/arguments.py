"""The spider's arguments, checked."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from ladon import codec
from ladon.base.errors import UsageError, nearest
from ladon.plugins.models import url_of
from ladon_scrapy.downloader.client_settings import json_object

_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_EXCLUSIVE = {
    ("ref", "refs"): "put every root in the file",
    ("plan", "plan_out"): "a run either writes a plan or executes one",
    ("plan", "ref"): "a plan has its leaves already",
    ("plan", "refs"): "a plan has its leaves already",
    ("plan", "on_leaf"): "a plan has no parent records; use on_planned_leaf(record, leaf_ref)",
    ("plan_out", "on_leaf"): "the dry pass makes no records",
    ("plan_out", "on_planned_leaf"): "the dry pass makes no records",
    ("plan_out", "retry_failed"): "the dry pass keeps no job",
    ("plan_out", "refresh"): "the dry pass keeps no job",
    ("plan_out", "update"): "the dry pass keeps no job",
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


@dataclass(frozen=True)
class Arguments:
    plugin: Any = None
    plugin_args: Mapping[str, Any] = field(default_factory=dict)
    ref: Sequence[str] | None = None
    refs: Path | None = None
    leaf_limit: int = 0
    on_leaf: Any = None
    on_planned_leaf: Any = None
    plan: Path | None = None
    plan_out: Path | None = None
    shard: Shard | None = None
    retry_failed: bool = False
    refresh: bool = False
    concurrent: bool = False
    update: bool | str = False
    max_depth: int | None = None
    unique: bool = False
    keep_going: bool = False
    min_records: int | None = None
    max_gone: float = 50
    require: Sequence[str] = ()
    max_failures: int | None = None
    workers: int = 0
    cluster: str | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        for name in given:
            if name not in NAMES:
                raise UsageError(f"unknown argument {name!r}{nearest(name, NAMES)}")
        parsed = cls(**{name: _parse(name, value) for name, value in given.items()})
        if parsed.plugin is None:
            raise UsageError(
                "no plugin is given: add -a plugin=package.module:Name (ladon: --plugin)"
            )
        for (first, second), why in _EXCLUSIVE.items():
            if getattr(parsed, first) and getattr(parsed, second):
                raise UsageError(f"{first} and {second} do not go together: {why}")
        if parsed.on_planned_leaf and not parsed.plan:
            raise UsageError("on_planned_leaf needs a plan; use on_leaf(record, parent_record)")
        return parsed

    def root_urls(self) -> Sequence[str] | None:
        """The roots that stand in for discovery."""
        if self.refs is None:
            return self.ref
        try:
            lines = self.refs.read_text(encoding="utf-8-sig").split("\n")
        except UnicodeDecodeError:
            raise UsageError(f"refs: {self.refs} is not UTF-8 text") from None
        urls = [url for line in lines if (url := line.strip()) and not url.startswith("#")]
        if not urls:
            raise UsageError(f"refs: {self.refs} lists no URL")
        return urls


NAMES = tuple(field.name for field in fields(Arguments))


def _parse(name: str, value: Any) -> Any:
    text = str(value).strip()
    if isinstance(value, str) and not text:
        raise UsageError(f"{name} is empty")
    if name == "plugin_args":
        return json_object(value, name)
    if name in ("refs", "plan", "plan_out"):
        return Path(text).expanduser()
    if name == "ref":
        return [text] if isinstance(value, str) else [url.strip() for url in value]
    if name == "shard":
        return Shard.parse(text)
    if name == "require":
        return [
            part
            for each in ([value] if isinstance(value, str) else value)
            for part in each.split(",")
        ]
    if name == "max_gone":
        if not re.fullmatch(r"\d{1,3}(\.\d+)?\s*%?", text):
            raise UsageError(f"max_gone must be a percentage, such as 20; got {value!r}")
        return float(text.rstrip("% "))
    if name == "update" and text.lower() == "all":
        return "all"
    if name in ("leaf_limit", "workers", "max_depth", "min_records", "max_failures"):
        if not re.fullmatch("[0-9]{1,18}", text):
            raise UsageError(f"{name} must be a whole number, 0 or more; got {value!r}")
        return int(text)
    if isinstance(getattr(Arguments, name), bool):
        if text.lower() not in _SWITCH:
            raise UsageError(f"{name} must be 1 or 0, got {value!r}")
        return _SWITCH[text.lower()]
    return value
