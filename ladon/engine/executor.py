"""Runs one stage call and classifies how it ended. Every interface calls adapters through this."""

import enum
from asyncio import CancelledError
from collections.abc import Sequence
from typing import Any

from ladon.base.errors import FatalCallError
from ladon.engine.stages import Stage, WrongTypeError
from ladon.networking.tracker import TRACKER, ResponseTracker
from ladon.plugins import errors

_BRANCH_ERRORS = (errors.PartialExpansionError, errors.ChildListUnavailableError)
_ALWAYS_FATAL = (
    errors.ExpansionNotReadyError,
    errors.AssetDownloadError,
    FatalCallError,
    WrongTypeError,
    SystemExit,  # left to end the event loop, it would lose records and exit with 0
)


class Ending(enum.Enum):
    RETURNED = "returned"
    """``value`` is an ``Expansion``, or a sink's records."""
    SKIPPED = "skipped"
    """The user's Scrapy components filtered its request out."""
    POSTPONED = "postponed"
    """Its host is down, so it is left for a later run."""
    FAILED = "failed"
    FATAL = "fatal"


class StageCall(ResponseTracker):
    """One call of a stage. ``level`` counts the expanders above it."""

    ending = Ending.RETURNED
    value: Any = None
    error: BaseException
    failed_in: str | None = None
    """The part of Scrapy that raised ``error``, unless the stage did."""
    has_ended = False
    given: Sequence[object] | None = None
    """Its records as the spider middlewares got them."""
    items: Sequence[object] = ()
    """The items that came out of those middlewares."""
    resend: Any = None
    """The request of a ``Rerun``, to be sent when the stage asks for that page."""

    def __init__(self, stage: Stage, ref: object, level: int = 0, response: Any = None) -> None:
        super().__init__()
        self.stage, self.role, self.ref, self.level = stage, stage.role, ref, level
        self.response = response
        """Under the spider, its latest response, or else the one that its ref came from."""


class Rerun(BaseException):
    """A spider middleware wants a page fetched again, so the call must be made again."""

    def __init__(self, request: object) -> None:
        self.request = request


class StageExecutor:
    abandoned = False
    """Set when the calls under way are being cancelled. Nothing that they give is then taken."""

    async def run(self, call: StageCall) -> None:
        TRACKER.set(call)
        try:
            call.value = await call.stage.run(call.ref)
            if problem := call.error_page():
                raise errors.unavailable_error()(problem)
            if call.filtered and not call.got_data:
                call.ending = Ending.SKIPPED
        except (Exception, SystemExit) as error:
            call.error, call.ending = error, _classify(call, error)
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # a Rust library's, which is no Exception
                raise
            call.error, call.ending = error, _classify(call, error)
        finally:
            TRACKER.set(None)
        if self.abandoned:  # the stage has swallowed its cancellation
            raise CancelledError


def _classify(call: StageCall, error: BaseException) -> Ending:
    if isinstance(error, _ALWAYS_FATAL):
        return Ending.FATAL
    if call.unsent and call.role != "discover":
        return Ending.POSTPONED
    if call.filtered:
        return Ending.SKIPPED
    if call.role == "consume":
        return Ending.FATAL if isinstance(error, _BRANCH_ERRORS) else Ending.FAILED
    return Ending.FAILED if call.level and isinstance(error, _BRANCH_ERRORS) else Ending.FATAL
