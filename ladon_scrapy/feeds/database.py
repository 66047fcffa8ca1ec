"""Feeds in database tables. The rows wait on disk, and are loaded in one transaction."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from scrapy import Spider

from ladon.base.extras import require_extra
from ladon.base.files import check_writable, remove_dead_drafts
from ladon.jobs.job import Job
from ladon_scrapy.feeds.columns import TYPED, is_clean, substitute_name
from ladon_scrapy.feeds.dialects import DIALECTS
from ladon_scrapy.feeds.exporters import Exporter
from ladon_scrapy.feeds.plain import plain
from ladon_scrapy.feeds.spool import Spool
from ladon_scrapy.feeds.storage import Storage
from ladon_scrapy.feeds.tables import ID, PARENT, SEQ, SqlTable


class DatabaseFeed(Storage):
    supported_modes = frozenset({"append", "create", "overwrite"})

    def __init__(self, uri: str, *, feed_options: dict[str, Any]) -> None:
        self._kind: str = feed_options["format"]
        self._mode: str = feed_options.get("mode") or "append"
        self._location, _, self._table = uri.rpartition("#")
        self._file: Path | None = None
        if self._kind != "postgresql":
            self._file = Path(self._location.partition(":")[2]).absolute()
            self._location = str(self._file)
        passwords = feed_options.get("passwords")
        self._passwords: dict[str, str] = passwords.by_parameter if passwords else {}
        self.job_id = ""
        self.first_columns: list[str] = []
        self._after = 0
        self._holds_data = False
        self._spool: Spool | None = None

    @contextmanager
    def _transaction(self, *, commit: bool, little_memory: bool = False) -> Iterator[SqlTable]:
        """Closing the connection rolls back what was not committed."""
        try:
            dialect = DIALECTS[self._kind](self._location, self._passwords)
            with closing(dialect.db):
                with dialect.little_memory() if little_memory else nullcontext():
                    yield SqlTable(dialect, self._table)
                if commit:
                    dialect.db.execute("COMMIT")
        except (OSError, MemoryError):
            raise
        except Exception as error:  # the drivers' errors have no common base
            raise ValueError(" ".join(str(error).split())) from None

    def prepare(self, job: Job | None) -> int:
        if self._kind != "sqlite":
            require_extra(self._kind)
        if self._kind == "duckdb":
            require_extra("parquet")
        limit = DIALECTS[self._kind].max_name_bytes
        if not is_clean(self._table) or len(self._table.encode()) > limit:
            raise ValueError(f"a table's name must be a text of at most {limit} bytes")
        self.job_id = job.id if job else ""
        if self._file is not None:
            check_writable(self._file)
            remove_dead_drafts(self._file)
            if not self._file.exists():
                return 0
        with self._transaction(commit=False) as table:
            self._holds_data = table.has_rows()
            self._after = self._position(table)
            table.check_writable()
        return self._after

    def _position(self, table: SqlTable) -> int:
        after = table.position(self.job_id) if self.job_id and self._mode != "overwrite" else 0
        if self._mode == "create" and table.declared and not after:
            raise FileExistsError("its table exists, and the feed's mode is create")
        return after

    @property
    def holds_data(self) -> bool:
        return self._holds_data

    def open(self, spider: Spider | None) -> Any:
        """There is no file: ``TableExporter`` calls ``add``."""
        self._spool = Spool()
        return self

    def add(self, row: dict[str, Any]) -> None:
        assert self._spool is not None
        for name in row.keys() & {ID, SEQ, PARENT}:
            row[substitute_name(name, row, 63)] = row.pop(name)
        if (record := self.record) is not None:
            row[ID] = f"{self.job_id}:{record.id}"
            row[SEQ], row[PARENT] = record.seq, record.parent
        self._spool.add(row)

    def store(self, file: object) -> None:
        try:
            try:
                self._load(little_memory=True)
            except MemoryError:  # very large rows, or a large index
                self._load(little_memory=False)
        except Exception as error:
            self.error = error
            raise
        finally:
            self.release()

    def _load(self, *, little_memory: bool) -> None:
        assert self._spool is not None
        with self._transaction(commit=True, little_memory=little_memory) as table:
            if self._position(table) < self._after:
                raise ValueError("its table was replaced during the run; run the job again")
            table.load(
                self._spool,
                self.first_columns,
                overwrite=self._mode == "overwrite",
                update=self.record is not None and ID in table.declared,
            )

    def release(self, *, undo: bool = False) -> None:
        if self._spool is not None:
            self._spool.close()


class TableExporter(Exporter):
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._feed: DatabaseFeed = file
        self._feed.first_columns = self.chosen_columns()

    def export_item(self, item: Any) -> None:
        self._feed.add(plain(self.fields(item), TYPED))
