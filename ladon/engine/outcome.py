"""How a run ended, in one word."""

import enum

from ladon.engine.nodes import Counts
from ladon.plugins.errors import ExpansionNotReadyError

ERRORS = (Exception, SystemExit)
"""An adapter's sys.exit() is one too. Left to end the loop, it would lose records and exit 0."""


class Outcome(enum.StrEnum):
    FINISHED = "finished"
    PARTIAL = "partial"
    NOT_READY = "not_ready"
    FATAL = "fatal"
    BAD_USAGE = "bad_usage"
    INTERRUPTED = "interrupted"

    @classmethod
    def of(cls, tally: Counts, fatal: BaseException | None, complete: bool) -> "Outcome":
        if isinstance(fatal, ExpansionNotReadyError):
            return cls.NOT_READY
        if isinstance(fatal, ERRORS):
            return cls.FATAL
        if not complete:
            return cls.INTERRUPTED
        return cls.PARTIAL if tally.failed or tally.failed_branches else cls.FINISHED
