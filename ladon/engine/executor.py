"""Makes one stage call and returns how it ended. Every interface calls adapters through this."""

from asyncio import CancelledError
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

from ladon.engine.calls import CallResult, Ending, StageCall, raised, returned
from ladon.engine.drivers import Driver
from ladon.engine.session import SessionGate
from ladon.engine.stages import Stage, Stages
from ladon.networking.tracker import TRACKER, ResponseTracker
from ladon.networking.validators import NotModified
from ladon.plugins.errors import SessionExpiredError, unavailable_error

MakeAttempt = Callable[[StageCall], Awaitable[CallResult]]
Supervisor = Callable[[StageCall, MakeAttempt], Awaitable[CallResult]]
"""Runs around a call's attempt, and may repeat it or change its result, as middlewares do."""


def _unsupervised(call: StageCall, attempt: MakeAttempt) -> Awaitable[CallResult]:
    return attempt(call)


def _is_made_of_nothing(stage: Stage, value: Any, log: ResponseTracker) -> bool:
    """Whether a stage that met an obstacle has swallowed the error, and so only seems done."""
    if log.got_data or stage.role == "start_session":
        return False
    if stage.role == "discover":  # it may have roots of its own, or have reported the gap
        return not (value.child_refs or log.gaps)
    return True


class StageExecutor:
    def __init__(
        self, stages: Stages, driver: Driver, supervise: Supervisor = _unsupervised
    ) -> None:
        self.is_abandoned = False
        self._start_session = stages.start_session
        self._gate = SessionGate(driver)
        self._supervise = supervise

    def abandon(self) -> None:
        """The calls under way are being cancelled. Nothing that they give is taken."""
        self.is_abandoned = True

    def run(self, call: StageCall) -> Awaitable[CallResult]:
        if self._start_session is None:
            return self._run(call)
        return self._run_in_session(call, self._start_session)

    async def _run_in_session(self, call: StageCall, start_session: Stage) -> CallResult:
        expired_session = 0
        while True:
            is_repeat = expired_session > 0
            async with self._gate.enter(expired_session) as must_log_in:
                if must_log_in:
                    await self._log_in(start_session)
                    if self._gate.error is not None:
                        log, error = ResponseTracker(), self._gate.error
                        return CallResult(Ending.FATAL, log, error=error, response=call.response)
                expired_session = self._gate.session
                result = await self._run(call)
            if not isinstance(result.error, SessionExpiredError):
                return result
            if must_log_in and is_repeat:  # it ran alone, just after the login
                error = SessionExpiredError(f"start_session did not help: {result.error}")
                self._gate.error = error
                return result._replace(error=error)

    async def _log_in(self, start_session: Stage) -> None:
        if self._gate.error is None:
            result = await self._run(StageCall(start_session, None))
            if result.ending is Ending.FATAL:
                self._gate.error = result.error

    def _run(self, call: StageCall) -> Awaitable[CallResult]:
        if call.validator is None:
            return self._supervise(call, self._attempt)
        return self._run_conditional(call)

    async def _run_conditional(self, call: StageCall) -> CallResult:
        try:
            return await self._supervise(call, self._attempt)
        except NotModified:
            pass  # the 304 came from another URL than before, and so says nothing
        return await self._supervise(call._replace(validator=None), self._attempt)

    async def _attempt(self, call: StageCall) -> CallResult:
        stage = call.stage
        log = ResponseTracker(stage.role, call.validator, call.last_update)
        TRACKER.set(log)
        try:
            value = await stage.run(call.ref)
            if log.obstacle is not None and _is_made_of_nothing(stage, value, log):
                raise copy(log.obstacle)
            if problem := log.error_page():
                raise unavailable_error()(problem)
            if log.filtered and not log.got_data:
                result = CallResult(Ending.SKIPPED, log)
            elif stage.role == "consume":
                result = CallResult(Ending.RETURNED, log, value)
            else:
                result = returned(call, log, value)
        except (Exception, SystemExit) as error:
            result = raised(call, log, error)
        except BaseException as error:
            if log.not_modified is not None and isinstance(error, NotModified | BaseExceptionGroup):
                result = CallResult(Ending.UNCHANGED, log)
            elif type(error).__name__ == "PanicException":  # a Rust library's
                panic = RuntimeError(f"a Rust library panicked: {error}")
                panic.__cause__ = error
                result = raised(call, log, panic)
            else:
                raise
        finally:
            TRACKER.set(None)
        if self.is_abandoned:  # the stage has swallowed its cancellation
            raise CancelledError
        if log.not_modified is None:
            return result
        if not log.not_modified.is_same_page:
            raise log.not_modified
        return CallResult(Ending.UNCHANGED, log)
