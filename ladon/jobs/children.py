"""Gives the refs that an expansion lists their rows, old or new."""

import sqlite3
from collections.abc import Sequence

from ladon.engine.keys import digest
from ladon.jobs.database import Place, State
from ladon.jobs.matching import match
from ladon.plugins.models import Ref

_BY_KEY = "SELECT id FROM nodes WHERE key = ?"
_IN_FAMILY = """
SELECT child.id FROM nodes AS child JOIN nodes AS page ON page.id = child.parent
WHERE child.ref = ?1 AND child.key IS NULL AND child.position >= -1 AND page.id != ?2
AND coalesce(page.family, page.id) = (SELECT coalesce(family, id) FROM nodes WHERE id = ?2)
AND (child.position = -1 OR page.state = 0)
"""


def key_hash(level: int, key: object) -> bytes:
    return digest(f"{level} {key}")


class ChildRows:
    def __init__(self, db: sqlite3.Connection, generation: int, *, is_update: bool) -> None:
        self._db, self._generation, self._is_update = db, generation, is_update
        self.first_new: int = db.execute("SELECT max(id) + 1 FROM nodes").fetchone()[0]
        self._next_id: int = self.first_new

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def by_key(self, key: bytes) -> int | None:
        row = self._db.execute(_BY_KEY, (key,)).fetchone() if self.first_new > 1 else None
        return None if row is None else int(row[0])

    def identify(
        self, node: int, texts: list[str], keys: Sequence[bytes | None] | None, is_paged: bool
    ) -> list[int | None]:
        """For each ref, the row that an earlier run made for it, if one did."""
        found = [self.by_key(key) if key else None for key in keys or [None] * len(texts)]
        if node < self.first_new and None in found:
            query = "SELECT id, ref FROM nodes WHERE parent = ? AND position >= -1"
            known = sorted(self._db.execute(query + " AND key IS NULL" * bool(keys), (node,)))
            places = [i for i, row in enumerate(found) if row is None]
            for i, row in zip(places, match(known, [texts[i] for i in places]), strict=True):
                found[i] = row
        if is_paged and self._generation > 1 and None in found:
            self._find_on_other_pages(node, texts, found)
        return found

    def _find_on_other_pages(self, node: int, texts: list[str], found: list[int | None]) -> None:
        """A new entry in a listing pushes the others on to their next pages."""
        self._db.execute("CREATE INDEX IF NOT EXISTS nodes_by_ref ON nodes (ref)")
        taken = set(found)
        for i, text in enumerate(texts):
            if found[i] is None:
                rows = self._db.execute(_IN_FAMILY, (text, node)).fetchall()
                found[i] = next((row for (row,) in rows if row not in taken), None)
                taken.add(found[i])

    def place(
        self,
        node: int,
        level: int | None,
        refs: Sequence[object],
        texts: list[str],
        ids: Sequence[int | None] | None,
        keys: Sequence[bytes | None] | None = None,
    ) -> None:
        """Make these the node's children, in this order. ``level`` is ``None`` for leaves."""
        new: Sequence[int] = range(len(texts))
        keys = keys or [None] * len(texts)
        versioned = [isinstance(ref, Ref) and ref.version is not None for ref in refs]
        if ids is not None:
            new = [i for i, row in enumerate(ids) if row is None]
            query = (
                "SELECT id, position, ref, key, gone FROM nodes WHERE parent = ? AND position >= 0"
            )
            before = {row[0]: row for row in self._db.execute(query, (node,))}
            moved = [
                (node, i, texts[i], keys[i], versioned[i], row)
                for i, row in enumerate(ids)
                if row is not None and before.pop(row, None) != (row, i, texts[i], keys[i], 0)
            ]
            if before:
                query = f"UPDATE nodes SET position = {Place.UNLISTED:d} WHERE id = ?"
                self._db.executemany(query, zip(before))
            if moved:
                self._db.executemany(self._move(), moved)
        if new:
            self._db.executemany(
                "INSERT INTO nodes (id, parent, position, leaf, level, ref, key, versioned, born) "
                f"VALUES (?, {node}, ?, {int(level is None)}, "
                f"{'NULL' if level is None else level}, "
                f"?, ?, ?, {self._generation})",
                (
                    (row, i, texts[i], keys[i], versioned[i])
                    for row, i in enumerate(new, self._next_id)
                ),
            )
            self._next_id += len(new)

    def _move(self) -> str:
        """An update consumes a leaf whose ref has changed, whatever its version or its ETag say."""
        stale = f"leaf AND ref != ?3 AND seen < {self._generation} AND {self._is_update:d}"
        return (
            "UPDATE nodes SET parent = ?1, position = ?2, key = ?4, versioned = ?5, gone = 0, "
            f"state = iif({stale}, {State.PENDING:d}, state), intact = iif(ref = ?3, intact, 0), "
            "ref = ?3 WHERE id = ?6"
        )
