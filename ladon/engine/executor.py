"""Runs one stage call and classifies how it ended. Every interface calls adapters through this."""

import enum
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ladon.base.errors import FatalCallError
from ladon.engine.drivers import Driver
from ladon.engine.session import SessionGate
from ladon.engine.stages import Stage, Stages, WrongTypeError
from ladon.networking.tracker import TRACKER, ResponseTracker
from ladon.networking.validators import NotModified
from ladon.plugins import errors

_MOST_RERUNS = 100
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
    """``value`` is an ``Expansion``, or a sink's records."""
    UNCHANGED = "unchanged"
    """A 304 said that the leaf's records still hold."""
    SKIPPED = "skipped"
    """The user's Scrapy components filtered its request out."""
    POSTPONED = "postponed"
    """Its host is down, so it is left for a later run."""
    FAILED = "failed"
    FATAL = "fatal"


class StageCall(ResponseTracker):
    """One call of a stage."""

    ending = Ending.RETURNED
    value: Any = None
    error: BaseException
    failed_in: str | None = None
    """The part of Scrapy that raised ``error``, unless the stage did."""
    has_ended = False
    unpassed: Sequence[Any] = ()
    """Its responses whose output the spider middlewares have yet to see."""
    offered: BaseException | None = None
    """The exception that those middlewares have seen."""
    open_leaf: Any = None
    """Its records on their way through them."""
    items: Sequence[object] = ()
    """The items that those middlewares added."""
    resend: Any = None
    """The request of a ``Rerun``, to be sent when the stage asks for that page."""

    survives: tuple[type[BaseException], ...] = ()
    """The errors of an expander that fail only its branch."""
    takes_records = False
    """Whether the ``records`` of its expansion are wanted."""

    def __init__(self, stage: Stage, ref: object, response: Any = None) -> None:
        super().__init__()
        self.stage, self.role, self.ref = stage, stage.role, ref
        self.read_ahead = stage.read_ahead
        self.response = response
        """Under the spider, its latest response, or else the one that its ref came from."""

    @property
    def records(self) -> Sequence[object]:
        if self.ending is not Ending.RETURNED:
            return ()
        if self.role == "consume":
            return self.value  # type: ignore[no-any-return]
        return self.value.records if self.takes_records else ()

    def fail(self, error: BaseException) -> None:
        """End as if the stage had raised this."""
        self.error, self.ending = error, _classify(self, error)

    def reset(self, response: Any) -> None:
        """Forget an attempt, for another to be made."""
        asked = self.survives, self.takes_records, self.validator
        stage, ref = self.stage, self.ref
        vars(self).clear()
        StageCall.__init__(self, stage, ref, response)
        self.survives, self.takes_records, self.validator = asked


class Rerun(BaseException):
    """A spider middleware wants a page fetched again, so the call must be made again."""

    def __init__(self, request: object) -> None:
        self.request = request


Review = Callable[[StageCall, Sequence[object]], Awaitable[None]]


class StageExecutor:
    abandoned = False
    """Set when the calls under way are being cancelled. Nothing that they give is then taken."""
    review: Review | None = None
    """Sees each attempt that has ended, with its records, and may change its ending."""

    def __init__(self, stages: Stages, driver: Driver) -> None:
        self._start_session = stages.start_session
        self._gate = SessionGate(driver)

    def run(self, call: StageCall) -> Awaitable[None]:
        if self._start_session is None:
            return self._run_reviewed(call)
        return self._run_in_session(call, self._start_session)

    async def _run_in_session(self, call: StageCall, start_session: Stage) -> None:
        response, expired = call.response, 0
        while True:
            is_redo = expired > 0
            async with self._gate.enter(expired) as must_log_in:
                if must_log_in and not await self._log_in(call, start_session):
                    return
                expired = self._gate.session
                await self._run_reviewed(call)
            error = getattr(call, "error", None)
            if not isinstance(error, errors.SessionExpiredError):
                return
            if must_log_in and is_redo:  # it ran alone, just after the login
                call.error = errors.SessionExpiredError(f"start_session did not help: {error}")
                self._gate.error = call.error
                return
            call.reset(response)

    async def _log_in(self, call: StageCall, start_session: Stage) -> bool:
        if self._gate.error is None:
            await self._run_reviewed(login := StageCall(start_session, None))
            self._gate.error = login.error if login.ending is Ending.FATAL else None
        if self._gate.error is not None:
            call.error, call.ending = self._gate.error, Ending.FATAL
        return self._gate.error is None

    async def _run_reviewed(self, call: StageCall) -> None:
        response = call.response
        for _ in range(_MOST_RERUNS):
            try:
                await self.attempt(call)
                if self.review is not None:
                    await self.review(call, call.records)
                return
            except Rerun as rerun:
                call.reset(response)
                call.resend, call.validator = rerun.request, None
        call.error = RuntimeError(f"a middleware asked for the page {_MOST_RERUNS} times")
        call.ending = _classify(call, call.error)

    async def attempt(self, call: StageCall) -> None:
        TRACKER.set(call)
        try:
            call.value = await call.stage.run(call.ref)
            if problem := call.error_page():
                raise errors.unavailable_error()(problem)
            if call.filtered and not call.got_data:
                call.ending = Ending.SKIPPED
        except NotModified as answer:
            if not answer.is_same_page:
                raise Rerun(None) from None
            call.ending = Ending.UNCHANGED
        except (Exception, SystemExit) as error:
            call.fail(error)
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # a Rust library's, which is no Exception
                raise
            call.error = RuntimeError(f"a Rust library panicked: {error}")
            call.error.__cause__, call.ending = error, _classify(call, call.error)
        finally:
            TRACKER.set(None)
            call.read_already = None
        if self.abandoned:  # the stage has swallowed its cancellation
            raise CancelledError


def _classify(call: StageCall, error: BaseException) -> Ending:
    if isinstance(error, ALWAYS_FATAL):
        return Ending.FATAL
    if call.unsent and call.role in ("expand", "consume"):
        return Ending.POSTPONED
    if call.filtered and call.role != "start_session":
        return Ending.SKIPPED
    if call.role == "consume":
        return Ending.FATAL if isinstance(error, BRANCH_ERRORS) else Ending.FAILED
    return Ending.FAILED if isinstance(error, call.survives) else Ending.FATAL
