"""A failure, as a job stores it."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from ladon.engine.listener import RelayedError, error_type, format_traceback, is_expected
from ladon.engine.nodes import Failure
from ladon.jobs.database import storable
from ladon.networking.tracker import ResponseTracker
from ladon.plugins.models import url_of

_GONE = (404, 410)


@dataclass(frozen=True)
class StoredFailure:
    stage: str
    kind: str
    message: str
    trace: str
    expected: bool
    status: int | None
    """Of its last call."""
    attempts: int

    @classmethod
    def of(cls, failure: Failure, log: ResponseTracker, *, with_trace: bool = True) -> Self:
        error = failure.exception
        _, status, attempts = log.calls[-1] if log.calls else ("", None, 0)
        return cls(
            failure.stage,
            storable(error_type(error)),
            storable(str(error)),
            storable(format_traceback(error)) if with_trace else "",
            is_expected(error),
            status,
            attempts,
        )

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str | None) -> Self:
        assert text is not None
        return cls(**json.loads(text))

    def error(self) -> RelayedError:
        return RelayedError(self.kind, self.message, self.trace, self.expected)


def is_gone(failure: Failure, log: ResponseTracker) -> bool:
    """Whether the stage failed with nothing but 404 or 410, and the redirects that led there.

    A 404 beside another answer may be of a mere part, or of one source among several.
    """
    statuses = [status or 0 for _, status, _ in log.calls]
    if failure.stage not in ("expand", "consume") or not statuses or statuses[-1] not in _GONE:
        return False
    return all(status in _GONE or 300 <= status < 400 for status in statuses)


def label_of(ref: object) -> str:
    """How a ref is shown to people."""
    url = url_of(ref.get("url") if isinstance(ref, dict) else ref)
    return storable(url or str(ref))[:4000]
