"""A plugin's own account of a run, which the summary shows beside the engine's counts."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Report(Protocol):
    """Totals over the ``record`` of every expansion.

    It lives in the process that runs the traversal, and also gets the expansions that workers
    made or that a job reused. So it is whole where counters in the plugin would not be.
    """

    def add(self, ref: object, record: object, found_on: object) -> None:
        """``found_on`` is the ref whose expansion followed this one, or ``None``."""

    def lines(self) -> Sequence[str]:
        """The totals, for people."""

    def facts(self) -> Mapping[str, object]:
        """The totals, as JSON values."""


def start_report(plugin: object) -> Report | None:
    """A new report from the plugin's ``start_report`` method, if it has one."""
    start = getattr(plugin, "start_report", None)
    return start() if callable(start) else None
