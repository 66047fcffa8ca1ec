"""The errors that the user can fix from their message alone."""

import difflib
from collections.abc import Iterable


class ExplainedError(Exception):
    """Its message says all that the user needs, so it is shown without a traceback."""


class UsageError(ExplainedError, ValueError):
    """An argument or a setting asks for something that cannot work."""


class MissingExtraError(ExplainedError, ImportError):
    """A feature needs a package that is not installed."""


class FatalCallError(ExplainedError):
    """A request failed in a way that every later one would too, so the run ends."""


class FeedError(ExplainedError):
    """A feed cannot be written."""


class ClusterError(ExplainedError):
    """The cluster cannot do the work."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = sorted(known)
    close = difflib.get_close_matches(word.lower(), known, 1) or difflib.get_close_matches(
        word, known, 1
    )
    return f"; did you mean {close[0]!r}?" if close else f"; known are {', '.join(known)}"
