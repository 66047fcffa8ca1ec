"""Which of a job's records a local file has.

The job notes a digest of the file's content with each write. A file whose content begins with a
noted one has the records up to that note's ``seq``, under whatever name it is found and whatever
others have added since. The note is saved before the file is replaced, so a kill between the two
leaves a note that nothing matches.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ladon.jobs import database, queries
from ladon.jobs.job import Job

Note = dict[str, Any]
_FACT = "feeds"
_SHRUNK = "it has shrunk or been edited since the job wrote it, so what it lacks is unknown"


def stamp(path: Path) -> list[int] | None:
    """What changes whenever a file does, and stays when it is moved."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _digests(chunks: Iterable[bytes], lengths: Iterable[int]) -> Iterator[tuple[int, str]]:
    """The digest of the first so many bytes, for each length that the chunks reach."""
    digest, seen, wanted = hashlib.sha256(), 0, sorted(set(lengths), reverse=True)
    for chunk in chunks:
        while wanted and (size := wanted[-1] - seen) <= len(chunk):
            digest.update(chunk[:size])
            chunk, seen = chunk[size:], wanted.pop()
            yield seen, digest.hexdigest()
        if not wanted:
            return
        digest.update(chunk)
        seen += len(chunk)


class FilePosition:
    def __init__(
        self,
        job: Job,
        path: Path,
        content: Callable[[Path], Iterable[bytes]],
        closing_length: int,
        options_checksum: int,
    ) -> None:
        self._job, self._path = job, path
        self._content, self._closing_length = content, closing_length
        self._options = options_checksum
        folder = job.folder.resolve()
        relative = os.path.relpath(path, folder) if path.drive == folder.drive else path
        self._names = [str(path), str(relative)]

    def _notes(self) -> list[Note]:
        return self._job.fact(_FACT) or []

    def _is_here(self, note: Note) -> bool:
        return not set(note["names"]).isdisjoint(self._names)

    def _made_with(self) -> list[int]:
        return [self._options, self._job.revision]

    def if_unchanged(self) -> int:
        """The position of a file that is just what writing it anew would give so far; else 0."""
        now = stamp(self._path), self._made_with()
        here = filter(self._is_here, self._notes())
        return max((n["seq"] for n in here if (n["stamp"], n["made_with"]) == now), default=0)

    def find(self) -> int:
        """The position of a file that holds data. Raises ``ValueError`` if it is unknown."""
        notes = self._notes()
        found = set(_digests(self._content(self._path), [n["length"] for n in notes]))
        if matches := [n for n in notes if (n["length"], n["digest"]) in found]:
            best = max(matches, key=lambda n: (n["length"], self._is_here(n), n["seq"]))
            seq: int = best["seq"]
            if not (self._is_here(best) and best["published"]):
                self._keep(best | {"names": self._names})
        elif any(self._is_here(note) and note["published"] for note in notes):
            raise ValueError(_SHRUNK)
        elif seq := self._from_version_1():
            note = self._describe(self._path, seq) | {"made_with": None}
            if note["length"]:  # a Parquet file has no content to note until it is written again
                self._keep(note)
        return seq

    def replace(self, draft: Path, seq: int, publish: Callable[[], None]) -> None:
        """Call ``publish``, which makes the file a draft that has the records up to ``seq``."""
        note = self._describe(draft, seq)
        if seq and note["length"]:
            self._job.note(**{_FACT: [*self._notes(), note | {"published": False}]})
            self._job.commit(to_disk=True)
        publish()
        self._keep(note)

    def _keep(self, note: Note) -> None:
        notes = [other for other in self._notes() if not self._is_here(other)]
        notes += [note | {"published": True}] if note["seq"] and note["length"] else []
        self._job.note(**{_FACT: notes, f"feed {self._path}": None})
        self._job.commit()
        for suffix in ("part", "whole"):  # the drafts of version 1
            name = f".{self._path.name[:100]}.{self._job.id}.{suffix}"
            if os.path.exists(draft := self._path.with_name(name)):
                draft.unlink()

    def _describe(self, path: Path, seq: int) -> Note:
        digest, length, held = hashlib.sha256(), 0, b""
        for chunk in self._content(path):
            chunk = held + chunk
            end = max(0, len(chunk) - self._closing_length)
            digest.update(chunk[:end])
            length, held = length + end, chunk[end:]
        facts = {"length": length, "digest": digest.hexdigest(), "stamp": stamp(path)}
        return {"names": self._names, "seq": seq, "made_with": self._made_with(), **facts}

    def _from_version_1(self) -> int:
        """Version 1 noted a count of records and a stamp, under the file's path."""
        folder = self._job.folder
        with database.explained(folder), closing(database.connect(folder)) as db:
            names = db.execute("SELECT name FROM facts WHERE name LIKE 'feed %'").fetchall()
            notes = {name[5:]: queries.fact(db, name) for (name,) in names}
        now = stamp(self._path)
        assert now is not None
        if not (note := notes.get(str(self._path))):  # it may have been moved
            states = [*filter(None, notes.values())]
            states += [note["intent"]["after"] for note in states if "intent" in note]
            return max((note["records"] for note in states if note["stamp"] == now), default=0)
        intent = note.get("intent")
        if intent and not Path(intent["draft"]).exists() and now != intent["replaces"]:
            note = intent["after"]
        if note["records"] and now[0] < note["stamp"][0]:
            raise ValueError(_SHRUNK)
        return int(note["records"])
