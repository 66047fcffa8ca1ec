"""What the engine asks of a job, and the answers when there is none."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ladon.engine.checks import Totals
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
        self, branch: Branch | None, expansion: Expansion, seen: ResponseTracker
    ) -> Expansion:
        """A branch was expanded, or else the source. Returns the expansion to go on with."""
        return expansion

    def followed(self, parent: int, level: int, ref: object) -> int:
        """The id of a followed ref's node."""
        return 0

    def earlier_page(self, node: int) -> bool | None:
        """Whether an earlier run saved a branch's own records or dropped them, if either."""
        return None

    def page(self, node: int) -> int:
        """The id of the leaf that stands for a branch's own records."""
        return 0

    def place_keyed(self, branch: Branch) -> None:
        """Of the branch's leaves, some of which have keys, these are the ones to consume."""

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
        """A leaf gave these items. With none, it was dropped."""

    def skipped(self, node: int, seen: ResponseTracker) -> None:
        """A branch's request was filtered out."""

    def unchanged(self, leaf: int, seen: ResponseTracker) -> None:
        """A leaf's stored records still hold."""

    def attach(self, node: int | None, items: Sequence[object]) -> None:
        """Middlewares made these items of a branch's page, or of no node at all."""

    def failed(self, node: int, failure: Failure, seen: ResponseTracker) -> None:
        """A branch or leaf failed."""


class OpenJob(Protocol):
    """``ladon.jobs.job.Job``, as far as the lifecycle uses it."""

    @property
    def journal(self) -> CheckpointStore: ...

    def finish(self, judge: Callable[[Totals], bool] | None) -> Totals: ...

    def close(self, outcome: str, message: str | None, *, complete: bool, listed: bool) -> None: ...
