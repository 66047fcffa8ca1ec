"""How every feed of a job remembers where it is.

Before a write takes effect, the job notes the position that the feed will then have, with a mark by
which that state of the feed can be recognised. The next run looks at the feed, and takes the
position whose mark it has. So a kill between the note and the write leaves a note that nothing
matches, and a feed that was deleted, replaced or restored is never believed to be further on.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

_NOTE = "feed-positions"
# The other options change nothing of what a feed holds.
_SHAPING_OPTIONS = (
    *("format", "fields", "encoding", "indent", "item_export_kwargs", "gzip"),
    *("item_classes", "item_filter", "item_processor", "postprocessing"),
)


class Dataset(Protocol):
    """The part of a job that a feed needs in order to keep up with it."""

    id: str
    folder: Path

    @property
    def revision(self) -> int: ...

    @property
    def is_staged(self) -> bool: ...

    def removed_since(self, revision: int) -> list[str] | None: ...

    def record_ids(self) -> Iterator[str]: ...

    def feed_notes(self) -> dict[str, Any]: ...

    def note_feed(self, name: str, value: object) -> None: ...

    def commit(self, *, to_disk: bool = False) -> None: ...


@dataclass(frozen=True)
class Position:
    names: list[str]
    """Of the feed."""
    seq: int
    """The feed has the job's records up to this one."""
    mark: dict[str, Any]
    revision: int | None = None
    """Of the dataset, if the feed holds that and no more. A feed that is added to has none."""
    options: int | None = None
    """A checksum of the options with which it was written."""
    is_confirmed: bool = True
    """False until the write is known to have taken effect."""


class Positions:
    """What a job has noted of one feed."""

    def __init__(self, job: Dataset, names: list[str], options: Mapping[str, Any]) -> None:
        self.job = job
        self._names = names
        self._options = _checksum(options)
        self._mirrors = options.get("mode") == "overwrite"

    def of_all_feeds(self) -> list[Position]:
        notes = self.job.feed_notes()
        if _NOTE in notes:
            return [Position(**note) for note in notes[_NOTE]]
        return list(_of_format_2(notes))

    def here(self) -> list[Position]:
        """The positions that this feed may have, the latest last."""
        return list(filter(self.is_here, self.of_all_feeds()))

    def is_here(self, position: Position) -> bool:
        return not set(position.names).isdisjoint(self._names)

    def has_same_options(self, position: Position) -> bool:
        return position.options == self._options

    def is_start_of_dataset(self, position: Position) -> bool:
        """Whether none of the records that the feed had then has since changed or gone."""
        return position.revision == self.job.revision

    def at(self, seq: int, mark: dict[str, Any]) -> Position:
        """The position of this feed once it has the records up to ``seq``."""
        revision = self.job.revision if self._mirrors else None
        return Position(self._names, seq, mark, revision, self._options)

    def announce(self, position: Position) -> None:
        """Call this before the write takes effect."""
        self._save([*self.of_all_feeds(), replace(position, is_confirmed=False)])
        self.job.commit(to_disk=True)

    def confirm(self, position: Position) -> None:
        """The feed is at this position, and at no other."""
        others = [other for other in self.of_all_feeds() if not self.is_here(other)]
        self._save([*others, replace(position, names=self._names, is_confirmed=True)])
        self.job.commit()

    def _save(self, positions: list[Position]) -> None:
        self.job.note_feed(_NOTE, list(map(asdict, positions)))


def names_of(path: Path, job: Dataset) -> list[str]:
    """A local file keeps the second name when it is moved together with the job."""
    folder = job.folder.resolve()
    relative = os.path.relpath(path, folder) if path.drive == folder.drive else path
    return [str(path), str(relative)]


def _checksum(options: Mapping[str, Any]) -> int:
    shaping = [options.get(name) or None for name in _SHAPING_OPTIONS]
    return zlib.crc32(json.dumps(shaping, default=_lasting_name).encode())


def _lasting_name(value: object) -> object:
    """The ``repr`` of a function or a set differs from one process to the next."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return getattr(value, "__qualname__", type(value).__qualname__)


def _of_format_2(notes: Mapping[str, Any]) -> Iterator[Position]:
    """Jobs of that format had a kind of note for each kind of feed."""
    for note in notes.get("feeds", ()):
        mark = {name: note[name] for name in ("length", "digest", "stamp")}
        yield Position(note["names"], note["seq"], mark, is_confirmed=note["published"])
    for name, note in notes.items():
        if name.startswith("position of "):
            seq, revision = note
            yield Position([name.removeprefix("position of ")], seq, {}, revision)
        elif name.startswith("batches of "):
            yield Position([name.removeprefix("batches of ")], 0, {"batches": note})
