"""The rule that an error page is not data.

Runners pass clients through untouched, so a client reports to the current stage call through a
context variable. Tasks that a stage starts inherit it.
"""

from collections.abc import Awaitable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from ladon.networking.types import Result

T = TypeVar("T")
R = TypeVar("R", bound=Result[Any])


class ErrorPageMeta(dict[str, Any]):
    """The ``meta`` of a response of 400 or above. It notices when its status is read."""

    status_was_read = False

    def __getitem__(self, key: str) -> Any:
        self.status_was_read |= key == "status_code"
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        # With this overridden, dict(meta) and **meta go through __getitem__.
        return super().__iter__()

    def items(self) -> Any:
        self.status_was_read = True
        return super().items()


def result_meta(facts: dict[str, Any]) -> dict[str, Any]:
    """The ``meta`` for a response with these facts."""
    return ErrorPageMeta(facts) if facts["status_code"] >= 400 else facts


class ResponseTracker:
    """What one stage call got from the network."""

    __slots__ = ("_error_pages", "calls", "got_data")

    def __init__(self) -> None:
        self.calls: list[tuple[str, int | None, int]] = []  # URL, status, attempts
        self.got_data = False
        self._error_pages: list[ErrorPageMeta] = []

    def see(self, result: Result[Any]) -> None:
        meta = result.meta
        self.calls.append((meta["url"], dict.get(meta, "status_code"), meta["attempts"]))
        if type(meta) is ErrorPageMeta:
            self._error_pages.append(meta)
        elif result.error is None:
            self.got_data = True

    async def watch(self, call: Awaitable[T], no_data: type[Exception]) -> T:
        """The value of a stage call, unless it was made of error pages."""
        TRACKER.set(self)
        value = await call
        if self._error_pages and (problem := self.error_page()):
            raise no_data(problem)
        return value

    def error_page(self) -> str | None:
        """Why the call's return value cannot be data, if it cannot."""
        pages = self._error_pages
        if self.got_data or not pages or any(page.status_was_read for page in pages):
            return None
        status, url = dict.get(pages[-1], "status_code"), pages[-1]["url"]
        return f"HTTP {status} from {url} is an error page, not data"


TRACKER: ContextVar[ResponseTracker | None] = ContextVar("ladon_witness", default=None)


def tracked(result: R) -> R:
    """Show a result to the stage call that asked for it, if there is one."""
    if (tracker := TRACKER.get()) is not None:
        tracker.see(result)
    return result
