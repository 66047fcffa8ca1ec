"""The errors that are the user's to mend, and how any error is told."""

import difflib
from collections.abc import Iterable

from ladon.jobs.database import JobError
from ladon.networking.urls import redact
from ladon.plan import PlanError
from ladon.traversal.outlet import error_type, format_traceback, is_expected
from ladon.traversal.stages import WrongTypeError


class UsageError(ValueError):
    """An argument or a setting asks for something that cannot work."""


class MissingExtraError(ImportError):
    """A feature needs a package that is not installed."""


class FeedError(Exception):
    """A feed cannot be written."""


class FleetError(Exception):
    """The cluster cannot do the work."""


SELF_EXPLAINING = (
    FeedError,
    FleetError,
    JobError,
    MissingExtraError,
    PlanError,
    UsageError,
    WrongTypeError,
)


def describe(error: BaseException) -> str:
    """One line for what is understood, and the traceback for a bug."""
    if isinstance(error, SELF_EXPLAINING):
        return redact(str(error))
    line = redact(f"{error_type(error)}: {error}")
    return line if is_expected(error) else f"{line}\n{format_traceback(error)}"


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = sorted(known)
    close = difflib.get_close_matches(word.lower(), known, 1) or difflib.get_close_matches(
        word, known, 1
    )
    return f"; did you mean {close[0]!r}?" if close else f"; known are {', '.join(known)}"
