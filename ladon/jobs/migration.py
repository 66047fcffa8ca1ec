"""Brings a journal of an earlier format version up to date."""

import sqlite3

from ladon.jobs.database import VERSION

# Version 1 stored each ref whole, and refs are matched by their text, so these jobs go on that way.
_FROM_1 = """
ALTER TABLE runs ADD COLUMN counts TEXT;
ALTER TABLE nodes ADD COLUMN level INTEGER;
ALTER TABLE nodes ADD COLUMN family INTEGER;
ALTER TABLE nodes ADD COLUMN key BLOB;
ALTER TABLE nodes ADD COLUMN seen INTEGER DEFAULT 0;
ALTER TABLE nodes ADD COLUMN follow TEXT;
ALTER TABLE nodes ADD COLUMN keyed TEXT;
ALTER TABLE nodes ADD COLUMN intact INTEGER DEFAULT 0;
ALTER TABLE nodes ADD COLUMN versioned INTEGER DEFAULT 0;
ALTER TABLE nodes ADD COLUMN validator TEXT;
ALTER TABLE records ADD COLUMN born INTEGER DEFAULT 0;
ALTER TABLE records ADD COLUMN died INTEGER;
ALTER TABLE records ADD COLUMN first INTEGER;
CREATE UNIQUE INDEX nodes_by_key ON nodes (key) WHERE key IS NOT NULL;
CREATE TABLE shared (hash TEXT PRIMARY KEY, value TEXT);
WITH RECURSIVE tree(id, level) AS (
    SELECT id, 0 FROM nodes WHERE parent = 0
    UNION ALL SELECT nodes.id, tree.level + 1 FROM tree JOIN nodes ON parent = tree.id AND NOT leaf
) UPDATE nodes SET level = tree.level FROM tree WHERE nodes.id = tree.id;
INSERT OR REPLACE INTO facts SELECT 'listed', 'true' FROM runs
    WHERE id = (SELECT max(id) FROM runs) AND outcome IN ('finished', 'partial');
INSERT OR REPLACE INTO facts SELECT 'pass', '"refresh"' FROM facts
    WHERE name = 'refreshing' AND value = 'true';
DELETE FROM facts WHERE name = 'refreshing';
"""


def is_current(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == VERSION)


def migrate(db: sqlite3.Connection) -> None:
    """In one transaction, so a kill leaves the old version or the new."""
    if not is_current(db):
        db.executescript(f"BEGIN IMMEDIATE; {_FROM_1} PRAGMA user_version = {VERSION}; COMMIT;")
