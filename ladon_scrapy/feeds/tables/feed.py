"""Feeds in database tables. The rows wait on disk, and are loaded in one transaction."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ladon.base.files import atomic_write, check_writable, remove_dead_drafts
from ladon_scrapy.feeds.columns import EXTRA, TYPED, Kind, Table, is_clean, substitute_name
from ladon_scrapy.feeds.formats.base import BaseExporter
from ladon_scrapy.feeds.plain import json_bytes, plain
from ladon_scrapy.feeds.positions import Dataset, Position, Positions, names_of
from ladon_scrapy.feeds.registry import FORMATS
from ladon_scrapy.feeds.spool import Spool
from ladon_scrapy.feeds.storage import Storage, refused_name
from ladon_scrapy.feeds.tables.dialect import ID, PARENT, SEQ, Declared, Dialect
from ladon_scrapy.feeds.tables.load import Load, difference
from ladon_scrapy.feeds.tables.plans import Plan, mark_of, plan_for
from ladon_scrapy.feeds.tables.schema import OWN_NAMES
lazy from ladon.jobs.records import StoredRecord

logger = logging.getLogger("ladon.feeds")


class DatabaseFeed(Storage):
    def __init__(self, uri: str, *, feed_options: Mapping[str, Any]) -> None:
        super().__init__(feed_options)
        kind = FORMATS[feed_options["format"]]
        self._dialect_class: type[Dialect] = kind.load("Dialect")
        self._location, _, self._table = uri.rpartition("#")
        self._file: Path | None = None
        if not kind.url_scheme:
            self._file = Path(self._location.partition(":")[2]).resolve()
            self._location = str(self._file)
        passwords = feed_options.get("passwords")
        self._passwords: dict[str, str] = passwords.by_parameter if passwords else {}
        self._job_id: str = feed_options.get("job_id", "")
        self._positions: Positions | None = None
        self._plan = Plan()
        self._column_names: set[str] = set()
        self._rows = Table(room=0)
        self._passed_over = Spool(list)
        """The ids of the records that gave no row, as when the feed's filter left them out."""
        self._record: StoredRecord | None = None
        self._record_has_row = False

    @contextmanager
    def _transaction(self, *, to_commit: bool) -> Iterator[tuple[Dialect, dict[str, Declared]]]:
        """Gives the table and its columns. Closing rolls back what was not committed."""
        dialect = self._dialect_class(self._location, self._passwords)
        with closing(dialect.db):
            dialect.choose(self._table)
            dialect.begin(to_commit=to_commit)
            declared = dialect.columns()
            if dialect.schema and not declared:
                declared = self._table_with_dot(dialect)
            yield dialect, declared

    def _table_with_dot(self, dialect: Dialect) -> dict[str, Declared]:
        """Earlier versions took ``schema.table`` for one name. Such a table goes on."""
        dialect.schema, dialect.name = None, self._table
        declared = dialect.columns()
        if not declared:
            dialect.choose(self._table)
        elif not self._column_names:
            logger.warning('going on in the table "%s", which is in no such schema', self._table)
        return declared

    def prepare(self, job: Dataset | None) -> int:
        self._check_name()
        if job is not None:
            self._job_id = job.id
            places = names_of(self._file, job) if self._file else [self._location]
            self._positions = Positions(job, [f"{p}#{self._table}" for p in places], self.options)
        if self._file is not None:
            check_writable(self._file)
            remove_dead_drafts(self._file)
            if not self._file.exists():
                return 0
        with self._transaction(to_commit=False) as (dialect, declared):
            self._column_names = set(declared)
            if declared:
                self._check_rights(dialect, declared)
            else:
                dialect.create({EXTRA: dialect.types[Kind.JSON]})
            self._plan = self._checked_plan(dialect, declared)
        self.has_position = not self._plan.is_first_load
        return self._plan.after

    def _check_name(self) -> None:
        kind = self._dialect_class
        for part in self._table.split(".", 1) if kind.has_schemas else [self._table]:
            if not (is_clean(part) and 0 < len(part.encode()) <= kind.max_name_bytes):
                raise ValueError(
                    f"the name of a table or a schema is a text of 1 to {kind.max_name_bytes} bytes"
                )

    def _check_rights(self, dialect: Dialect, declared: dict[str, Declared]) -> None:
        rights = ["INSERT"]
        if self._job_id:
            rights += ["SELECT", "UPDATE"] if self._may_change_rows else ["SELECT"]
            if not declared.keys() >= {ID, SEQ, PARENT}:
                rights.append("ALTER")
            elif self.mode == "overwrite":
                self._ensure_indexes(dialect)  # SQLite checks that a foreign key has one
        if self.mode == "overwrite":
            rights.append("DELETE")
        dialect.check_rights(rights)

    @property
    def _may_change_rows(self) -> bool:
        job = self._positions.job if self._positions else None
        return self.mode == "overwrite" or job is None or job.is_staged

    def _checked_plan(self, dialect: Dialect, declared: dict[str, Declared]) -> Plan:
        plan = plan_for(dialect, declared, self._job_id, self._positions, self.mode)
        if declared and plan.is_first_load:
            if self.mode == "create":
                raise FileExistsError("its table exists, and the feed's mode is create")
            dependents = dialect.dependent_tables() if self.mode == "overwrite" else []
            if dependents:
                raise ValueError(
                    f"-O would replace all its rows, and those of {dependents[0]} refer to them. "
                    "Add to it with -o, or name another table. Only the job that wrote the rows "
                    "can update them in place"
                )
        return plan

    @property
    def holds_data(self) -> bool:
        return bool(self._column_names)

    def open(self, spider: Any) -> DatabaseFeed:
        """There is no file: the exporter calls ``start`` and ``add``."""
        return self

    def start(self, first_columns: list[str]) -> None:
        self._rows.close()
        self._rows = Table(
            room=self._dialect_class.max_columns - len(self._column_names),
            first=first_columns,
            known={*self._column_names, *OWN_NAMES},
            nesting=0,
        )

    def advance(self, record: StoredRecord) -> None:
        self._end_record()
        self._record = record
        self._record_has_row = False

    def _end_record(self) -> None:
        if self._record is not None and not self._record_has_row:
            self._passed_over.add(self._row_id(self._record.id))
            self._record_has_row = True

    def _row_id(self, record_id: str) -> str:
        return f"{self._job_id}:{record_id}"

    def add(self, row: dict[str, Any]) -> None:
        if ID in row or SEQ in row or PARENT in row:
            for name in row.keys() & {ID, SEQ, PARENT}:
                row[substitute_name(name, row, 63)] = row.pop(name)
        record = self._record
        if record is not None:
            row[ID] = self._row_id(record.id)
            row[SEQ] = record.seq
            row[PARENT] = record.parent
        self._rows.spool.add(row, with_previous=self._record_has_row)
        self._record_has_row = record is not None

    def store(self, file: object) -> None:
        self._end_record()
        self._rows.finish()
        try:
            self._load(little_memory=True)
        except MemoryError:  # very large rows, or a large index
            self._load(little_memory=False)

    def _load(self, *, little_memory: bool) -> None:
        with self._transaction(to_commit=True) as (dialect, declared):
            with dialect.little_memory() if little_memory else nullcontext():
                position = self._write(dialect, declared)
            if self._positions is not None and position is not None:
                self._positions.announce(position)
            dialect.db.execute("COMMIT")
        if self._positions is not None and position is not None:
            self._positions.confirm(position)

    def _write(self, dialect: Dialect, declared: dict[str, Declared]) -> Position | None:
        plan = self._checked_plan(dialect, declared)
        if plan.after < self._plan.after:
            raise ValueError("its table was replaced during the run; run the job again")
        replaces_all = self.mode == "overwrite" and plan.is_first_load
        load = Load(dialect, declared, self._rows, keeps_rows=not replaces_all)
        removed = plan.position.mark["removed"] if plan.position else None
        if plan.newest:
            self._ensure_indexes(dialect)
            removed = self._write_difference(dialect, load, plan) or removed
        else:
            if replaces_all and declared:
                dialect.db.execute(f"DELETE FROM {dialect.table}")
            load.insert_all()
        if not (self._job_id and ID in load.filled | declared.keys()):
            return None
        self._ensure_indexes(dialect)
        if self._positions is None:
            return None
        filled = load.filled | (plan.filled & declared.keys())
        seq = self._record.seq if self._record else self._plan.after
        return self._positions.at(seq, mark_of(dialect, self._job_id, removed, filled))

    def _write_difference(self, dialect: Dialect, load: Load, plan: Plan) -> str | None:
        """Rows go first and come last, so that a unique value can pass from one to another.

        Returns the id of a removed record.
        """
        removed = None
        inserts_after = 0
        if self.mode == "overwrite":
            removed = load.delete(self._removed_ids(dialect, load, plan))
        elif plan.position is None:  # earlier rows that are missing were deleted by the user
            inserts_after = int(min(plan.newest, plan.trusted_seq))
        load.update_changed(plan.trusted_seq, plan.filled)
        load.insert_missing(inserts_after)
        return removed

    def _removed_ids(self, dialect: Dialect, load: Load, plan: Plan) -> Iterable[str]:
        if not self._plan.after:  # every record has been offered
            yield from difference(dialect.ids(self._job_id), load.ids())
            return
        assert self._positions is not None and plan.position is not None
        job, revision = self._positions.job, plan.position.revision
        removed = None if revision is None else job.removed_since(revision)
        if removed is None:
            yield from difference(dialect.ids(self._job_id), map(self._row_id, job.record_ids()))
        elif removed:  # one that has come back keeps its row
            yield from difference(map(self._row_id, removed), load.ids())
        for ids in self._passed_over.batches():
            yield from ids

    def _ensure_indexes(self, dialect: Dialect) -> None:
        """An item processor may make several rows of one record."""
        dialect.ensure_index(ID, unique=not self.options.get("item_processor"))
        dialect.ensure_index(SEQ, unique=False)

    def keep_aside(self, *, locally: bool) -> str:
        """As JSON Lines: beside the database's file, or else in the working folder."""
        name = refused_name(re.sub(r"[^\w.-]", "_", self._table)[:60] + ".jsonl")
        path = self._file.with_name(f"{self._file.name}.{name}") if self._file else Path(name)
        with atomic_write(path) as file:
            for rows in self._rows.spool.batches():
                file.writelines(json_bytes(row) + b"\n" for row in rows)
        return str(path)

    def release(self, *, undo: bool = False) -> None:
        self._rows.close()
        self._passed_over.close()


class Exporter(BaseExporter):
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._feed: DatabaseFeed = file
        self._feed.start(self.chosen_columns())

    def export_item(self, item: Any) -> None:
        self._feed.add(plain(self.fields(item), TYPED))
