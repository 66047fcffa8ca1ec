"""The crawl's checkpoints, kept in a job's journal."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import replace

import orjson

from ladon.engine.checkpoints import SOURCE, CheckpointStore
from ladon.engine.keys import follow_key, has_keys, leaf_key
from ladon.engine.listener import RelayedError, error_type, format_traceback, is_expected
from ladon.engine.nodes import Branch, Failure
from ladon.engine.stages import Stages
from ladon.jobs import queries
from ladon.jobs.batches import Batches, Settled
from ladon.jobs.children import ChildRows, key_hash
from ladon.jobs.database import Place, State, storable
from ladon.jobs.leaves import StoredLeaves, Unread
from ladon.jobs.matching import merge
from ladon.jobs.passes import Pass
from ladon.jobs.values import Values
from ladon.networking.tracker import ResponseTracker
from ladon.networking.urls import host_of
from ladon.plugins.models import Expansion

_PAGE = f"parent = ? AND position = {Place.PAGE:d}"
_LISTED = "parent = ? AND position >= 0 ORDER BY position"


class Journal(CheckpointStore):
    keeps_text = False
    """Whether to store what a pipeline may have added, such as a database's id, as its text."""

    def __init__(
        self, batches: Batches, stages: Stages, current: Pass, list_failures: bool
    ) -> None:
        self._batches, self._generation = batches, current.generation
        self._levels, self._unique = len(stages.expanders), stages.unique
        with batches.use(writing=False) as db:
            # An undeclared plugin may need state that only its source and expanders set up.
            self._replays = not stages.independent and queries.has_work(db)
            self._values = Values(db, bool(queries.fact(db, "shares")))
            self._rows = ChildRows(db, current.generation, is_update=current.is_update)
            self._has_pages = bool(queries.fact(db, "has pages"))
        self._first_new = self._rows.first_new
        leaves = StoredLeaves(batches, self._values, self._first_new, current, list_failures)
        self.to_do = leaves.to_do  # type: ignore[method-assign]

    def recall(self, node: int) -> Expansion | Exception | None:
        if node >= self._first_new or self._replays:
            return None
        with self._batches.use(writing=False) as db:
            query = "SELECT state, level, record, children, follow, keyed FROM nodes WHERE id = ?"
            state, level, record, count, follow, keyed = db.execute(query, (node,)).fetchone()
            if state == State.FAILED:
                query = "SELECT kind, message, trace, expected FROM failures WHERE node = ?"
                return RelayedError(*db.execute(query, (node,)).fetchone())
            if state == State.DROPPED:
                return Expansion(None)
            if state != State.DONE or self._page_state(db, node) == State.PENDING:
                return None
            load = self._values.ref
            refs: Sequence[object] = Unread(count)
            if keyed is not None:
                refs = list(map(load, _lines(keyed)))
            elif level != self._levels - 1:
                refs = [
                    load(ref)
                    for (ref,) in db.execute(f"SELECT ref FROM nodes WHERE {_LISTED}", (node,))
                ]
            return Expansion(load(record), refs, list(map(load, _lines(follow))))

    def expanded(
        self, branch: Branch | None, expansion: Expansion, seen: ResponseTracker
    ) -> Expansion:
        node, level = (branch.id, branch.level + 1) if branch else (SOURCE, 0)
        values, refs, follow = self._values, expansion.child_refs, expansion.follow
        is_keyed = level == self._levels and has_keys(refs, self._unique)
        with self._batches.use(writing=False):  # a ref that cannot be stored spoils no batch
            values.has_secrets = False
            (record,) = values.texts([expansion.record], "record")
            texts, links = values.texts(refs), values.texts(follow) if follow else []
        with self._batches.use() as db:
            state, old_links, old_keyed, ids = State.PENDING, None, None, None
            if node < self._first_new:
                query = "SELECT state, follow, keyed FROM nodes WHERE id = ?"
                state, old_links, old_keyed = db.execute(query, (node,)).fetchone()
            if state != State.PENDING:  # this generation has listed it before
                db.execute("DELETE FROM failures WHERE node = ?", (node,))
                follow, links, _ = self._merged(_lines(old_links), follow, links)
                if old_keyed is not None:
                    is_keyed, (refs, texts, _) = True, self._merged(_lines(old_keyed), refs, texts)
                elif not is_keyed:
                    rows = db.execute(
                        f"SELECT id, ref FROM nodes WHERE {_LISTED}", (node,)
                    ).fetchall()
                    refs, texts, places = self._merged([text for _, text in rows], refs, texts)
                    ids = [None if place is None else rows[place][0] for place in places]
            elif not is_keyed and (node < self._first_new or self._generation > 1):
                is_paged = bool(branch and (follow or branch.subtree.depth or old_links))
                ids = self._rows.identify(node, texts, None, is_paged)
            if not is_keyed:
                self._rows.place(node, None if level == self._levels else level, refs, texts, ids)
            if expansion.records:
                self._last_page = node, self._page(db, node)
            state = State.AGAIN if values.has_secrets or seen.gaps else State.DONE
            db.execute(
                "UPDATE nodes SET state = ?, record = ?, children = ?, follow = ?, "
                "keyed = ?, validator = ? WHERE id = ?",
                (
                    state,
                    record,
                    len(texts),
                    "\n".join(links) or None,
                    "\n".join(texts) if is_keyed else None,
                    seen.listed_since and seen.listed_since.isoformat(),
                    node,
                ),
            )
            if branch is None:
                self._note_gaps(db, seen)
            self._count(seen)
        if self._replays and seen.calls:  # the expander may have noted in a file what it has listed
            self._batches.commit()
        return (
            replace(expansion, child_refs=refs, follow=follow)
            if ids or old_links or old_keyed
            else expansion
        )

    def _merged(
        self, before: list[str], refs: Sequence[object], texts: list[str]
    ) -> tuple[Sequence[object], list[str], list[int | None]]:
        """The refs to go on with, their texts, and where each one was before."""
        pairs = merge(before, texts)
        merged = [before[old or 0] if new is None else texts[new] for old, new in pairs]
        load = self._values.ref
        objects = [
            load(text) if new is None else refs[new]
            for text, (_, new) in zip(merged, pairs, strict=True)
        ]
        return objects, merged, [old for old, _ in pairs]

    def _note_gaps(self, db: sqlite3.Connection, seen: ResponseTracker) -> None:
        gaps = f"FROM nodes WHERE parent = {SOURCE} AND position = {Place.GAP:d}"
        db.execute(f"DELETE FROM failures WHERE node IN (SELECT id {gaps})")
        db.execute(f"DELETE {gaps}")
        for ref, error in seen.gaps:
            row = (node := self._rows.new_id()), SOURCE, Place.GAP, *self._values.texts([ref])
            db.execute(
                "INSERT INTO nodes (id, parent, position, leaf, ref) VALUES (?, ?, ?, 0, ?)", row
            )
            self.failed(node, Failure(ref, "expand", error), ResponseTracker())

    def place_keyed(self, branch: Branch) -> None:
        found = (leaf_key(ref, self._unique) for ref in branch.leaves)
        keys = [None if key is None else key_hash(self._levels, key) for key in found]
        with self._batches.use():
            texts = self._values.texts(branch.leaves)
            ids = (
                self._rows.identify(branch.id, texts, keys, False) if self._first_new > 1 else None
            )
            self._rows.place(branch.id, None, branch.leaves, texts, ids, keys)

    def followed(self, parent: int, level: int, ref: object) -> int:
        key = key_hash(level, follow_key(ref))
        with self._batches.use() as db:
            node = self._rows.by_key(key) or self._rows.new_id()
            db.execute(
                "INSERT INTO nodes (id, parent, position, leaf, level, ref, key, "
                "born, seen, family) "
                f"VALUES (?1, ?2, {Place.FOLLOWED:d}, 0, ?3, ?4, ?5, ?6, ?6, "
                "(SELECT coalesce(family, id) FROM nodes WHERE id = ?2)) ON "
                "CONFLICT (id) DO UPDATE "
                "SET parent = ?2, ref = ?4, seen = ?6, gone = 0, family = excluded.family",
                (node, parent, level, *self._values.texts([ref]), key, self._generation),
            )
        return node

    def _page_state(self, db: sqlite3.Connection, node: int, listed: bool = True) -> int | None:
        if not self._has_pages or node >= self._first_new:
            return None
        query = f"SELECT state FROM nodes WHERE {_PAGE} AND seen >= ?"
        row = db.execute(query, (node, self._generation * listed)).fetchone()
        return None if row is None else int(row[0])

    def earlier_page(self, node: int) -> bool | None:
        if not self._has_pages:
            return None
        with self._batches.use(writing=False) as db:
            state = self._page_state(db, node, listed=False)
        return state == State.DONE if state in (State.DONE, State.DROPPED) else None

    def page(self, node: int) -> int:
        branch, page = self._last_page
        assert branch == node  # nothing else has run since it was expanded
        return page

    def _page(self, db: sqlite3.Connection, node: int) -> int:
        if not self._has_pages:
            self._has_pages = True
            queries.note(db, {"has pages": True})
        query = f"UPDATE nodes SET seen = ?, gone = 0 WHERE {_PAGE} RETURNING id"
        if node < self._first_new:
            for (row,) in db.execute(query, (self._generation, node)).fetchall():
                return int(row)
        db.execute(
            "INSERT INTO nodes (id, parent, position, leaf, ref, born, seen) "
            f"SELECT ?1, id, {Place.PAGE:d}, 1, ref, ?2, ?2 FROM nodes WHERE id = ?3",
            (row := self._rows.new_id(), self._generation, node),
        )
        return row

    def child_ids(self, node: int, count: int) -> Sequence[int]:
        with self._batches.use(writing=False) as db:
            query = f"SELECT id FROM nodes WHERE {_LISTED} LIMIT ?"
            return [row[0] for row in db.execute(query, (node, count))]

    def saved(self, node: int, items: Sequence[object], seen: ResponseTracker) -> None:
        validator = seen.new_validator() if items else None
        text = orjson.dumps(tuple(validator)).decode() if validator else None
        with self._batches.lock:
            texts = [self._values.item(item, self.keeps_text) for item in items]
            self._count(seen)
            self._batches.settle(Settled(node, True, texts, time.time(), text))

    def attach(self, node: int | None, items: Sequence[object]) -> None:
        with self._batches.lock:
            if texts := [self._values.item(item, self.keeps_text) for item in items]:
                self._batches.settle(Settled(node, False, texts, time.time(), None))

    def unchanged(self, leaf: int, seen: ResponseTracker) -> None:
        self._set_state(leaf, State.DONE, seen)

    def skipped(self, node: int, seen: ResponseTracker) -> None:
        self._set_state(node, State.DROPPED, seen)

    def _set_state(self, node: int, state: State, seen: ResponseTracker) -> None:
        with self._batches.use() as db:
            query = "UPDATE nodes SET state = ?, seen = ? WHERE id = ?"
            db.execute(query, (state, self._generation, node))
            self._count(seen)

    def failed(self, node: int, failure: Failure, seen: ResponseTracker) -> None:
        error = failure.exception
        _, status, attempts = seen.calls[-1] if seen.calls else ("", None, 0)
        texts = map(storable, (error_type(error), str(error), format_traceback(error)))
        with self._batches.use() as db:
            db.execute(
                "INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (node, time.time(), failure.stage, *texts, is_expected(error), status, attempts),
            )
            self._set_state(node, State.FAILED, seen)

    def _count(self, seen: ResponseTracker) -> None:
        for url, status, _ in seen.calls:
            self._batches.responses[host_of(url), status or 0] += 1


def _lines(text: str | None) -> list[str]:
    return text.split("\n") if text else []
