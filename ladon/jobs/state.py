"""What a job consists of, and the steps by which that changes.

A job has at most one snapshot, which is its dataset, and at most one draft, which a run crawls
into. A draft is published whole, and so becomes the snapshot, or it is discarded.
"""

import enum
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ladon.engine.fields import FieldCounts


class Mode(enum.IntEnum):
    """What a crawl may take from the snapshot. A higher mode takes less."""

    FIRST = 0
    """There is no snapshot to take from."""
    REFRESH = 1
    """Every known leaf, and all that is no longer listed."""
    UPDATE = 2
    """What is proven unchanged."""
    UPDATE_ALL = 3
    """Nothing."""


class Status(enum.StrEnum):
    UNFINISHED = "unfinished"
    """The next run resumes it."""
    REFUSED = "refused"
    """A check refused it. The next run discards it, unless that run accepts it."""
    FAILED = "failed"
    """An error ended it. The next run discards it."""
    PUBLISHED = "published"


@dataclass
class Crawl:
    """One crawl of the site, as a draft or as the snapshot. It may take several runs."""

    number: int
    mode: Mode
    began: float
    code: int | None
    """The fingerprint of the adapter that began it."""
    roots: str
    """A hash of the roots or the plan that it was given."""
    status: Status = Status.UNFINISHED
    is_copy: bool = False
    """It began as a copy of the snapshot, to redo what failed or was left pending there."""
    is_public: bool = False
    """It is a job's first crawl, whose records are shown as they come: none is being replaced."""
    key: list[str] = field(default_factory=list)
    is_incremental: bool = False
    """The plugin has declared that its listings leave out what has not changed."""
    listed_since: bool = False
    """A stage has said that it left older refs out."""
    is_whole: bool = False
    """It came to its end, so what it did not meet is no longer listed."""
    has_work: bool = True
    """Another run could add to it without retrying a failure."""
    samples: dict[str, str] = field(default_factory=dict)
    """A value of each stored class, by which a change to its fields shows before any request."""
    suspects: dict[str, str] = field(default_factory=dict)
    """Fields that look broken."""
    new_leaves: int | None = None
    gone_leaves: int | None = None

    @property
    def is_update(self) -> bool:
        return self.mode >= Mode.UPDATE

    @property
    def keeps_unlisted(self) -> bool:
        """Whether records stay although nothing lists them any more."""
        if self.mode is Mode.REFRESH or self.listed_since or not self.is_whole:
            return True
        return self.is_incremental and self.mode is Mode.UPDATE

    @property
    def pages_accumulate(self) -> bool:
        """Whether a page's rows add to its earlier ones, and do not replace them."""
        if self.mode is Mode.UPDATE_ALL:
            return False
        return self.is_incremental or (self.mode is Mode.REFRESH and bool(self.key))


@dataclass
class JobState:
    snapshot: Crawl | None = None
    draft: Crawl | None = None
    last_number: int = 0
    last_node: int = 0
    """The highest node id in any crawl that was published or discarded."""
    revision: int = 0
    """Rises whenever a record of the dataset is removed or replaced."""
    base: int = 0
    """The number of the snapshot that ``ladon changes`` compares the present one with."""
    base_revision: int = 0
    changes_were_seen: bool = False
    """Whether the run that published the snapshot lived to report it."""
    last_update: float | None = None
    last_update_code: int | None = None
    named_by: list[str] = field(default_factory=list)
    """The key from which the records have their names."""
    may_repeat_keys: bool = False
    """That key is newer than some of the records."""
    fields: FieldCounts = field(default_factory=FieldCounts)
    """Of the snapshot's records."""

    @property
    def latest(self) -> Crawl | None:
        return self.draft or self.snapshot

    @property
    def suspects(self) -> dict[str, str]:
        """Of the latest crawl that has been looked at."""
        crawl = self.draft if self.draft and self.draft.suspects else self.snapshot
        return crawl.suspects if crawl else {}

    @property
    def dataset(self) -> Crawl | None:
        """The crawl whose records readers and feeds see."""
        draft = self.draft
        if draft is not None and draft.is_public and draft.status is Status.UNFINISHED:
            return draft
        return self.snapshot

    @property
    def dataset_number(self) -> int:
        return self.dataset.number if self.dataset else 0

    def begin(self, draft: Crawl) -> None:
        assert self.draft is None
        self.draft = draft
        self.last_number = draft.number

    def refuse(self) -> None:
        assert self.draft is not None
        if self.dataset is self.draft:  # its records leave the dataset again
            self.revision += 1
            self.base_revision = self.revision
        self.draft.status = Status.REFUSED

    def fail(self) -> None:
        """After an error, only a first crawl or a retry is worth resuming."""
        assert self.draft is not None
        if not (self.draft.is_public or self.draft.is_copy):
            self.draft.status = Status.FAILED

    def discard(self) -> None:
        self.draft = None

    def publish(self) -> None:
        draft = self.draft
        assert draft is not None
        if self.snapshot is not None and self.changes_were_seen and not draft.is_copy:
            self.base = self.snapshot.number
            self.base_revision = self.revision
        draft.status = Status.PUBLISHED
        self.snapshot = draft
        self.draft = None
        self.changes_were_seen = False

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> Self:
        data = json.loads(text)
        data["snapshot"] = _crawl(data["snapshot"])
        data["draft"] = _crawl(data["draft"])
        data["fields"] = FieldCounts(**data["fields"])
        return cls(**data)


def _crawl(data: dict[str, Any] | None) -> Crawl | None:
    if data is None:
        return None
    data["mode"] = Mode(data["mode"])
    data["status"] = Status(data["status"])
    return Crawl(**data)
