"""Feeds in local files."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from w3lib.url import file_uri_to_path

from ladon.base import files
from ladon_scrapy.feeds.files import marks
from ladon_scrapy.feeds.files.feed import ChangedMeanwhile, FileFeed
from ladon_scrapy.feeds.files.lines import NOTICE_SECONDS, SharedLines, WholeWrites
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.positions import Dataset, Position, Positions, names_of
from ladon_scrapy.feeds.storage import refused_name

logger = logging.getLogger("ladon.feeds")


class LocalFeed(FileFeed):
    """Writers take turns by a lock on the file.

    JSON Lines without a job is written in place, unless that would destroy old data.
    """

    def __init__(self, uri: str, *, feed_options: Mapping[str, Any]) -> None:
        super().__init__(feed_options)
        self.path = file_uri_to_path(uri) if uri.startswith("file:") else uri
        target = Path(self.path).absolute()
        self._is_stream = target.exists() and not (target.is_file() or target.is_dir())
        self._target = target if self._is_stream else target.resolve()
        self.name = str(self._target)
        self._is_whole = False
        self._is_locked = False  # a file that does not exist yet cannot be
        self._lines: SharedLines | None = None

    @property
    def _by_line(self) -> bool:
        return self._join.has_lines and not (self._is_gzip or self._is_whole or self._positions)

    def write_whole(self, *, overwrite: bool) -> None:
        super().write_whole(overwrite=overwrite)
        self._is_whole = True

    def prepare(self, job: Dataset | None) -> int:
        return 0 if self._is_stream else super().prepare(job)

    def _names(self, job: Dataset) -> list[str]:
        return names_of(self._target, job)

    def _check_writable(self) -> None:
        if not (self._by_line and self._appends and self._target.is_file()):
            files.check_writable(self._target)
        files.remove_dead_drafts(self._target)

    def _stamp(self) -> Stamp | None:
        return _stamp_of(self._target)

    def _local_copy(self, stamp: Stamp) -> Path:
        return self._target

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with files.locked(self._target) as exists:
            self._is_locked = exists
            yield

    def _seq_without_mark(self, positions: Positions, stamp: Stamp) -> int:
        return marks.seq_in_format_1(positions.job, self._target, stamp)

    def _confirm(self, position: Position, stamp: Stamp) -> None:
        super()._confirm(position, stamp)
        assert self._positions is not None
        marks.forget_format_1(self._positions.job, self._target)

    def _open(self) -> IO[bytes]:
        self._target.parent.mkdir(parents=True, exist_ok=True)
        if self._is_stream:
            return WholeWrites(self._target, "wb")
        self._check_mode(self._stamp())
        if not self._by_line:
            return super()._open()
        if self._appends or not self.holds_data:
            self._lines = SharedLines(self._target)
            return cast(IO[bytes], self._lines)
        self._draft = self._resources.enter_context(self._visible_draft()).path
        return WholeWrites(self._draft, "wb")

    def _visible_draft(self) -> files.Draft:
        """Lines that are to replace a file go where they can be found after a kill."""
        with suppress(OSError):  # another run has that name, or it is too long
            draft = files.Draft(self._target.with_name(f"{self._target.name}.partial"))
            logger.info("until the run ends, its records are in %s", draft.path)
            return draft
        return files.Draft.beside(self._target)

    @contextmanager
    def _new_draft(self) -> Iterator[Path]:
        with files.Draft.beside(self._target) as draft:
            yield draft.path

    def _publish(self, draft: Path) -> None:
        if self._is_locked and self._join.has_lines:
            time.sleep(NOTICE_SECONDS)
        super()._publish(draft)

    def _replace(self, draft: Path, old: Stamp | None) -> Stamp:
        stamp = _stamp_of(draft)
        assert stamp is not None
        if self._is_locked:
            files.publish(draft, self._target)
            return stamp
        try:
            files.publish_new(draft, self._target)
        except FileExistsError:
            raise ChangedMeanwhile from None
        return stamp

    def remove(self) -> None:
        self._target.unlink(missing_ok=True)

    def keep_aside(self, *, locally: bool) -> str | None:
        path = Path(self.path)
        aside = path.with_name(refused_name(path.name))
        if self._lines is not None:
            return str(aside) if self._lines.take_back(keep_in=aside) else None
        return self._copy_draft_to(replacing(aside, self.options)) and str(aside)

    def release(self, *, undo: bool = False) -> None:
        super().release()
        if undo and self._lines is not None:
            self._lines.take_back()


def replacing(path: Path, options: Mapping[str, Any]) -> LocalFeed:
    """A feed that replaces this file in one step."""
    feed = LocalFeed(str(path), feed_options=options)
    feed.write_whole(overwrite=True)
    return feed


def _stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns)
