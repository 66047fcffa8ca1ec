"""Feeds in local files."""

import gzip
import logging
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from scrapy import Spider
from scrapy.extensions.feedexport import FileFeedStorage

from ladon.base import files
from ladon.jobs.job import Job
from ladon_scrapy.feeds.joins import join_for
from ladon_scrapy.feeds.lines import NOTICE_SECONDS, SharedLines, WholeWrites
from ladon_scrapy.feeds.positions import FilePosition, stamp
from ladon_scrapy.feeds.storage import Storage

logger = logging.getLogger("ladon.feeds")


class LocalFeed(FileFeedStorage, Storage):
    """Records go to a draft. At the end, with the file locked, the draft is joined to what the
    file holds by then and takes its place in one step.

    Only JSON Lines without a job is written in place, unless that would destroy old data.
    """

    def __init__(self, uri: str, *, feed_options: dict[str, Any] | None = None) -> None:
        super().__init__(uri, feed_options=feed_options)
        self._options = feed_options or {}
        self._target = Path(self.path).absolute()
        self._is_stream = self._target.exists() and not (
            self._target.is_file() or self._target.is_dir()
        )
        if not self._is_stream:
            self._target = self._target.resolve()
        self._is_gzip = self._options.get("gzip", False)
        self._is_whole = False
        self._join = join_for(self._options)
        self._position: FilePosition | None = None
        self._after = 0
        self._stamp: list[int] | None = None
        self._draft: files.Draft | None = None
        self._lines: SharedLines | None = None
        self._resources = ExitStack()

    @property
    def holds_data(self) -> bool:
        return self._target.is_file() and self._target.stat().st_size > 0

    @property
    def _appends(self) -> bool:
        return self.write_mode == "ab" or self._after > 0

    @property
    def _by_line(self) -> bool:
        return self._join.has_lines and not (self._is_gzip or self._is_whole or self._position)

    def write_whole(self, *, overwrite: bool) -> None:
        """Change the file in one step, even if it is JSON Lines. ``overwrite`` beats its mode."""
        self._is_whole = True
        if overwrite:
            self.write_mode = "wb"

    def prepare(self, job: Job | None) -> int:
        if self._is_stream:
            return 0
        if job is not None:
            checksum = zlib.crc32(repr(self._options).encode())
            self._position = FilePosition(
                job, self._target, self._content, self._join.closing_length, checksum
            )
        if not (self._by_line and self._appends and self._target.is_file()):
            files.check_writable(self._target)
        files.remove_dead_drafts(self._target)
        with files.locked(self._target) as exists:
            self._after, self._stamp = self._find_position(), stamp(self._target)
            if exists and self.write_mode == "xb" and not self._after:
                raise FileExistsError("it exists, and the feed's mode is create")
            if self._appends and self.holds_data:
                with _with_advice(), self._read(self._target) as file:
                    self._join.check(file)
        return self._after

    def _find_position(self) -> int:
        if self._position is None or not self.holds_data:
            return 0
        if self.write_mode == "wb":
            return 0 if "postprocessing" in self._options else self._position.if_unchanged()
        with _with_advice():
            return self._position.find()

    @contextmanager
    def _read(self, path: Path) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(path) if self._is_gzip else path.open("rb") as file:
                yield cast(IO[bytes], file)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("it is not a complete gzip file") from None

    def _content(self, path: Path) -> Iterator[bytes]:
        with self._read(path) as file:
            yield from self._join.content(file)

    def open(self, spider: Spider | None) -> IO[bytes]:
        self._target.parent.mkdir(parents=True, exist_ok=True)
        if self.write_mode == "xb" and self._target.exists() and not self._after:
            raise FileExistsError(self.path)
        file: Any
        if self._is_stream:
            file = WholeWrites(self._target, "wb")
        elif self._by_line and (self._appends or not self.holds_data):
            file = self._lines = SharedLines(self._target)
        else:
            self._draft = self._resources.enter_context(self._new_draft())
            path = self._draft.path
            file = WholeWrites(path, "wb") if self._by_line else path.open("wb", 256 * 1024)
        self._resources.callback(_close, file)
        return cast(IO[bytes], file)

    def _new_draft(self) -> files.Draft:
        """Lines that are to replace a file go where they can be found after a kill."""
        if self._by_line:
            with suppress(OSError):  # another run has that name, or it is too long
                draft = files.Draft(self._target.with_name(f"{self._target.name}.partial"))
                logger.info("until the run ends, its records are in %s", draft.path)
                return draft
        return files.Draft.beside(self._target)

    def store(self, file: IO[bytes]) -> None:
        try:
            file.close()
            if self._draft is not None and (self.record or not self._after):
                while not self._publish(self._draft.path):
                    pass
        except Exception as error:
            self.error = error
            raise
        finally:
            self.release()

    def _publish(self, draft: Path) -> bool:
        """False if another run created the file meanwhile, so that the join must be redone."""
        with files.locked(self._target) as exists, ExitStack() as stack:
            if exists and self.write_mode == "xb" and not self._after:
                raise FileExistsError(self.path)
            if exists and self._join.has_lines:
                time.sleep(NOTICE_SECONDS)
            is_changed = self._after and stamp(self._target) != self._stamp
            if is_changed and self._find_position() != self._after:
                raise ValueError("it was replaced during the run; run the job again")
            if (joins := self._appends and self.holds_data) or self._is_gzip:
                whole = stack.enter_context(files.Draft.beside(self._target)).path
                self._assemble(draft, whole, joins=joins)
                draft = whole
            publish = partial(files.publish if exists else files.publish_new, draft, self._target)
            try:
                if self._position is None:
                    publish()
                else:
                    self._position.replace(draft, self.record.seq if self.record else 0, publish)
            except FileExistsError:
                return False
        return True

    def _assemble(self, draft: Path, whole: Path, *, joins: bool) -> None:
        with ExitStack() as stack:
            new = stack.enter_context(draft.open("rb"))
            out: Any = stack.enter_context(whole.open("wb"))
            if self._is_gzip:
                out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))
            if joins:
                self._join.write(stack.enter_context(self._read(self._target)), new, out)
            else:
                shutil.copyfileobj(new, out)

    def release(self, *, undo: bool = False) -> None:
        self._resources.close()
        if undo and self._lines is not None:
            self._lines.take_back()


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # its buffer found no room
        file.close()


@contextmanager
def _with_advice() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error}; overwrite it with -O, or name another file") from None
