"""Which old record each of a draft's records is a form of, and what that leaves of the others."""

import hashlib
import sqlite3
from dataclasses import dataclass

from ladon.jobs.database import run_script
from ladon.jobs.nodes import NodeTable, Origin, State
from ladon.jobs.state import Crawl


@dataclass(frozen=True)
class Difference:
    """What publishing a draft does to the dataset, in records."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    repeated: int = 0
    """Old records that gave way to another with their key."""
    could_be_changes: bool = False
    """Whether a page or leaf both lost and gained rows, which a key might show to be the same."""


def content_hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


class Comparison:
    """Pairs a draft's records with the old ones that they are forms of, and applies the result.

    It works in three temporary tables. ``new`` has the records that the draft made. ``old`` has
    those that they might replace, of which ``stays`` says whether one remains if none does.
    ``pairs`` gets the matches.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        draft: Crawl,
        nodes: NodeTable,
        snapshot_number: int,
        unread_listings: set[int],
    ) -> None:
        self._db = db
        self._number = draft.number
        self._nodes = nodes.name
        db.create_function("content_hash", 1, content_hash, deterministic=True)
        db.execute("CREATE TEMP TABLE unread (head INTEGER PRIMARY KEY)")
        db.executemany("INSERT INTO unread VALUES (?)", zip(unread_listings))
        db.execute("CREATE TEMP TABLE pairs (new INTEGER PRIMARY KEY, old INTEGER, same INTEGER)")
        self._collect_new(draft)
        self._collect_old(draft, snapshot_number, nodes.has_old_nodes())
        self._mark_only_records(draft)

    def _collect_new(self, draft: Crawl) -> None:
        content = "NULL" if draft.key else "content_hash(item)"
        self._db.execute(
            "CREATE TEMP TABLE new AS SELECT seq, coalesce(node, 0) AS node, head, records.name, "
            f"{content} AS content, 0 AS is_only, 0 AS stays "
            f"FROM records LEFT JOIN {self._nodes} AS own ON own.id = node WHERE added_in = ?",
            (self._number,),
        )

    def _collect_old(self, draft: Crawl, snapshot_number: int, has_old_nodes: bool) -> None:
        is_replaced = f"(origin = {Origin.NEW} OR unlisted)"
        is_row = "node < 0"
        if draft.key:
            may_have_moved = "records.name IN (SELECT name FROM new)"
        else:
            may_have_moved = (
                f"{is_row} AND (:keeps_unlisted OR state != {State.DONE} OR origin = {Origin.KEPT})"
                " AND EXISTS (SELECT 1 FROM new WHERE node < 0)"
            )
        content = "NULL" if draft.key else "content_hash(item)"
        self._db.execute(
            f"""
            CREATE TEMP TABLE old AS SELECT
                seq, coalesce(node, 0) AS node, head, records.name, {content} AS content,
                0 AS is_only, unlisted, {is_replaced} AS is_replaced, origin, state,
                CASE
                    WHEN node IS NULL THEN :has_old_nodes AND added_in <= :snapshot
                    WHEN own.id IS NULL OR state = {State.GONE} THEN 0
                    WHEN {is_replaced} THEN {is_row} AND (:keeps_unlisted OR head IN unread)
                    ELSE 1
                END AS stays
            FROM records LEFT JOIN {self._nodes} AS own ON own.id = node
            WHERE removed_in IS NULL AND added_in < :number AND (
                own.id IS NULL OR state = {State.GONE} OR {is_replaced} OR ({may_have_moved})
            )
            """,
            {
                "number": self._number,
                "snapshot": snapshot_number,
                "keeps_unlisted": draft.keeps_unlisted,
                "has_old_nodes": has_old_nodes,
            },
        )

    def _mark_only_records(self, draft: Crawl) -> None:
        """The only record of a node, then and now, is the node's own and no row of a listing."""
        nodes = "node > 0" if draft.pages_accumulate else "node != 0"
        run_script(
            self._db,
            f"""
            UPDATE new SET is_only = 1 WHERE node IN (
                SELECT node FROM new WHERE {nodes} GROUP BY node HAVING count(*) = 1
            );
            UPDATE old SET is_only = 1, stays = 0 WHERE NOT unlisted AND node IN (
                SELECT node FROM old WHERE NOT unlisted GROUP BY node HAVING count(*) = 1
                INTERSECT SELECT node FROM new WHERE is_only
            );
            """,
        )

    def pair_by_key(self) -> None:
        self._pair("name")

    def pair_only_records(self) -> None:
        self._pair("node", old="is_only", new="is_only")

    def pair_equal_in_node(self) -> None:
        self._pair("node, content")

    def pair_equal_in_listing(self) -> None:
        self._pair("head, content", new="node < 0")

    def pair_equal_elsewhere(self) -> None:
        """A record that stays where it is cannot also have moved."""
        self._pair("content", old="NOT stays")

    def pair_rows_listed_again(self) -> None:
        """An incremental listing may give a row again, on a page of another address."""
        self._pair("content", old=f"is_replaced OR origin = {Origin.UNLISTED}", new="node < 0")

    def _pair(self, columns: str, old: str = "1", new: str = "1") -> None:
        """Pair the unpaired records that agree in these columns, first with first."""
        place = f"row_number() OVER (PARTITION BY {columns} ORDER BY stays, seq) AS place"
        run_script(
            self._db,
            f"""
            CREATE TEMP TABLE numbered AS SELECT seq, {columns}, {place} FROM old
                WHERE ({old}) AND seq NOT IN (SELECT old FROM pairs);
            CREATE INDEX temp.numbered_in_order ON numbered ({columns}, place);
            INSERT INTO pairs (new, old) SELECT fresh.seq, numbered.seq FROM (
                SELECT seq, {columns}, {place} FROM new
                WHERE ({new}) AND seq NOT IN (SELECT new FROM pairs)
            ) AS fresh CROSS JOIN numbered USING ({columns}, place);
            DROP TABLE numbered;
            """,
        )

    def apply(self) -> Difference:
        self._db.execute(
            "UPDATE pairs SET same = (SELECT item FROM records WHERE seq = pairs.old) "
            "= (SELECT item FROM records WHERE seq = pairs.new)"
        )
        taken = f"seq IN (SELECT old FROM pairs) AND origin != {Origin.NEW} AND NOT unlisted"
        was_reused = f"state = {State.DONE} AND origin IN ({Origin.OLD}, {Origin.VERSION})"
        added = "FROM new WHERE seq NOT IN (SELECT new FROM pairs)"
        removed = "FROM old WHERE NOT stays AND seq NOT IN (SELECT old FROM pairs)"
        difference = Difference(
            added=self._count(added),
            changed=self._count("FROM pairs WHERE NOT same"),
            removed=self._count(removed),
            repeated=self._count(f"FROM old WHERE {taken} AND {was_reused} AND content IS NULL"),
            could_be_changes=self._could_be_changes(added),
        )
        run_script(
            self._db,
            f"""
            -- A node that has lost a record to another no longer has all that it gave.
            UPDATE {self._nodes} SET made_by = NULL
                WHERE id IN (SELECT node FROM old WHERE {taken});

            UPDATE records SET unlisted = 1 WHERE seq IN (
                SELECT seq FROM old WHERE stays AND is_replaced AND NOT unlisted
            );
            -- An equal record keeps its row, so that no feed gets it again.
            UPDATE records SET node = fresh.node, name = fresh.name, unlisted = 0
                FROM pairs JOIN records AS fresh ON fresh.seq = pairs.new
                WHERE same AND records.seq = pairs.old;
            DELETE FROM records WHERE seq IN (SELECT new FROM pairs WHERE same);

            UPDATE records SET id = earlier.id
                FROM pairs JOIN records AS earlier ON earlier.seq = pairs.old
                WHERE NOT same AND records.seq = pairs.new;
            UPDATE records SET removed_in = {self._number} WHERE seq IN (
                SELECT old FROM pairs WHERE NOT same UNION ALL SELECT seq {removed}
            );
            INSERT OR IGNORE INTO former_ids SELECT name, id FROM records
                WHERE id != name AND seq IN (SELECT seq {removed});
            """,
        )
        self._give_ids(added)
        for table in ("new", "old", "pairs", "unread"):
            self._db.execute(f"DROP TABLE {table}")
        return difference

    def _count(self, rows: str) -> int:
        return int(self._db.execute(f"SELECT count(*) {rows}").fetchone()[0])

    def _could_be_changes(self, added: str) -> bool:
        unlisted_now = "FROM old WHERE is_replaced AND seq NOT IN (SELECT old FROM pairs)"
        query = f"SELECT node {added} AND content NOT NULL INTERSECT SELECT node {unlisted_now}"
        return self._db.execute(query).fetchone() is not None

    def _give_ids(self, added: str) -> None:
        """An added record gets an id that it had before, or its name, unless another has that."""
        holder = "SELECT 1 FROM records WHERE id = {} AND seq != {} AND removed_in IS NULL"
        in_doubt = self._db.execute(
            f"SELECT seq, name FROM records AS own WHERE seq IN (SELECT seq {added}) AND ("
            "id != name OR name IN (SELECT name FROM former_ids) "
            f"OR EXISTS ({holder.format('own.id', 'own.seq')}))"
        )
        for seq, name in in_doubt.fetchall():
            record_id = self._take_former_id(name) or name
            if self._db.execute(holder.format("?", "?"), (record_id, seq)).fetchone():
                record_id = f"{name}-{seq}"
            self._db.execute("UPDATE records SET id = ? WHERE seq = ?", (record_id, seq))

    def _take_former_id(self, name: str) -> str | None:
        row = self._db.execute("SELECT id FROM former_ids WHERE name = ?", (name,)).fetchone()
        if row is None:
            return None
        self._db.execute("DELETE FROM former_ids WHERE name = ? AND id = ?", (name, row[0]))
        return str(row[0])
