"""How a stage call travels to a worker, and its result back.

Both travel as plain tuples, which pickle several times faster than instances of a class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.settings import Settings

from ladon import codec
from ladon.base.errors import ExplainedError
from ladon.base.text import printable
from ladon.engine.calls import ALWAYS_FATAL, CallResult, Ending, StageCall, raised, returned
from ladon.engine.listener import RelayedError, error_type, format_traceback, is_expected
from ladon.engine.stages import Stage
from ladon.networking.addresses import FirstContact
from ladon.networking.tracker import ResponseTracker
from ladon.networking.validators import Validator
from ladon.plugins.models import Expansion
from ladon_scrapy.compat.relayed_response import RelayedResponse, depth_of, pack_response

SINK = -1
"""The ``level`` of a leaf's call. An expander's is its index."""

Packed = tuple[Any, ...]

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


def pack_call(call: StageCall, level: int, first: FirstContact) -> Packed:
    """Of the response that the ref came from, only the depth is sent."""
    return (
        first.host,
        first.is_public,
        level,
        codec.dumps(call.ref),
        depth_of(cast("Response | None", call.response)),
        call.validator and tuple(call.validator),
        call.survives,
        call.takes_records,
        call.takes_all_follow,
        call.last_update,
    )


def unpack_call(
    packed: Packed, stages: Sequence[Stage], first: FirstContact
) -> tuple[int, bytes, StageCall]:
    """The level, the encoded ref, and the call without it: the ref may fail to load.

    ``first`` learns where the run began, since a worker's own first request may be for any link.
    """
    first_host, is_public, level, ref, depth, validator, *rest = packed
    if first_host is not None:
        first.adopt(first_host, is_public)
    response = None if depth is None else _response_at(depth)
    call = StageCall(stages[level], None, response, validator and Validator(*validator), *rest)
    return level, ref, call


@cache
def _response_at(depth: int) -> Response:
    return Response("about:blank", request=Request("about:blank", meta={"depth": depth}))


def pack_own_response(call: StageCall, response: object) -> Packed | None:
    """``None`` unless the call got this response itself."""
    if response is call.response or not isinstance(response, Response):
        return None
    return pack_response(response)


def pack_result(call: StageCall, result: CallResult) -> Packed:
    response = pack_own_response(call, result.response)
    value = None
    if result.ending is Ending.RETURNED:
        try:
            value = _pack_value(call, result)
        except codec.CodecError as error:
            text = f"a worker cannot send what {call.stage.role} gave: {error}"
            result = raised(call, result.log, codec.CodecError(text))
    packed_error = None if result.error is None else pack_error(result.error)
    return _ENDINGS.index(result.ending), value, packed_error, _pack_log(result.log), response


def unpack_result(call: StageCall, packed: Packed) -> CallResult:
    """Its ``response`` is ``None`` if the call got none."""
    ending, value, error, packed_log, packed_response = packed
    log = _unpack_log(call, packed_log)
    response = packed_response and RelayedResponse.of(*packed_response)
    if value is None:
        error = error and unpack_error(*error)
        return CallResult(_ENDINGS[ending], log, error=error, response=response)
    try:
        value = codec.loads(value)
    except codec.CodecError as unreadable:
        return raised(call, log, unreadable)._replace(response=response)
    if call.stage.role == "consume":
        return CallResult(Ending.RETURNED, log, value, response=response)
    return returned(call, log, Expansion(*value))._replace(response=response)


def _pack_value(call: StageCall, result: CallResult) -> bytes:
    found = result.expansion
    if found is None:
        return codec.dumps(list(result.records))
    # Records that are not wanted are only counted.
    records = list(found.records) if call.takes_records else [None] * len(found.records)
    return codec.dumps([found.record, list(found.child_refs), list(found.follow), records])


def _pack_log(log: ResponseTracker) -> Packed:
    validator = log.new_validator()
    gaps = [(codec.dumps(ref, lenient=True), pack_error(error)) for ref, error in log.gaps]
    obstacle = log.obstacle, log.ended_at_obstacle
    return log.calls, gaps, log.listed_since, validator and tuple(validator), obstacle


def _unpack_log(call: StageCall, packed: Packed) -> ResponseTracker:
    calls, packed_gaps, listed_since, validator, obstacle = packed
    gaps = [(codec.loads(ref), unpack_error(*error)) for ref, error in packed_gaps]
    validator = validator and Validator(*validator)
    return ResponseTracker.relayed(call.stage.role, calls, gaps, listed_since, validator, *obstacle)


def pack_error(error: BaseException) -> Packed:
    """As text, because the driver may be unable to rebuild an exception of the user's."""
    if isinstance(error, CloseSpider):
        return CloseSpider, error.reason, error.error
    base = next((cls for cls in _TELLING_CLASSES if isinstance(error, cls)), None)
    texts = error_type(error), str(error), format_traceback(error)
    return base, *map(printable, texts), is_expected(error)


def unpack_error(base: type | None, *parts: Any) -> Exception:
    if base is CloseSpider:
        return CloseSpider(parts[0], error=parts[1])
    return (RelayedError if base is None else _relayed(base))(*parts)


@cache
def _relayed(base: type) -> type[RelayedError]:
    """A run's outcome and its message depend on which of these classes an error has."""
    return type(base.__name__, (RelayedError, base), {})
