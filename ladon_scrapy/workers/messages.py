"""What the driver tells a worker to run, and how a stage call's result travels back."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from scrapy.exceptions import CloseSpider
from scrapy.settings import Settings

from ladon import codec
from ladon.base.errors import ExplainedError
from ladon.base.text import printable
from ladon.engine.executor import ALWAYS_FATAL, Ending, StageCall
from ladon.engine.listener import RelayedError, error_type, format_traceback, is_expected
from ladon.networking.validators import Validator
from ladon.plugins.models import Expansion
from ladon_scrapy.compat.relayed_response import RelayedResponse

SINK = -1
"""The ``level`` of a leaf's call. An expander's is its index."""

_ENDINGS = tuple(Ending)
_TELLING_CLASSES = (*ALWAYS_FATAL, ExplainedError)


@dataclass(frozen=True)
class WorkerConfig:
    plugin: Any
    plugin_args: Any
    settings: Settings
    allowed_domains: Any
    owns_process: bool
    has_spider_middlewares: bool


class Order(NamedTuple):
    """One call for a worker to make. It travels as a plain tuple, which is faster to pickle."""

    level: int
    ref: bytes
    depth: int | None
    """That of the response that the ref came from."""
    validator: tuple[str, str, str, str] | None
    survives: tuple[type[BaseException], ...]
    takes_records: bool


def pack_result(call: StageCall, response: object) -> tuple[Any, ...]:
    payload: object = None
    if call.ending is Ending.RETURNED:
        try:
            if call.role == "consume":
                payload = codec.dumps(list(call.value))
            else:
                found = call.value
                records = list(found.records) if call.takes_records else [None] * len(found.records)
                parts = [found.record, list(found.child_refs), list(found.follow), records]
                payload = codec.dumps(parts)
        except codec.CodecError as error:
            call.fail(codec.CodecError(f"a worker cannot send what {call.role} gave: {error}"))
    if hasattr(call, "error"):
        payload = pack_error(call.error)
    validator, ending = call.new_validator(), _ENDINGS.index(call.ending)
    return ending, payload, call.calls, call.listed_since, validator and (*validator,), response


def unpack_result(call: StageCall, result: tuple[Any, ...]) -> None:
    ending, payload, call.calls, call.listed_since, validator, response = result
    call.ending = _ENDINGS[ending]
    if validator is not None:
        call.relayed_validator = Validator(*validator)
    if response is not None:
        call.response = RelayedResponse.of(*response)
    if type(payload) is bytes:
        value = codec.loads(payload)
        call.value = value if call.role == "consume" else Expansion(*value)
    elif payload is not None:
        call.error = unpack_error(*payload)


def pack_error(error: BaseException) -> tuple[Any, ...]:
    """As text, because the driver may be unable to rebuild an exception of the user's."""
    if isinstance(error, CloseSpider):
        return CloseSpider, error.reason, error.error
    base = next((cls for cls in _TELLING_CLASSES if isinstance(error, cls)), None)
    texts = error_type(error), str(error), format_traceback(error)
    return base, *map(printable, texts), is_expected(error)


def unpack_error(base: type | None, *parts: Any) -> BaseException:
    if base is CloseSpider:
        return CloseSpider(parts[0], error=parts[1])
    return (RelayedError if base is None else _relayed(base))(*parts)


@cache
def _relayed(base: type) -> type[RelayedError]:
    """A run's outcome and its message depend on which of these classes an error has."""
    return type(base.__name__, (RelayedError, base), {})
