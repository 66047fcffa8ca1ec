"""What one stage call got from the network, and the rule that an error page is not data.

Runners hand adapters their client untouched, so a client finds the current stage call through a
context variable. Tasks that a stage starts inherit it.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Self

from ladon.networking.calls import Call
from ladon.networking.errors import HttpClientError, RequestFilteredError
from ladon.networking.types import Result
from ladon.networking.validators import NotModified, Validator


class ErrorPageMeta(dict[str, Any]):
    """The ``meta`` of a response of 400 or above. It notices when its status is read.

    To copy or log all of it is not to read the status, until the copy's status is compared.
    """

    status_was_read = body_was_read = False

    def __init__(self, facts: dict[str, Any]) -> None:
        self.status: int = facts["status_code"]
        super().__init__(facts, status_code=_CopiedStatus(self))

    def __getitem__(self, key: str) -> Any:
        if key != "status_code":
            return super().__getitem__(key)
        self.status_was_read = True
        return self.status

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default


def _noticed(operation: Callable[[int, Any], Any]) -> Any:
    def compare(status: _CopiedStatus, other: object) -> Any:
        status.meta.status_was_read = True
        return operation(status, other)

    return compare


class _CopiedStatus(int):
    meta: ErrorPageMeta

    def __new__(cls, meta: ErrorPageMeta) -> Self:
        status = super().__new__(cls, meta.status)
        status.meta = meta
        return status

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (self.meta.status,)

    def __hash__(self) -> int:
        self.meta.status_was_read = True
        return super().__hash__()

    __eq__, __ne__ = _noticed(int.__eq__), _noticed(int.__ne__)
    __lt__, __le__ = _noticed(int.__lt__), _noticed(int.__le__)
    __gt__, __ge__ = _noticed(int.__gt__), _noticed(int.__ge__)
    __floordiv__ = _noticed(int.__floordiv__)


def status_of(meta: Mapping[str, Any]) -> int | None:
    """A result's status, by a look that does not count as the adapter's."""
    return meta.status if isinstance(meta, ErrorPageMeta) else meta.get("status_code")


class _ErrorPage(Result[Any]):
    """A result that notices when its body is read."""

    def __getattribute__(self, name: str) -> Any:
        if name == "value":
            vars(self)["meta"].body_was_read = True
        return super().__getattribute__(name)


def result_meta(facts: dict[str, Any]) -> dict[str, Any]:
    """The ``meta`` for a response with these facts."""
    return ErrorPageMeta(facts) if facts["status_code"] >= 400 else facts


class ResponseTracker:
    """The log of the responses that one attempt of a stage call got. Clients write it.

    Part of an attempt can be judged by itself, in a log whose ``outer`` is the attempt's.
    """

    got_data = False
    """Whether any response was below 400."""
    filtered = False
    """Whether one of the user's Scrapy components dropped a request."""
    obstacle: HttpClientError | None = None
    """The latest error that was the host's and not the page's: an outage, a block or a limit."""
    ended_at_obstacle = False
    """Whether that error was the last thing that the call got."""
    listed_since: datetime | None = None
    """The call left out refs whose version is an earlier date, so those may still exist."""
    is_provisional = False
    """Whether a spider middleware may still hold one of the call's records. If the run does not
    come to its end, the call must be made again."""
    not_modified: NotModified | None = None
    """Set by a 304. It decides the call's ending, whatever the stage then returns or raises."""
    _first: Call | None = None
    _first_meta: dict[str, Any] | None = None
    _is_conditional = False
    _relayed_validator: Validator | None = None

    def __init__(
        self,
        role: str = "consume",
        validator: Validator | None = None,
        last_update: datetime | None = None,
        outer: ResponseTracker | None = None,
    ) -> None:
        self.role = role
        self.validator = validator
        """What an earlier run stored for the call's one request."""
        self.last_update: datetime | None = last_update if outer is None else outer.last_update
        self.outer = outer
        self.calls: list[tuple[str, int | None, int]] = []
        """The URL, status and attempts of each request."""
        self.gaps: list[tuple[object, Exception]] = []
        """The refs that a source could not read, each with its error."""
        self._error_pages: list[ErrorPageMeta] = []

    @classmethod
    def relayed(
        cls,
        role: str,
        calls: list[tuple[str, int | None, int]],
        gaps: list[tuple[object, Exception]],
        listed_since: datetime | None,
        new_validator: Validator | None,
        obstacle: HttpClientError | None,
        ended_at_obstacle: bool,
    ) -> Self:
        """The log of an attempt that another process made."""
        log = cls(role)
        log.calls = calls
        log.gaps = gaps
        log.listed_since = listed_since
        log._relayed_validator = new_validator
        log.obstacle = obstacle
        log.ended_at_obstacle = ended_at_obstacle
        return log

    @property
    def is_cut_short(self) -> bool:
        """Whether a listing gave up at an obstacle without saying so, and so may lack refs."""
        return self.ended_at_obstacle and self.obstacle is not None and not self.gaps

    def prepare(self, call: Call) -> Call:
        if self.not_modified is not None:  # the stage has swallowed it
            raise self.not_modified
        if self._first is not None:
            return call
        self._first = call
        if self.validator is not None and (conditional := self.validator.applied_to(call)):
            self._is_conditional, call = True, conditional
        return call

    def new_validator(self) -> Validator | None:
        if len(self.calls) != 1 or self._first is None or self._first_meta is None:
            return self._relayed_validator
        return Validator.of(self._first, self._first_meta) if self.calls[0][1] == 200 else None

    def see(self, result: Result[Any]) -> Result[Any]:
        meta, tracker = result.meta, self
        if not self.calls:
            self._first_meta = meta
        is_error_page = type(meta) is ErrorPageMeta
        while True:
            tracker.calls.append((meta["url"], status_of(meta), meta["attempts"]))
            tracker.ended_at_obstacle = False
            if result.error is not None:
                tracker.filtered |= isinstance(result.error, RequestFilteredError)
                if isinstance(result.error, HttpClientError) and result.error.postpones:
                    tracker.obstacle = result.error
                    tracker.ended_at_obstacle = True
            elif not is_error_page:
                tracker.got_data = True
            if tracker.outer is None:
                break
            tracker = tracker.outer
        if self._is_conditional and self.validator and self.calls[-1][1] == 304:
            self.not_modified = self.validator.confirmed_by(meta)
            raise self.not_modified
        if not isinstance(meta, ErrorPageMeta):
            return result
        self._error_pages.append(meta)
        return _ErrorPage(result.value, None, meta)

    def error_page(self) -> str | None:
        """Why the call's return value cannot be data, if it cannot."""
        if not (pages := self._error_pages):
            return None
        if self.got_data or any(page.status_was_read for page in pages):
            pages = [page for page in pages if _was_parsed_blindly(page)]
        if not pages:
            return None
        return f"HTTP {pages[-1].status} from {pages[-1]['url']} is an error page, not data"


