"""A job seen from outside, also while it runs."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ladon import codec
from ladon.engine.nodes import Counts
from ladon.jobs import database, migration, queries
from ladon.jobs.values import ref_decoder
from ladon.plugins.models import url_of

# A refresh keeps the records of gone leaves, so their parents are kept too.
_HAS_RECORDS = """EXISTS (
    WITH RECURSIVE below(id) AS (
        SELECT page.id UNION ALL SELECT nodes.id FROM nodes JOIN below ON parent = below.id
    ) SELECT 1 FROM below JOIN nodes USING (id) WHERE leaf AND state = 1
)"""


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
            if not migration.is_current(self._db):  # a reader changes nothing, so it takes a copy
                with closing(self._db) as original:
                    self._db = sqlite3.connect("", check_same_thread=False)
                    original.backup(self._db)
                migration.migrate(self._db)
            self._load = ref_decoder(self._db, typed=False).loads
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
            query = f"SELECT count(*) FROM records WHERE {queries.published(self._db)}"
            (records,) = self._db.execute(query).fetchone()
        runs = list(self._rows("SELECT started, ended, outcome, message FROM runs ORDER BY id"))
        _, ended, outcome, message = runs[-1] if runs else (None,) * 4
        return {
            "plugin": facts.get("plugin"),
            "outcome": "running" if self._running else outcome or "killed",
            "message": message,
            **(counts := self.counts()).by_name(),
            "new": new,
            "gone": gone,
            **(self.history() or [{}])[-1].get("counts", {}),
            "failed": counts.failed,
            "records": records,  # the last run's own count is of an update that may be refused
            "suspect_fields": queries.fact(self._db, "suspects") or {},
            "runs": len(runs),
            "started": runs[0][0] if runs else None,
            "ended": ended,
        }

    def failures(self) -> Iterator[LedgerEntry]:
        @lru_cache(maxsize=4096)
        def path_to(node: int) -> tuple[str, ...]:
            """Of a chain of followed pages, only the first and the last are shown."""
            if not node:
                return ()
            query = "SELECT coalesce(family, parent), ref FROM nodes WHERE id = ?"
            ((parent, ref),) = self._rows(query, node)
            return (*path_to(parent), self._label(ref))

        for parent, ref, *facts in self._rows(
            "SELECT parent, ref, stage, kind, message, trace, status, attempts "
            "FROM failures JOIN nodes ON node = id ORDER BY id"
        ):
            yield LedgerEntry(self._label(ref), list(path_to(parent)), *facts)

    def _label(self, text: str) -> str:
        with database.explained(self.folder):
            ref = self._load(text)
        return url_of(ref.get("url") if isinstance(ref, dict) else ref) or str(ref)

    def records(self) -> Iterator[object]:
        """Every current record, with dicts in the place of the adapter's objects."""
        with database.explained(self.folder):
            query = f"SELECT item FROM records WHERE {queries.published(self._db)} ORDER BY seq"
            for (item,) in self._db.execute(query):
                yield codec.loads_untyped(item)

    def stored_records(self) -> Iterator[queries.StoredRecord]:
        """The same, with the ids by which a database table knows them."""
        with database.explained(self.folder):
            yield from queries.stored_records(self._db, codec.loads_untyped)

    @property
    def id(self) -> str:
        with database.explained(self.folder):
            return str(queries.fact(self._db, "id"))

    def levels(self) -> int:
        """How many expanders have been reached."""
        return int(next(self._rows("SELECT coalesce(max(level), -1) + 1 FROM nodes"))[0])

    def level(self, number: int) -> Iterator[tuple[int, int | None, object]]:
        """Id, parent's id and value of the Nth expander's records; past the last, the sink's."""
        with database.explained(self.folder):
            if number > self.levels():
                query = (
                    "SELECT coalesce(first, seq), iif(leaf, parent, id), item "
                    "FROM records LEFT JOIN "
                    f"nodes ON id = node WHERE {queries.published(self._db)} ORDER BY seq"
                )
            else:
                query = (
                    "SELECT page.id, nullif(head.parent, 0), page.record FROM "
                    "nodes AS page JOIN nodes "
                    "AS head ON head.id = coalesce(page.family, page.id) WHERE "
                    "page.record IS NOT NULL "
                    f"AND page.level = {number - 1:d} AND (NOT page.gone OR "
                    f"{_HAS_RECORDS}) ORDER BY page.id"
                )
            for node, parent, text in self._db.execute(query):
                yield node, parent, self._load(text)

    def changes(self) -> Iterator[dict[str, object]]:
        """What the last update did to the records. Before any update, all of them were added."""
        with database.explained(self.folder):
            if not queries.fact(self._db, "revision"):
                yield from ({"change": "added", "record": record} for record in self.records())
            for before, after in queries.changed_records(self._db, "item"):
                change = "removed" if after is None else "added" if before is None else "changed"
                row = {"change": change, "record": codec.loads_untyped(after or before)}
                yield row | {"before": codec.loads_untyped(before)} if change == "changed" else row

    def history(self) -> list[dict[str, Any]]:
        """Each run, oldest first."""
        rows = self._rows("SELECT started, ended, outcome, counts FROM runs ORDER BY id")
        return [
            {
                "started": started,
                "ended": ended,
                "outcome": outcome,
                "counts": json.loads(counts or "{}"),
            }
            for started, ended, outcome, counts in rows
        ]

    def responses(self) -> list[tuple[str, int, int]]:
        """Host, final status (0 for none) and the number of calls."""
        return list(self._rows("SELECT host, status, calls FROM responses ORDER BY host, status"))

    def throughput(self) -> list[list[float]]:
        """For each run: when it started, and then when each of its records was saved."""
        runs = [[started] for (started,) in self._rows("SELECT started FROM runs ORDER BY id")]
        index = 0
        for (at,) in self._rows("SELECT at FROM records ORDER BY at"):
            while index + 1 < len(runs) and runs[index + 1][0] <= at:
                index += 1
            runs[index].append(at)
        return runs
