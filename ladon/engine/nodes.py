"""The nodes of a crawl, and what is counted about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ladon.base.text import redact
from ladon.networking.validators import Validator


@dataclass(frozen=True)
class Failure:
    """A branch or leaf that failed."""

    ref: object
    stage: str
    """One of expand, consume, callback, middleware, pipeline, key, export and store."""
    exception: BaseException
    index: int | None = None
    """The leaf's number within its root. ``None`` for a branch."""

    def __str__(self) -> str:
        if self.stage == "expand":
            return redact(f"expander branch '{self.ref}': {self.exception}")
        return redact(f"ref[{self.index}] {self.stage} failed: {self.exception}")


@dataclass(slots=True)
class Counts:
    """planned = saved + failed + dropped + pending, in leaves."""

    planned: int = 0
    saved: int = 0
    failed: int = 0
    dropped: int = 0
    unconsumed: int = 0
    """Those of the failed leaves for which the sink gave no record."""
    failed_branches: int = 0
    skipped_branches: int = 0

    @property
    def pending(self) -> int:
        return self.planned - self.saved - self.failed - self.dropped

    @property
    def consumed(self) -> int:
        return self.saved + self.dropped + self.failed - self.unconsumed

    def by_name(self) -> dict[str, int]:
        names = ("planned", "saved", "failed", "dropped", "pending", "failed_branches")
        return {name: getattr(self, name) for name in names}

    def add(self, other: Counts) -> None:
        self.planned += other.planned
        self.saved += other.saved
        self.failed += other.failed
        self.dropped += other.dropped
        self.unconsumed += other.unconsumed
        self.failed_branches += other.failed_branches
        self.skipped_branches += other.skipped_branches


@dataclass(slots=True, eq=False)
class Entry:
    """What a job knows about a branch or a leaf before its call. A job's own class adds more."""

    validator: Validator | None = None
    """What makes the call's one request conditional."""
    stands: bool = False
    """Whether a stored result stands, so that no call is needed."""


NO_ENTRY = Entry()


@dataclass(slots=True, eq=False)
class Root:
    """One top ref's share of the run."""

    index: int
    record: object = None
    counts: Counts = field(default_factory=Counts)
    failures: list[Failure] = field(default_factory=list)
    unplanned: list[Subtree] = field(default_factory=list)
    """Its followed subtrees that have begun, oldest first, where their order matters."""


@dataclass(slots=True, eq=False)
class Subtree:
    """A root or a followed ref with its child branches. All are expanded before a leaf starts."""

    root: Root
    depth: int = 0
    """How many followed refs lead to it from the root."""
    distance: int = 0
    """The sum of their ``steps``, which is what ``max_depth`` limits."""
    branches: list[Branch] = field(default_factory=list)
    """The latest level."""
    top: Branch | None = None
    unexpanded: int = 1


@dataclass(slots=True, eq=False)
class Branch:
    """A ref for the expander at ``level``."""

    ref: object
    subtree: Subtree
    level: int
    entry: Entry
    response: object = None
    """The response that its ref came from; once it is expanded, that its children came from."""
    record: object = None
    branches: Sequence[Branch] = ()
    leaves: Sequence[object] = ()
    follow: Sequence[object] = ()
    failure: Failure | None = None
    host: str = ""
    found_on: object = None
    """If it is a followed ref, the ref whose expansion had it."""
    listing: int = 0
    """The number of the followed listing that it is a page of, or 0."""


@dataclass(slots=True, eq=False)
class Leaf:
    """A ref for the sink, ``index``-th in tree order within its root.

    A page that gives ``records`` is a leaf too, with its branch's ref.
    """

    ref: object
    parent: Branch
    index: int
    entry: Entry = NO_ENTRY
    records: int = 0
    """How many records its call gave."""
    host: str = ""
