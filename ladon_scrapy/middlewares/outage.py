"""Tells a host that is down from a few pages that fail, and how long to wait for it."""

import logging
from time import monotonic

from ladon_scrapy.downloader.pacing import Slot

logger = logging.getLogger(__name__)

EVIDENCE = 5
"""A host is down when this many calls in a row fail at their first attempt."""
HOPELESS = 32
"""Once patience has run out, a host is dead when this many more calls fail in a row."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


class Outage:
    """A host's failures since its last success.

    Down, it gets one request at a time, after growing pauses, and those cost no call its retries.
    When patience runs out, each call gets one attempt: the failures may be the pages' own. Dead,
    it gets one call in a while, and the others fail unsent.
    """

    def __init__(self, name: str, host: Slot, patience: float) -> None:
        self._name, self._host, self._patience = name, host, patience
        self._first_failures = self._late_failures = 0
        self._down_since: float | None = None
        self._pause = _FIRST_PAUSE
        self._next_probe = 0.0

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    @property
    def is_waited_for(self) -> bool:
        return self._down_since is not None and monotonic() - self._down_since < self._patience

    def failed(self, *, first_attempt: bool, conclusive: bool, answered_500: bool) -> None:
        """Count a failed attempt. A conclusive one shows by itself that the host is down."""
        self._first_failures += first_attempt
        if not self.is_down and (conclusive or self._first_failures >= EVIDENCE):
            self._down_since = monotonic()
        self._host.probing = self.is_waited_for
        if not self.is_waited_for:
            # A 500 is quick and often one page's fault, so it never condemns the other pages.
            self._late_failures += self.is_down and not answered_500
        elif self._host.paused_until <= monotonic():
            if self._pause == 4 * _FIRST_PAUSE:
                logger.warning(
                    "%s is failing; waiting up to %g s for it (LADON_OUTAGE_PATIENCE)",
                    self._name,
                    self._patience,
                )
            self._host.pause(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def refuses(self) -> bool:
        if self._late_failures < HOPELESS:
            return False
        if monotonic() < self._next_probe:
            return True
        self._next_probe = monotonic() + _LONGEST_PAUSE
        return False

    def end(self) -> None:
        self._host.probing = False
        if self._pause > 4 * _FIRST_PAUSE:
            logger.info("%s answers again", self._name)
