"""What a runner returns."""

from dataclasses import dataclass, field

from ladon.engine.nodes import Failure
from ladon.engine.report import Report


@dataclass(frozen=True)
class RunResult:
    """One root's outcome. In a job it covers the earlier runs too."""

    record: object
    """The first expander's record."""
    leaves_consumed: int
    """Leaves for which the sink returned."""
    leaves_persisted: int
    """Those of them for which the callback did not raise."""
    leaves_failed: int
    """Leaves for which the sink failed."""
    errors: tuple[str, ...]
    """Each failed branch and leaf as text, the leaves in tree order."""
    failures: tuple[Failure, ...] = field(default=(), compare=False, repr=False)
    """The same with their refs and exceptions."""


@dataclass(frozen=True)
class PluginRunResult:
    """The outcomes of all of a source's roots, in its order, and the sums of their counts."""

    top_refs: tuple[object, ...]
    results: tuple[RunResult, ...]
    leaves_consumed: int
    leaves_persisted: int
    leaves_failed: int
    errors: tuple[str, ...]
    leaves_new: int | None = None
    """After a refresh: leaves that the job had not seen before."""
    leaves_gone: int | None = None
    """After a refresh: leaves that are no longer listed."""
    update: dict[str, int] | None = None
    """After an update: records ``added``, ``changed`` and ``removed``; ``requests_saved``."""
    report: Report | None = field(default=None, compare=False, repr=False)
    """The plugin's own totals, such as the dead links that ``SitePlugin`` met."""
