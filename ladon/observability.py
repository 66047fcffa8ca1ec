"""A record of why a multi-source sink chose what it chose."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, runtime_checkable


@dataclass(frozen=True)
class DecisionEvent:
    run_id: str
    timestamp: datetime
    ref: str
    source: str | None
    event: str
    reason: str
    metadata: dict[str, Any] = field(default_factory=dict)


@runtime_checkable
class DecisionTracker(Protocol):
    def record(self, event: DecisionEvent) -> None: ...


class NullDecisionTracker:
    def record(self, event: DecisionEvent) -> None:
        """Keep nothing."""
