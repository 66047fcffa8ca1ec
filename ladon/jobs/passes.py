"""A pass over the site: the first crawl, a refresh or an update. It may take several runs."""

import sqlite3
from dataclasses import dataclass

from ladon.engine.config import RunConfig
from ladon.jobs.database import State
from ladon.jobs.queries import fact, note

_MODES = (None, "refresh", "update", "update all")  # each does all that the one before it does


@dataclass(frozen=True)
class Pass:
    mode: str | None
    generation: int
    revision: int
    """The revision that new records belong to. Unless it is the published one, they are staged."""

    @property
    def is_update(self) -> bool:
        return self.mode in ("update", "update all")


def begin_pass(db: sqlite3.Connection, config: RunConfig, is_same_work: bool) -> Pass:
    """Go on with the pass that was cut short, or else begin the one that is asked for."""
    asked = _MODES[3 if config.update == "all" else 2 if config.update else int(config.refresh)]
    mode, generation = fact(db, "pass"), fact(db, "generation") or 0
    published = fact(db, "revision") or 0
    is_cut_short = (
        is_same_work and _MODES.index(mode) >= _MODES.index(asked) and not fact(db, "refused")
    )
    if begins := bool(asked and generation and not is_cut_short):
        mode, generation = max(mode, asked, key=_MODES.index), generation + 1
        db.execute("UPDATE nodes SET state = 0 WHERE NOT leaf")
    # A leaf whose record did not reach its destination is not done.
    again = "1" if begins or config.retry_failed else "stage NOT IN ('expand', 'consume')"
    db.execute(f"UPDATE nodes SET state = 0 WHERE id IN (SELECT node FROM failures WHERE {again})")
    db.execute(f"DELETE FROM failures WHERE {again}")
    note(db, {"pass": mode if generation else asked, "generation": generation or 1})
    if generation <= 1:  # whatever was asked for, there is no earlier pass to compare with
        mode = None
    current = Pass(mode, generation or 1, published + bool(published or mode in _MODES[2:]))
    if begins:
        note(db, {"listed": False, "refused": False})
    if begins and current.is_update:
        _begin_update(db, published, every_leaf=mode == "update all")
    return current


def _begin_update(db: sqlite3.Connection, published: int, every_leaf: bool) -> None:
    settled = f"state IN ({State.DONE:d}, {State.DROPPED:d})"
    in_doubt = "1" if every_leaf else "NOT (versioned AND intact)"
    db.execute(f"UPDATE nodes SET state = 0 WHERE leaf AND {settled} AND {in_doubt}")
    db.execute("CREATE INDEX IF NOT EXISTS records_by_node ON records (node)")
    db.execute("CREATE INDEX IF NOT EXISTS records_born ON records (born) WHERE born > 0")
    db.execute("CREATE INDEX IF NOT EXISTS records_died ON records (died) WHERE died IS NOT NULL")
    note(db, {"next base": published})
