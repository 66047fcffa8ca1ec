"""A crawl's leaves, found ahead of time, and the file that holds them.

The file is JSON Lines. Every line carries the format's version and stands by itself, so any
selection of lines is a plan.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import orjson

from ladon import codec
from ladon.base.errors import ExplainedError
from ladon.base.files import atomic_write
from ladon.base.passwords import Passwords
from ladon.base.text import redact
from ladon.networking.config import is_count, require

LeafRefT_co = TypeVar("LeafRefT_co", covariant=True, default=Any)
VERSION = 1


class PlanError(ExplainedError, ValueError):
    """A plan cannot be written or read."""


@dataclass(frozen=True)
class CrawlPlan(Generic[LeafRefT_co]):
    """The first expander's record, the leaves in tree order, and the branches that failed."""

    record: object
    leaves: tuple[LeafRefT_co, ...]
    errors: tuple[str, ...]
    public_start: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The first host that the planning asked, if it was public. A run of the plan then reaches
    no private address, whichever leaf comes first."""

    def excluding(self, predicate: Callable[[LeafRefT_co], bool]) -> Self:
        """This plan without the leaves for which the predicate is true."""
        return replace(self, leaves=tuple(leaf for leaf in self.leaves if not predicate(leaf)))

    def limited_to(self, n: int) -> Self:
        """This plan's first ``n`` leaves."""
        require(is_count(n, 1), "n", "a positive integer", n)
        return replace(self, leaves=self.leaves[:n])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan, whole or not at all."""
        hide = Passwords(Path(path).parent).hide
        start = {} if self.public_start is None else {"public_start": self.public_start}
        with atomic_write(Path(path), private=True) as file:
            first_line = _line(self.record, "record", errors=list(self.errors), **start)
            file.write(hide(first_line).encode())
            file.writelines(hide(_line(leaf, "leaf", **start)).encode() for leaf in self.leaves)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> CrawlPlan[Any]:
        """Read a plan. The modules that define its refs' classes must be imported already."""
        try:
            with open(path, encoding="utf-8-sig") as file:
                return parse_plan(file, str(path), Path(path).parent)
        except UnicodeDecodeError:
            raise PlanError(f"{path} is not UTF-8 text") from None


def _line(value: object, key: str, **more: object) -> str:
    try:
        return orjson.dumps({"plan": VERSION, key: codec.encode(value), **more}).decode() + "\n"
    except (codec.CodecError, orjson.JSONEncodeError) as error:
        raise PlanError(redact(f"the plan's {key} {value!s:.200}: {error}")) from None


def _with_passwords(line: str, passwords: Passwords) -> str:
    try:
        return passwords.restore(line)
    except KeyError:
        raise PlanError(
            f"a URL's password is not in {passwords.path}. Copy that file from the folder in "
            "which the plan was made"
        ) from None


def parse_plan(lines: Iterable[str], name: str, folder: Path = Path()) -> CrawlPlan[Any]:
    passwords = Passwords(folder)
    records: list[object] = []
    leaves: list[object] = []
    errors: list[str] = []
    public_start = None
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        try:
            entry = orjson.loads(_with_passwords(text, passwords))
            if not isinstance(entry, dict) or "plan" not in entry:
                raise PlanError("this is no line of a plan")
            if entry["plan"] != VERSION:
                raise PlanError(f"it has version {entry['plan']!r}; this Ladon reads {VERSION}")
            if "public_start" in entry:
                public_start = str(entry["public_start"])
            if "leaf" in entry:
                leaves.append(codec.decode(entry["leaf"]))
            elif "record" in entry and isinstance(entry.get("errors"), list):
                records.append(codec.decode(entry["record"]))
                errors += map(str, entry["errors"])
            else:
                raise PlanError("it holds neither a leaf nor the plan's record and errors")
        except orjson.JSONDecodeError as error:
            raise PlanError(f"{name}, line {number}: not valid JSON ({error.msg})") from None
        except (PlanError, codec.CodecError) as error:
            raise PlanError(f"{name}, line {number}: {error}") from None
    if not records and not leaves:
        raise PlanError(f"{name} is empty, so it is no plan")
    record = records[0] if records else None
    return CrawlPlan(record, tuple(leaves), tuple(errors), public_start=public_start)
