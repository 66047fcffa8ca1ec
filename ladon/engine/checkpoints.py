"""What the traversal asks of a job's journal, and the answers when there is no job."""

from collections.abc import Iterator, Sequence

from ladon.engine.nodes import Branch, Failure, Leaf
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.models import Expansion

TRUNK = 0
"""The id of the node whose children are the roots."""


class CheckpointStore:
    """Remembers nothing. ``ladon.jobs.journal.Journal`` remembers everything."""

    def recall(self, node: int) -> Expansion | Exception | None:
        """How the node's expansion ended in an earlier run, unless it is still to do."""
        return None

    def expanded(
        self, node: int, expansion: Expansion, leaves: bool, seen: ResponseTracker
    ) -> None:
        """A node was expanded, into leaves or into branches."""

    def child_ids(self, node: int, count: int) -> Sequence[int]:
        """The ids of an expanded node's children, in order."""
        return range(count)

    def to_do(self, branch: Branch, first: int, count: int) -> tuple[int, Iterator[Leaf]]:
        """How many and which of the branch's first ``count`` leaves no earlier run has settled.

        They are numbered from ``first``. The settled ones are added to their root's results.
        """
        refs = branch.leaves
        return count, (Leaf(refs[i], branch, first + i, 0) for i in range(count))

    def saved(self, leaf: int, items: Sequence[object], seen: ResponseTracker) -> None:
        """A leaf gave these items. None at all means that it was dropped."""

    def failed(self, node: int, failure: Failure, seen: ResponseTracker) -> None:
        """A branch or leaf failed."""
