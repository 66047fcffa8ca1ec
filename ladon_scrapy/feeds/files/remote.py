"""What feeds on S3, GCS and FTP have in common."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

from scrapy.crawler import Crawler

from ladon.base.files import Draft, remove_dead_drafts
from ladon.base.text import redact
from ladon_scrapy.feeds.files.feed import FileFeed
from ladon_scrapy.feeds.files.local import replacing
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.positions import Positions
from ladon_scrapy.feeds.storage import refused_name

SCRAPY_OPTIONS = {"mode": "overwrite"}
"""For Scrapy's own storage of a scheme, which serves only to read the URI and the settings."""
_UNREADABLE = Stamp(-1, "")
_DRAFT_NAME = "ladon-feed"


class RemoteFeed(FileFeed):
    """To be added to, the file is downloaded, joined and uploaded.

    The upload takes effect only if the file is still the one that was downloaded.
    """

    is_remote = True

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: Mapping[str, Any]) -> Self:
        return cls(crawler, uri, feed_options)

    def __init__(self, crawler: Crawler, uri: str, feed_options: Mapping[str, Any]) -> None:
        super().__init__(feed_options)
        self._crawler = crawler
        self._uri = uri
        self.name = redact(uri)
        self._downloads: dict[Stamp, Path] = {}
        self._download_draft = ExitStack()

    @abstractmethod
    def _fetch_stamp(self) -> Stamp | None:
        """Raises ``PermissionError`` if the file may not be looked at."""

    @abstractmethod
    def _download(self, stamp: Stamp, out: IO[bytes]) -> None:
        """Raises ``ChangedMeanwhile`` if the file no longer has that stamp."""

    def _stamp(self) -> Stamp | None:
        """The right to write is enough for a feed that is not added to."""
        try:
            return self._fetch_stamp()
        except PermissionError:
            if self.mode == "append":
                raise
            return _UNREADABLE if self.mode == "overwrite" else None

    def _local_copy(self, stamp: Stamp) -> Path:
        if stamp not in self._downloads:
            self._drop_download()
            path = self._download_draft.enter_context(self._new_draft())
            with path.open("wb") as out:
                self._download(stamp, out)
            self._downloads[stamp] = path
        return self._downloads[stamp]

    def _drop_download(self) -> None:
        self._download_draft.close()
        self._downloads.clear()

    @contextmanager
    def _new_draft(self) -> Iterator[Path]:
        place = Path(self._crawler.settings["FEED_TEMPDIR"] or tempfile.gettempdir())
        remove_dead_drafts(place / _DRAFT_NAME)
        with Draft.beside(place / _DRAFT_NAME, private=True) as draft:
            yield draft.path

    def _seq_without_mark(self, positions: Positions, stamp: Stamp) -> int:
        return max((p.seq for p in positions.here() if not p.mark), default=0)

    def keep_aside(self, *, locally: bool) -> str | None:
        folder, _, name = self._uri.rpartition("/")
        if locally:
            return self._copy_draft_to(replacing(Path(refused_name(name)), self.options))
        options = {**self.options, "mode": "overwrite"}
        aside = type(self)(self._crawler, f"{folder}/{refused_name(name)}", options)
        return self._copy_draft_to(aside)

    def release(self, *, undo: bool = False) -> None:
        super().release()
        self._drop_download()
