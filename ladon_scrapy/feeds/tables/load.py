"""Writes spooled rows to a table, within one transaction."""

import itertools
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing

from ladon_scrapy.feeds.columns import Table
from ladon_scrapy.feeds.rows import Rows
from ladon_scrapy.feeds.spool import BATCH_ROWS
from ladon_scrapy.feeds.tables import schema
from ladon_scrapy.feeds.tables.dialect import ID, SEQ, Batch, Declared, Dialect


class Load:
    def __init__(
        self,
        dialect: Dialect,
        declared: dict[str, Declared],
        rows: Table,
        *,
        keeps_rows: bool,
    ) -> None:
        """Gives the table the columns that the rows need."""
        self._dialect = dialect
        self._declared = declared
        self._rows = rows
        self._spool = rows.spool
        self._targets = schema.fit(dialect, declared, self._rows.columns, keeps_rows=keeps_rows)
        self.filled = {target.name for target in self._targets.values()}
        """The columns for which the rows have a field."""
        self._new_fields = {f for f, t in self._targets.items() if t.name not in declared}
        self._fields_with_defaults = [
            field
            for field, target in self._targets.items()
            if target.name in declared and declared[target.name].default is not None
        ]

    def insert_all(self) -> None:
        batches = (batch for rows in self._spool.batches() for batch in self._batches(rows))
        self._dialect.insert(batches)

    def insert_missing(self, after: int) -> None:
        """Insert the rows with a higher ``seq`` whose ids the table lacks."""
        for rows in self._spool.batches():
            later = rows.where(seq > after for seq in rows.column(SEQ))
            ids = later.column(ID)
            held = dict(self._dialect.seqs_of(ids)) if ids else {}
            missing = later.where(key not in held for key in ids)
            self._dialect.insert(self._batches(missing))

    def update_changed(self, trusted_seq: float, filled_before: Collection[str]) -> None:
        """Change in place the rows that the table has in another version.

        A row is known to be unchanged if it has the same ``seq``, and that is no higher than
        ``trusted_seq``. A record that has several rows loses them, to get them anew.
        """
        if not filled_before:  # the job has no note of the table
            filled_before = [name for name, column in self._declared.items() if column.was_ours]
        of_records = self.filled.union(filled_before) & self._declared.keys()
        for rows in self._spool.batches():
            held = self._dialect.seqs_of(rows.column(ID))
            changed = rows.where(self._are_changed(rows, dict(held), trusted_seq))
            ids = changed.column(ID)
            several = _repeated(ids) | _repeated(key for key, _ in held)
            self.delete(key for key in ids if key in several)
            for batch in self._batches(changed.where(key not in several for key in ids)):
                absent = sorted(of_records - {target.name for target in batch})
                reset = {name: self._declared[name].default or "NULL" for name in absent}
                self._dialect.update(batch, reset)

    def _are_changed(self, rows: Rows, held: dict[str, int], trusted_seq: float) -> Iterator[bool]:
        """For each row, whether the table has it, and perhaps in another version."""
        absent_fields = rows.absent_among(self._new_fields)
        for key, seq, absent in zip(rows.column(ID), rows.column(SEQ), absent_fields, strict=True):
            has_new_field = len(absent) < len(self._new_fields)
            is_same_version = seq == held.get(key) and seq <= trusted_seq
            yield key in held and (has_new_field or not is_same_version)

    def delete(self, ids: Iterable[str]) -> str | None:
        """Returns one of the ids."""
        ids = iter(ids)
        last = None
        while batch := list(itertools.islice(ids, BATCH_ROWS)):
            self._dialect.delete(batch)
            last = batch[-1]
        return last

    def ids(self) -> Iterator[str]:
        return (key for rows in self._spool.batches() for key in rows.column(ID))

    def _batches(self, rows: Rows) -> Iterator[Batch]:
        """A batch leaves out the columns that have a default, and for which it has no field."""
        groups = defaultdict(list)
        for number, absent in enumerate(rows.absent_among(self._fields_with_defaults)):
            groups[absent].append(number)
        for absent, numbers in groups.items():
            targets = {f: t for f, t in self._targets.items() if f not in absent} or self._targets
            for values in self._rows.by_column(rows.take(numbers)):
                yield {t: self._dialect.convert(t, values[field]) for field, t in targets.items()}


def _repeated(ids: Iterable[str]) -> set[str]:
    return {key for key, count in Counter(ids).items() if count > 1}


def difference(these: Iterable[str], without: Iterable[str]) -> Iterator[str]:
    """Reads both to their end before it gives the first. They wait on disk, not in memory."""
    with closing(sqlite3.connect("")) as db:
        for table, ids in (("these", these), ("others", without)):
            db.execute(f"CREATE TABLE {table} (id TEXT PRIMARY KEY) WITHOUT ROWID")
            db.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?)", zip(ids))
        for (key,) in db.execute("SELECT id FROM these WHERE id NOT IN (SELECT id FROM others)"):
            yield key
