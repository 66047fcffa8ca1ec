"""A job seen from outside, also while it runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ladon import codec
from ladon.engine.nodes import Counts
from ladon.jobs import database, queries
from ladon.plugins.models import url_of


@dataclass(frozen=True)
class LedgerEntry:
    """A failed leaf or branch. ``path`` leads to it from its root; refs are given as text."""

    ref: str
    path: list[str]
    stage: str
    error_type: str
    error: str
    traceback: str
    status: int | None
    attempts: int


class JobReader:
    """One consistent view of a journal. It needs none of the adapter's classes."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._running = self._is_locked()
        with database.explained(self.folder):
            self._db = database.connect(self.folder)
            self._db.execute("PRAGMA query_only = ON")
            self._db.execute("BEGIN")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._db.close()

    def _is_locked(self) -> bool:
        if not (path := self.folder / database.LOCK_NAME).exists():
            return False
        try:
            with FileLock(path, timeout=0):
                return False
        except Timeout:
            return True
        except PermissionError:  # somebody else's job
            return False

    def _rows(self, query: str, *params: object) -> Iterator[Any]:
        with database.explained(self.folder):
            yield from self._db.execute(query, params)

    def counts(self) -> Counts:
        with database.explained(self.folder):
            return queries.counts(self._db)

    def status(self) -> dict[str, Any]:
        with database.explained(self.folder):
            facts = queries.fact(self._db, "identity") or {}
            refreshed = (queries.fact(self._db, "generation") or 1) > 1
            new, gone = queries.changes(self._db) if refreshed else (None, None)
        runs = list(self._rows("SELECT started, ended, outcome, message FROM runs ORDER BY id"))
        _, ended, outcome, message = runs[-1] if runs else (None,) * 4
        return {
            "plugin": facts.get("plugin"),
            "outcome": "running" if self._running else outcome or "killed",
            "message": message,
            **self.counts().by_name(),
            "new": new,
            "gone": gone,
            "runs": len(runs),
            "started": runs[0][0] if runs else None,
            "ended": ended,
        }

    def failures(self) -> Iterator[LedgerEntry]:
        @lru_cache(maxsize=4096)
        def path_to(node: int) -> tuple[str, ...]:
            if not node:
                return ()
            ((parent, ref),) = self._rows("SELECT parent, ref FROM nodes WHERE id = ?", node)
            return (*path_to(parent), self._label(ref))

        for parent, ref, *facts in self._rows(
            "SELECT parent, ref, stage, kind, message, trace, status, attempts "
            "FROM failures JOIN nodes ON node = id ORDER BY id"
        ):
            yield LedgerEntry(self._label(ref), list(path_to(parent)), *facts)

    def _label(self, text: str) -> str:
        with database.explained(self.folder):
            ref = codec.loads(text, typed=False)
        return url_of(ref.get("url") if isinstance(ref, dict) else ref) or str(ref)

    def records(self) -> Iterator[object]:
        """Every record, with dicts in the place of the adapter's objects."""
        with database.explained(self.folder):
            for (item,) in self._db.execute("SELECT item FROM records ORDER BY seq"):
                yield codec.loads(item, typed=False)

    def responses(self) -> list[tuple[str, int, int]]:
        """Host, final status (0 for none) and the number of calls."""
        return list(self._rows("SELECT host, status, calls FROM responses ORDER BY host, status"))

    def throughput(self) -> list[list[float]]:
        """For each run: when it started, and then when each of its records was saved."""
        runs = [[started] for (started,) in self._rows("SELECT started FROM runs ORDER BY id")]
        index = 0
        for (at,) in self._rows("SELECT at FROM records ORDER BY seq"):
            while index + 1 < len(runs) and runs[index + 1][0] <= at:
                index += 1
            runs[index].append(at)
        return runs