def _was_parsed_blindly(page: ErrorPageMeta) -> bool:
    """404 and 410 are exempt, because they are a common way for a listing to end."""
    status = page.status
    return (
        page.body_was_read
        and not page.status_was_read
        and status < 500
        and status not in (404, 410)
    )


TRACKER: ContextVar[ResponseTracker | None] = ContextVar("ladon_tracker", default=None)


def prepared(call: Call) -> Call:
    """The request as the stage call wants it sent: conditional, if it has a validator for it."""
    return call if (tracker := TRACKER.get()) is None else tracker.prepare(call)


def tracked(result: Result[Any]) -> Result[Any]:
    """Show a result to the stage call that asked for it, if there is one."""
    return result if (tracker := TRACKER.get()) is None else tracker.see(result)


def report_gap(ref: object, error: Exception) -> bool:
    """Let a source record a failed branch, and go on. False if no run is there to record it."""
    if (tracker := TRACKER.get()) is None or tracker.role != "discover":
        return False
    tracker.gaps.append((ref, error))
    return True


def report_listed_since(since: datetime) -> None:
    """Tell an update that the stage is leaving older refs out, so that it keeps their records."""
    if (tracker := TRACKER.get()) is not None:
        tracker.listed_since = max(since, tracker.listed_since or since)


def report_unreachable() -> None:
    """Have the stage call fail with its next error, and not be left for later as in an outage."""
    tracker = TRACKER.get()
    if tracker is not None:
        tracker.obstacle = None
