"""Makes a journal's tables, or brings those of an earlier format version up to date."""

import secrets
import sqlite3

from ladon.jobs.database import VERSION, run_script, version_of
from ladon.jobs.ledger import Ledger
from ladon.jobs.nodes import Expansions
from ladon.jobs.records import Records
lazy from ladon.jobs.version_2 import Version2

_FROM_1_TO_2 = """
ALTER TABLE runs ADD COLUMN counts TEXT;
ALTER TABLE nodes ADD COLUMN level INTEGER;
ALTER TABLE nodes ADD COLUMN family INTEGER;
ALTER TABLE nodes ADD COLUMN key BLOB;
ALTER TABLE nodes ADD COLUMN follow TEXT;
ALTER TABLE nodes ADD COLUMN keyed TEXT;
ALTER TABLE records ADD COLUMN born INTEGER DEFAULT 0;
ALTER TABLE records ADD COLUMN died INTEGER;
ALTER TABLE records ADD COLUMN first INTEGER;
CREATE TABLE shared (hash TEXT PRIMARY KEY, value TEXT);
INSERT OR REPLACE INTO facts SELECT 'listed', 'true' FROM runs
    WHERE id = (SELECT max(id) FROM runs) AND outcome IN ('finished', 'partial');
INSERT OR REPLACE INTO facts SELECT 'pass', '"refresh"' FROM facts
    WHERE name = 'refreshing' AND value = 'true';
"""


def create_tables(db: sqlite3.Connection) -> None:
    _add_tables(db)
    Ledger(db).set_fact("id", secrets.token_hex(4))


def _add_tables(db: sqlite3.Connection) -> None:
    Ledger(db).create()
    Expansions(db).create()
    Records(db).create()


def migrate(db: sqlite3.Connection) -> None:
    """The caller holds a transaction, so a kill leaves the old version or the new."""
    version = version_of(db)
    if version == VERSION:
        return
    if version == 1:
        run_script(db, _FROM_1_TO_2)
    db.execute("ALTER TABLE records RENAME TO old_records")
    for index in ("records_by_node", "records_born", "records_died"):
        db.execute(f"DROP INDEX IF EXISTS {index}")
    _add_tables(db)
    Version2(db).convert()
    db.execute(f"PRAGMA user_version = {VERSION}")
