"""One host's circuit breaker."""

import enum
import time


class CircuitState(enum.Enum):
    """Whether a host's circuit breaker lets calls through."""

    CLOSED = "closed"
    """All calls go out."""
    OPEN = "open"
    """No call goes out."""
    HALF_OPEN = "half_open"
    """One call has gone out, to see whether the host has recovered."""


class CircuitBreaker:
    """Opens after ``threshold`` failed calls in a row, and probes after ``recovery`` seconds."""

    def __init__(self, threshold: int, recovery: float) -> None:
        self.state = CircuitState.CLOSED
        self._threshold = threshold
        self._recovery = recovery
        self._failures = 0
        self._opened_at = 0.0
        self._probe: object = None

    def admit(self, call: object) -> bool:
        """Whether the call may go out. An admitted call must be passed to ``conclude``."""
        if self.state is CircuitState.CLOSED:
            return True
        if self._probe is not None or time.monotonic() - self._opened_at < self._recovery:
            return False
        self.state, self._probe = CircuitState.HALF_OPEN, call
        return True

    def conclude(self, call: object, failed: bool | None) -> None:
        """Count a whole call. ``None`` is for one that says nothing about the host."""
        if self.state is not CircuitState.CLOSED and call is not self._probe:
            return  # it was admitted before the circuit opened
        self._probe = None
        if failed is False:
            self.state, self._failures = CircuitState.CLOSED, 0
        elif failed:
            self._failures += 1
            if self._failures >= self._threshold:
                self.state, self._opened_at = CircuitState.OPEN, time.monotonic()
