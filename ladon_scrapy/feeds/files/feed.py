"""The promises of a feed in a file, wherever that file is."""

import gzip
import shutil
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from ladon_scrapy.feeds.files import marks
from ladon_scrapy.feeds.files.joins import join_for
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.positions import Dataset, Position, Positions
from ladon_scrapy.feeds.storage import Storage
lazy from ladon.jobs.records import StoredRecord

_BUFFER_BYTES = 256 * 1024


class ChangedMeanwhile(Exception):
    """Another writer has changed the file since its stamp was taken."""


class FileFeed(Storage):
    """Records go to a local draft. At the end the draft is joined to what the file holds by then,
    and takes its place in one step. A subclass says how its kind of file is read and replaced.
    """

    name: str
    """The file's path or URL, without a password."""

    def __init__(self, feed_options: Mapping[str, Any]) -> None:
        super().__init__(feed_options)
        self._is_gzip = feed_options.get("gzip", False)
        self._join = join_for(feed_options)
        self._positions: Positions | None = None
        self._after = 0
        self._seq = 0
        self._stamp_at_start: Stamp | None = None
        self._draft: Path | None = None
        self._file: IO[bytes] | None = None
        self._resources = ExitStack()

    @abstractmethod
    def _check_writable(self) -> None: ...

    @abstractmethod
    def _stamp(self) -> Stamp | None:
        """``None`` if there is no such file."""

    @abstractmethod
    def _local_copy(self, stamp: Stamp) -> Path:
        """The file as it is at this stamp. May raise ``ChangedMeanwhile``."""

    @abstractmethod
    def _new_draft(self) -> AbstractContextManager[Path]: ...

    @abstractmethod
    def _replace(self, draft: Path, old: Stamp | None) -> Stamp:
        """Put the draft in the file's place, and return its new stamp.

        If ``_depends_on_old`` and the stamp is no longer ``old``, raise ``ChangedMeanwhile``.
        """

    @abstractmethod
    def remove(self) -> None: ...

    def _locked(self) -> AbstractContextManager[object]:
        """Keep other writers away, where that is possible."""
        return nullcontext()

    def _names(self, job: Dataset) -> list[str]:
        return [self.name]

    def _seq_without_mark(self, positions: Positions, stamp: Stamp) -> int:
        """The position of a file that an earlier version of Ladon wrote."""
        return 0

    def write_whole(self, *, overwrite: bool) -> None:
        """Change the file in one step, even if it is JSON Lines. ``overwrite`` beats its mode."""
        if overwrite:
            self.mode = "overwrite"

    @property
    def holds_data(self) -> bool:
        return _has_data(self._stamp())

    @property
    def _appends(self) -> bool:
        return self.mode == "append" or self._after > 0

    @property
    def _depends_on_old(self) -> bool:
        return self._appends or self.mode == "create"

    def prepare(self, job: Dataset | None) -> int:
        if job is not None:
            self._positions = Positions(job, self._names(job), self.options)
        self._check_writable()
        while True:
            with suppress(ChangedMeanwhile), self._locked():
                self._look_at_file()
                return self._after

    def _look_at_file(self) -> None:
        stamp = self._stamp_at_start = self._stamp()
        self._after = self._find_position(stamp)
        self._check_mode(stamp)
        if self._positions is not None:
            self.has_position = any(position.seq for position in self._positions.here())
        if self._appends and stamp is not None and stamp.size:
            with _with_advice(), self._read(self._local_copy(stamp)) as file:
                self._join.check(file)

    def _check_mode(self, stamp: Stamp | None) -> None:
        if stamp is not None and self.mode == "create" and not self._after:
            raise FileExistsError("it exists, and the feed's mode is create")

    def _find_position(self, stamp: Stamp | None) -> int:
        positions = self._positions
        if positions is None or stamp is None or not stamp.size:
            return 0
        if self.mode == "overwrite":
            return self._seq_if_as_left(positions, stamp)
        with _with_advice():
            return self._seq_by_content(positions, stamp)

    def _seq_if_as_left(self, positions: Positions, stamp: Stamp) -> int:
        """Of a file that is just what writing it anew would give so far; otherwise 0."""
        if "postprocessing" in self.options:
            return 0
        for position in positions.here():
            if (
                position.mark.get("stamp") == list(stamp)
                and positions.has_same_options(position)
                and positions.is_start_of_dataset(position)
            ):
                return position.seq
        return 0

    def _seq_by_content(self, positions: Positions, stamp: Stamp) -> int:
        """Raises ``ValueError`` if the job has written the file, and does not recognise it."""
        path = self._local_copy(stamp)
        matches = marks.matching(positions.of_all_feeds(), self._content(path))
        if matches:
            best = max(matches, key=lambda p: (p.mark["length"], positions.is_here(p), p.seq))
            if positions.here() != [best] or not best.is_confirmed:
                positions.confirm(best)
            return best.seq
        if any(p.is_confirmed and p.seq and p.mark.get("length") for p in positions.here()):
            raise ValueError(marks.SHRUNK)
        seq = self._seq_without_mark(positions, stamp)
        if seq:
            mark = self._mark_of(path)
            if mark["length"]:  # a Parquet file has no mark until it is written again
                self._confirm(positions.at(seq, mark), stamp)
        return seq

    @contextmanager
    def _read(self, path: Path) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(path) if self._is_gzip else path.open("rb") as file:
                yield cast(IO[bytes], file)
        except EOFError, gzip.BadGzipFile, zlib.error:
            raise ValueError("it is not a complete gzip file") from None

    def _content(self, path: Path) -> Iterator[bytes]:
        with self._read(path) as file:
            yield from self._join.content(file)

    def _mark_of(self, path: Path) -> dict[str, Any]:
        return marks.mark_of(self._content(path), self._join.closing_length)

    def open(self, spider: Any) -> IO[bytes]:
        self._file = self._open()
        self._resources.callback(_close, self._file)
        return self._file

    def _open(self) -> IO[bytes]:
        self._draft = self._resources.enter_context(self._new_draft())
        return self._draft.open("wb", _BUFFER_BYTES)

    def advance(self, record: StoredRecord) -> None:
        self._seq = record.seq

    def store(self, file: IO[bytes]) -> None:
        file.close()
        is_up_to_date = self._after and not self._seq
        if self._draft is None or is_up_to_date:
            return
        while True:
            with suppress(ChangedMeanwhile), self._locked():
                self._publish(self._draft)
                return

    def _publish(self, draft: Path) -> None:
        stamp = self._stamp()
        self._check_mode(stamp)
        is_changed = self._after and stamp != self._stamp_at_start
        if is_changed and self._find_position(stamp) != self._after:
            raise ValueError("it was replaced during the run; run the job again")
        old = self._local_copy(stamp) if self._appends and stamp and stamp.size else None
        with self._assembled(draft, old) as whole:
            if self._positions is None:
                self._replace(whole, stamp)
                return
            position = self._positions.at(self._seq, self._mark_of(whole))
            self._positions.announce(position)
            self._confirm(position, self._replace(whole, stamp))

    def _confirm(self, position: Position, stamp: Stamp) -> None:
        assert self._positions is not None
        self._positions.confirm(replace(position, mark=position.mark | {"stamp": list(stamp)}))

    @contextmanager
    def _assembled(self, draft: Path, old: Path | None) -> Iterator[Path]:
        """The finished file: the old records, if any, and the draft's, compressed if need be."""
        if old is None and not self._is_gzip:
            yield draft
            return
        with self._new_draft() as whole:
            with ExitStack() as stack:
                new = stack.enter_context(draft.open("rb"))
                out: Any = stack.enter_context(whole.open("wb"))
                if self._is_gzip:
                    out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))
                if old is None:
                    shutil.copyfileobj(new, out)
                else:
                    self._join.write(stack.enter_context(self._read(old)), new, out)
            yield whole

    def _copy_draft_to(self, other: FileFeed) -> str | None:
        """Make another feed, whose mode is overwrite, hold this one's draft."""
        if self._draft is None or self._file is None:
            return None
        self._file.close()
        try:
            with self._draft.open("rb") as draft:
                file = other.open(None)
                shutil.copyfileobj(draft, file)
            other.store(file)
        finally:
            other.release()
        return other.name

    def release(self, *, undo: bool = False) -> None:
        self._resources.close()


def _has_data(stamp: Stamp | None) -> bool:
    return stamp is not None and stamp.size != 0


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # its buffer found no room
        file.close()


@contextmanager
def _with_advice() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error}; overwrite it with -O, or name another file") from None
