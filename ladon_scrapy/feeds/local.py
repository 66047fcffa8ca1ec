"""Feeds in local files."""

import io
import os
import secrets
import zlib
from pathlib import Path
from typing import IO, Any

from scrapy import Spider
from scrapy.extensions.feedexport import FileFeedStorage

from ladon.base.files import check_writable, publish
from ladon.jobs.job import Job
from ladon_scrapy.feeds.joins import Join, join_for


class LocalFeed(FileFeedStorage):
    """Without a job, a format such as JSON Lines is written in place, record by record.

    Anything else is written to a draft, which at the end is joined to what the file holds and
    takes its place in one step. A job notes how many records each file has had from it.
    """

    def __init__(self, uri: str, *, feed_options: dict[str, Any] | None = None) -> None:
        super().__init__(uri, feed_options=feed_options)
        self.already = 0
        """How many of the job's records the file holds from earlier runs."""
        self.added = 0
        self.error: Exception | None = None
        self._options = feed_options or {}
        self._target = Path(self.path).absolute()
        self._is_stream = self._target.exists() and not (
            self._target.is_file() or self._target.is_dir()
        )
        if not self._is_stream:
            self._target = self._target.resolve()
        self._shape = zlib.crc32(repr(self._options).encode())
        self._join = join_for(self._options)
        self._job: Job | None = None
        self._tag = secrets.token_hex(4)
        self._appends = self.write_mode == "ab"
        self._file: IO[bytes] | None = None

    @property
    def holds_data(self) -> bool:
        return self._target.is_file() and self._target.stat().st_size > 0

    def prepare(self, job: Job | None) -> None:
        """Raise now for whatever would keep the feed from being written. It stays as it is."""
        if self._is_stream:
            return
        if job is not None:
            self._job, self._tag = job, job.id
            self._recall(job)
        if self._uses_draft or not self._target.exists():
            check_writable(self._target)
        if self._target.exists():
            if self.write_mode == "xb" and not self.already:
                raise FileExistsError("it exists, and the feed's mode is create")
            self._target.open("ab").close()
        self.discard()
        if self._appends and self.holds_data:
            try:
                self._join.check(self._target)
            except ValueError as error:
                raise ValueError(f"{error}; overwrite it with -O, or name another file") from None

    def _recall(self, job: Job) -> None:
        """Work out what the file has from this job, even if a run died while replacing it."""
        key = f"feed {self._target}"
        note = job.fact(key) or {"records": 0, "stamp": None}
        if (intent := note.pop("intent", None)) is not None:
            if not Path(intent["draft"]).exists() and self._stamp() != intent["replaces"]:
                note = intent["after"]
            job.note(**{key: note})
            job.commit(to_disk=True)
        if not (note["records"] and self.holds_data):
            return
        if self._appends:  # others may have added to it since
            if self._target.stat().st_size < note["stamp"][0]:
                raise ValueError(
                    "it has shrunk since the job wrote it, so what it lacks is unknown; "
                    "overwrite it with -O, or name another file"
                )
            self.already = note["records"]
        elif self._is_as_left(note) and "postprocessing" not in self._options:
            self.already, self._appends = note["records"], True

    def _is_as_left(self, note: dict[str, Any]) -> bool:
        """Whether adding to the file gives what writing it anew would."""
        return (self._stamp(), self._shape) == (note["stamp"], note.get("shape"))

    @property
    def _uses_draft(self) -> bool:
        return not self._is_stream and (self._job is not None or type(self._join) is not Join)

    def _draft(self, suffix: str) -> Path:
        return self._target.with_name(f".{self._target.name[:100]}.{self._tag}.{suffix}")

    def _stamp(self, path: Path | None = None) -> list[int] | None:
        path = path or self._target
        return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None

    def open(self, spider: Spider) -> IO[bytes]:
        self._target.parent.mkdir(parents=True, exist_ok=True)
        if self.write_mode == "xb" and self._target.exists() and not self.already:
            raise FileExistsError(self.path)
        if self._uses_draft:
            self._file = self._draft("part").open("wb", buffering=256 * 1024)
        else:
            separator = (
                self._join.separator(self._target) if self._appends and self.holds_data else b""
            )
            self._file = _WholeWrites(self._target, "ab" if self._appends else "wb")
            self._file.write(separator)
        return self._file

    def store(self, file: IO[bytes]) -> None:
        try:
            file.close()
            if self._uses_draft and not (self.already and not self.added):
                self._replace_target(self._joined())
        except Exception as error:
            self.error = error  # Scrapy logs it, and passes on only that there was one
            raise
        self.discard()

    def _joined(self) -> Path:
        if not (self._appends and self.holds_data):
            return self._draft("part")
        with self._draft("whole").open("wb") as out:
            self._join.write(self._target, self._draft("part"), out)
        return self._draft("whole")

    def _replace_target(self, finished: Path) -> None:
        if (job := self._job) is None:
            publish(finished, self._target)
            return
        key = f"feed {self._target}"
        before = {"records": self.already, "stamp": self._stamp(), "shape": self._shape}
        after = before | {"records": self.already + self.added, "stamp": self._stamp(finished)}
        intent = {"after": after, "draft": str(finished), "replaces": self._stamp()}
        job.note(**{key: {**before, "intent": intent}})
        job.commit(to_disk=True)
        publish(finished, self._target)
        job.note(**{key: after})
        job.commit()

    def discard(self) -> None:
        """Remove the drafts."""
        if self._file is not None and self._uses_draft:
            try:
                self._file.close()
            except OSError:
                self._file = None  # its buffer found no room
        for suffix in ("part", "whole") if not self._is_stream else ():
            self._draft(suffix).unlink(missing_ok=True)


class _WholeWrites(io.FileIO):
    """Unbuffered, so that a record counts as saved only once it is written, and all of it."""

    def write(self, data: Any) -> int:
        written = 0
        try:
            while written < len(data):
                written += os.write(self.fileno(), data[written:] if written else data)
        except OSError:
            if written and self.seekable():
                self.truncate(self.seek(-written, os.SEEK_CUR))
            raise
        return written
