"""The mark of a file: a digest of its content.

A file whose content begins with a marked one has that position's records, under whatever name it
is found and whatever others have added since.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ladon_scrapy.feeds.positions import Dataset, Position

SHRUNK = "it has shrunk or been edited since the job wrote it, so what it lacks is unknown"


class Stamp(NamedTuple):
    """What changes whenever a file does, and stays when it is moved."""

    size: int
    version: int | str


def mark_of(content: Iterable[bytes], closing_length: int) -> dict[str, Any]:
    digest = hashlib.sha256()
    length = 0
    closing = b""
    for chunk in content:
        chunk = closing + chunk
        end = max(0, len(chunk) - closing_length)
        digest.update(chunk[:end])
        length += end
        closing = chunk[end:]
    return {"length": length, "digest": digest.hexdigest()}


def matching(positions: list[Position], content: Iterable[bytes]) -> list[Position]:
    """The positions with whose marked content this content begins."""
    marked = [position for position in positions if position.mark.get("length") and position.seq]
    found = set(_digests(content, [position.mark["length"] for position in marked]))
    return [p for p in marked if (p.mark["length"], p.mark["digest"]) in found]


def _digests(chunks: Iterable[bytes], lengths: Iterable[int]) -> Iterator[tuple[int, str]]:
    """The digest of the first so many bytes, for each length that the chunks reach."""
    digest = hashlib.sha256()
    seen = 0
    wanted = sorted(set(lengths), reverse=True)
    for chunk in chunks:
        while wanted and wanted[-1] - seen <= len(chunk):
            size = wanted.pop() - seen
            digest.update(chunk[:size])
            chunk = chunk[size:]
            seen += size
            yield seen, digest.hexdigest()
        if not wanted:
            return
        digest.update(chunk)
        seen += len(chunk)


def seq_in_format_1(job: Dataset, path: Path, stamp: Stamp) -> int:
    """Jobs of format 1 noted a count of records and a stamp, under the file's path."""
    notes = {name: note for name, note in job.feed_notes().items() if name.startswith("feed ")}
    note = notes.get(f"feed {path}")
    if note is None:  # it may have been moved
        states = list(notes.values())
        states += [state["intent"]["after"] for state in states if "intent" in state]
        return max((s["records"] for s in states if s["stamp"] == list(stamp)), default=0)
    intent = note.get("intent")
    if intent and not Path(intent["draft"]).exists() and list(stamp) != intent["replaces"]:
        note = intent["after"]
    if note["records"] and stamp.size < note["stamp"][0]:
        raise ValueError(SHRUNK)
    return int(note["records"])


def forget_format_1(job: Dataset, path: Path) -> None:
    if f"feed {path}" not in job.feed_notes():
        return
    job.note_feed(f"feed {path}", None)
    job.commit()
    for suffix in ("part", "whole"):
        path.with_name(f".{path.name[:100]}.{job.id}.{suffix}").unlink(missing_ok=True)
