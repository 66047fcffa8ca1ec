"""What the engine asks of a job, and the answers when there is none."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any, Protocol

from ladon.engine.checks import Totals
from ladon.engine.nodes import NO_ENTRY, Branch, Counts, Entry, Failure, Leaf
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.models import Expansion


class CheckpointStore:
    """Stores nothing. ``ladon.jobs.journal.Journal`` stores everything."""

    last_update: datetime | None = None
    """What ``ladon.last_update()`` gives."""

    def source(self) -> Entry:
        """The entry of the node whose children are the roots."""
        return NO_ENTRY

    def branches(
        self, parent: Entry, refs: Sequence[object], positions: Sequence[int]
    ) -> Iterator[Entry]:
        """An entry for each of these positions among an expansion's ``child_refs``."""
        return repeat(NO_ENTRY, len(positions))

    def followed(self, parent: Entry, ref: object) -> Entry:
        return NO_ENTRY

    def to_do(
        self, branch: Branch, positions: Sequence[int], first: int, counts: Counts
    ) -> Iterator[Leaf]:
        """Those of the branch's leaves at these positions that still need a call.

        They are numbered from ``first``. The others are added to ``counts`` at once.
        """
        refs = branch.leaves
        return (Leaf(refs[at], branch, index) for index, at in enumerate(positions, first))

    def recall(self, branch: Entry) -> Expansion | Exception | None:
        """How a branch's call ends, if that is known without making it."""
        return None

    def expanded(
        self, branch: Entry, ref: object, expansion: Expansion, log: ResponseTracker
    ) -> Expansion:
        """A branch or the source was expanded. Returns the expansion to go on with."""
        return expansion

    def same_expansion(self, branch: Entry, log: ResponseTracker) -> Expansion:
        """A 304 said that the branch's stored expansion still holds."""
        raise NotImplementedError("only a job makes conditional requests")

    def page(self, branch: Entry) -> Entry:
        """The entry of the leaf that stands for a branch's own records."""
        return NO_ENTRY

    def knows_page(self, branch: Entry) -> bool:
        """Whether stored records stand for the branch's own."""
        return False

    def keep_page(self, branch: Entry) -> bool:
        """Take those stored records. Returns whether there are any."""
        return False

    def saved(
        self, leaf: Entry, items: Sequence[object], log: ResponseTracker, *, may_reuse: bool
    ) -> None:
        """A leaf gave these items. With none, it was dropped."""

    def unchanged(self, leaf: Entry, log: ResponseTracker | None) -> bool:
        """A leaf's stored records still hold. Returns whether there are any."""
        return False

    def attach(self, branch: Entry | None, items: Sequence[object]) -> None:
        """Middlewares made these items of a branch's page, or of no node at all."""

    def skipped(self, branch: Entry, log: ResponseTracker) -> None:
        """A branch's request was filtered out."""

    def failed(self, node: Entry, failure: Failure, log: ResponseTracker) -> None:
        """A branch or leaf failed."""

    def postponed(self, node: Entry, reason: Failure, log: ResponseTracker) -> None:
        """A branch or leaf is left for a later run."""


class OpenJob(Protocol):
    """``ladon.jobs.job.Job``, as far as the lifecycle uses it."""

    @property
    def journal(self) -> CheckpointStore: ...

    @property
    def resumed_update(self) -> datetime | None: ...

    @property
    def will_resume(self) -> bool: ...

    def publish(self, passes: Callable[[Totals], bool], *, is_cut_off: bool) -> Totals: ...

    def refuse(self) -> None: ...

    def fail(self) -> None: ...

    def totals(self) -> Totals: ...

    def remembered(self, name: str) -> Any: ...

    def remember(self, name: str, value: object) -> None: ...

    def close(self, outcome: str, message: str | None) -> None: ...
