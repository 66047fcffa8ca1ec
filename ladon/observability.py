"""A record of why a multi-source sink chose what it chose."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, runtime_checkable


@dataclass(frozen=True)
class DecisionEvent:
    """One step of ``resolve_multi``: what became of a source, or of its data."""

    run_id: str
    timestamp: datetime
    ref: str
    source: str | None
    event: str
    reason: str
    metadata: dict[str, Any] = field(default_factory=dict)


@runtime_checkable
class DecisionTracker(Protocol):
    """Is told of each step of a ``MultiSourceSink``."""

    def record(self, event: DecisionEvent) -> None:
        """Take one event. An exception is only logged."""


class NullDecisionTracker:
    """A tracker that keeps nothing."""

    def record(self, event: DecisionEvent) -> None:
        """Keep nothing."""
