"""What a table needs of a job.

A table's mark is the highest ``seq`` among the job's rows, which any added or changed record
raises, and the id of a record that was removed, which it must lack. Both are found by an index.
"""

import math
from dataclasses import dataclass
from typing import Any

from ladon_scrapy.feeds.positions import Position, Positions
from ladon_scrapy.feeds.tables.dialect import ID, SEQ, Declared, Dialect


@dataclass(frozen=True)
class Plan:
    newest: int = 0
    """The highest ``seq`` among the job's rows."""
    position: Position | None = None
    """Without one, the table is compared with all of the job's records."""
    trusted_seq: float = math.inf
    """A row up to this one is known to hold its record as the feed would write it now."""
    filled: frozenset[str] = frozenset()
    """The columns that the job's records have filled. No other of the user's is written."""

    @property
    def after(self) -> int:
        return self.position.seq if self.position else 0

    @property
    def is_first_load(self) -> bool:
        return not self.newest and self.position is None


def plan_for(
    dialect: Dialect,
    declared: dict[str, Declared],
    job_id: str,
    positions: Positions | None,
    mode: str,
) -> Plan:
    if not job_id or ID not in declared or SEQ not in declared:
        return Plan()
    newest = dialect.newest_seq(job_id)
    noted = positions.here() if positions else []
    if positions is None or not noted:
        return Plan(newest)
    filled = frozenset(name for position in noted for name in position.mark["filled"])
    position = next((p for p in reversed(noted) if _has_mark(dialect, p.mark, newest)), None)
    if mode == "overwrite":
        latest = position or noted[-1]
        if not (positions.has_same_options(latest) and declared.keys() >= filled):
            return Plan(newest, None, 0, filled)
    # A job that was restored from a copy gives the later numbers to other records.
    return Plan(newest, position, max(p.seq for p in noted), filled)


def _has_mark(dialect: Dialect, mark: dict[str, Any], newest: int) -> bool:
    return mark["newest"] == newest and not (mark["removed"] and dialect.seqs_of([mark["removed"]]))


def mark_of(dialect: Dialect, job_id: str, removed: str | None, filled: set[str]) -> dict[str, Any]:
    if removed and dialect.seqs_of([removed]):  # it has come back
        removed = None
    return {"newest": dialect.newest_seq(job_id), "removed": removed, "filled": sorted(filled)}
