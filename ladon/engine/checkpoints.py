"""What the engine asks of a job, and the answers when there is none."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ladon.engine.nodes import Branch, Counts, Failure, Leaf
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.models import Expansion

SOURCE = 0
"""The id of the node whose children are the roots."""


class CheckpointStore:
    """Stores nothing. ``ladon.jobs.journal.Journal`` stores everything."""

    def recall(self, node: int) -> Expansion | Exception | None:
        """How the node's expansion ended in an earlier run, unless it is to be made (again)."""
        return None

    def expanded(
        self, node: int, expansion: Expansion, leaves: bool, seen: ResponseTracker
    ) -> Expansion:
        """A node was expanded, into leaves or branches. Returns the expansion to go on with."""
        return expansion

    def child_ids(self, node: int, count: int) -> Sequence[int]:
        """The ids of an expanded node's children, in order."""
        return range(count)

    def to_do(self, branch: Branch, first: int, count: int, counts: Counts) -> Iterator[Leaf]:
        """Those of the branch's first ``count`` leaves that no earlier run has settled.

        They are numbered from ``first``. The settled ones are added to ``counts`` at once.
        """
        refs = branch.leaves
        return (Leaf(refs[i], branch, first + i, 0) for i in range(count))

    def saved(self, node: int, items: Sequence[object], seen: ResponseTracker) -> None:
        """A leaf gave these items. With none, a leaf was dropped or a branch skipped."""

    def attach(self, node: int | None, items: Sequence[object]) -> None:
        """Middlewares made these items of a branch's page, or of no node at all."""

    def failed(self, node: int, failure: Failure, seen: ResponseTracker) -> None:
        """A branch or leaf failed."""


class OpenJob(Protocol):
    """``ladon.jobs.job.Job``, as far as the lifecycle uses it."""

    @property
    def journal(self) -> CheckpointStore: ...

    def totals(self) -> tuple[Counts, tuple[int, int] | None]: ...

    def close(self, outcome: str, message: str | None, *, complete: bool) -> None: ...
