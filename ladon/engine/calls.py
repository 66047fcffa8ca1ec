"""What a stage is asked, and how its call ended.

What the call got from the network in between is in ``ladon.networking.tracker``. Both classes are
named tuples, which cost a third of a frozen dataclass to make.
"""

import enum
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ladon.base.errors import FatalCallError
from ladon.engine.stages import Stage, WrongTypeError
from ladon.networking.tracker import ResponseTracker
from ladon.networking.validators import Validator
from ladon.plugins import errors
from ladon.plugins.models import Expansion

BRANCH_ERRORS = (errors.PartialExpansionError, errors.ChildListUnavailableError)
ALWAYS_FATAL = (
    errors.ExpansionNotReadyError,
    errors.AssetDownloadError,
    errors.SessionExpiredError,  # unless logging in again helps
    FatalCallError,
    WrongTypeError,
    SystemExit,  # left to end the event loop, it would lose records and exit with 0
)


class Ending(enum.Enum):
    RETURNED = "returned"
    """The stage gave an expansion or records."""
    UNCHANGED = "unchanged"
    """A 304 said that what an earlier run made of the page still holds."""
    SKIPPED = "skipped"
    """The user's Scrapy components filtered its request out."""
    POSTPONED = "postponed"
    """Its host is down, blocks us or asks for a long wait, so it is left for a later run."""
    FAILED = "failed"
    FATAL = "fatal"


class StageCall(NamedTuple):
    """One call to make. It may take several attempts, each with a log of its own."""

    stage: Stage
    ref: object
    response: object = None
    """Under the spider, the response that the ref came from."""
    validator: Validator | None = None
    """What an earlier run stored for the call's one request, which is then conditional."""
    survives: tuple[type[BaseException], ...] = ()
    """The errors of an expander that fail only its branch."""
    takes_records: bool = False
    """Whether the ``records`` of an expansion are wanted."""
    takes_all_follow: bool = False
    """Whether all of ``follow`` is wanted. A worker otherwise leaves out refs already followed."""
    last_update: datetime | None = None
    """When the job's last published run with no failure began."""


class CallResult(NamedTuple):
    """How a call ended."""

    ending: Ending
    log: ResponseTracker
    """The responses of its last attempt."""
    records: Sequence[object] = ()
    """A sink's records, or those of an expansion if the call takes them."""
    expansion: Expansion | None = None
    """What a source or an expander returned."""
    error: BaseException | None = None
    failed_in: str | None = None
    """The part of Scrapy that raised ``error``, unless the stage did."""
    response: object = None
    """Under the spider, the call's latest response, or else the one that its ref came from."""
    extras: Sequence[object] = ()
    """The items that spider middlewares added."""
    open_leaf: object = None
    """What spider middlewares have made of the records so far. Only the spider reads it."""

    def exception(self) -> BaseException:
        """The error of a call that is known to have one."""
        assert self.error is not None
        return self.error


def returned(call: StageCall, log: ResponseTracker, expansion: Expansion) -> CallResult:
    """The result of a source or an expander that gave this."""
    records = expansion.records if call.takes_records else ()
    return CallResult(Ending.RETURNED, log, records, expansion)


def raised(call: StageCall, log: ResponseTracker, error: BaseException) -> CallResult:
    """The result of a stage that raised this."""
    return CallResult(_ending_of(call, log, error), log, error=error)


def _ending_of(call: StageCall, log: ResponseTracker, error: BaseException) -> Ending:
    role = call.stage.role
    if isinstance(error, ALWAYS_FATAL):
        return Ending.FATAL
    if log.obstacle is not None and role in ("expand", "consume"):
        return Ending.POSTPONED
    if log.filtered and role != "start_session":
        return Ending.SKIPPED
    if role == "consume":
        return Ending.FATAL if isinstance(error, BRANCH_ERRORS) else Ending.FAILED
    return Ending.FAILED if isinstance(error, call.survives) else Ending.FATAL
