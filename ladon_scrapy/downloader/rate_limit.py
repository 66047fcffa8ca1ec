"""The rate that a host allows, as learnt from its refusals and from the quota that it reports."""

from math import inf
from time import monotonic

_WIDENING, _WIDENING_IN_A_RUN = 1.4, 2.0
_DECAY, _FASTEST_DECAY = 0.007, 0.3
_SHORTEST, _LONGEST = 0.001, 30.0
_LONGEST_ON_FIRST_RUN = 0.25
_UNKNOWN_WINDOW = 60.0
_STREAK, _REFUSALS_WITHOUT_STREAK = 4, 32


class RateLimit:
    """A refusal widens ``interval``. Accepted requests narrow it, each by more than the last.

    Two bounds keep refusals that have nothing to do with our rate from widening it without end.
    A run of refusals may be an outage, so it can only double the interval, or raise it to a
    quarter of a second. And a rate that the host accepts right after a refusal, when any burst
    allowance is used up, is within its limit, so there is no need to go much slower than that.

    All times are those at which requests were sent.
    """

    def __init__(self) -> None:
        self.interval = 0.0
        self._widened_at = self._refused_at = -inf
        self._accepted_in_a_row = self._refused_in_a_row = 0
        self._refused_since_streak = 0
        self._before_run = 0.0
        self._sufficient = inf

    def accepted(self, sent: float) -> None:
        if not self.interval or sent < self._refused_at:
            return
        self._refused_in_a_row = 0
        count = self._accepted_in_a_row = self._accepted_in_a_row + 1
        if count > 2:  # the first may have been due just after the refusal
            self._sufficient = min(self._sufficient, (sent - self._refused_at) / (count - 1))
        if count >= _STREAK:
            self._refused_since_streak = 0
        self.interval *= 1 - min(_DECAY * count, _FASTEST_DECAY)
        if self.interval < _SHORTEST:
            self.reset()

    def refused(self, sent: float, gap: float, now: float) -> None:
        """``gap`` is the recent average time between requests, from which a first step starts."""
        if not self._refused_in_a_row:
            self._before_run = self.interval
        self._refused_at = max(self._refused_at, sent)
        self._accepted_in_a_row = 0
        if sent < self._widened_at:
            return  # it left at the earlier rate
        self._widened_at = now
        self._refused_in_a_row += 1
        self._refused_since_streak += 1
        if self._refused_since_streak > _REFUSALS_WITHOUT_STREAK:  # the limit has become stricter
            self._sufficient = max(self._sufficient, self.interval)
        step = _WIDENING if self._refused_in_a_row == 1 else _WIDENING_IN_A_RUN
        self.interval = min(
            step * max(self.interval or gap, _SHORTEST),
            max(2 * self._before_run, _LONGEST_ON_FIRST_RUN),
            max(1.2 * self._sufficient, self.interval),
            _LONGEST,
        )

    def reset(self) -> None:
        self.interval, self._sufficient, self._refused_in_a_row = 0.0, inf, 0


class Allowance:
    """How many requests are left of a host's quota, so that no more than those are under way.

    Whatever the host has counted since its lowest report is still under way, or it would have
    reported less.
    """

    def __init__(self) -> None:
        self.left = inf
        """At least 1, since it takes a request to learn of a new quota."""
        self._noted_at = self._expires = -inf

    def note(self, remaining: int, reset: float | None, sent: float) -> None:
        """Answers overtake each other, so a rise counts only if it was asked for later."""
        if remaining <= self.left or sent > self._noted_at:
            self.left = max(remaining, 1)
            self._noted_at = monotonic()
            self._expires = self._noted_at + (_UNKNOWN_WINDOW if reset is None else reset)

    def expire(self) -> None:
        if monotonic() > self._expires:
            self.left = inf
