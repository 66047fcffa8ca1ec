"""What a response's headers say about a rate limit: how much is left, and how long to wait."""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import zip_longest
from typing import NamedTuple

from scrapy.http import Response

from ladon_scrapy.compat import internals

# GitHub's names, their common variant, and those of the IETF draft up to its sixth version.
_PREFIXES = (b"x-ratelimit-", b"x-rate-limit-", b"ratelimit-")
_TELLING = frozenset({b"retry-after", b"ratelimit", *(p + b"remaining" for p in _PREFIXES)})
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_PARAMETER = re.compile(r"\b([a-z]+)\s*=\s*([^\s;,]+)")
_LEAST_TIMESTAMP = 1e9  # as a wait it would be 31 years
_LONGEST_WAIT = 366 * 24 * 3600.0


class Quota(NamedTuple):
    remaining: int
    reset: float | None
    """The seconds until there is more."""


def mentions_a_limit(response: Response) -> bool:
    """A quick test, which is all that most responses cost."""
    return not _TELLING.isdisjoint(map(bytes.lower, response.headers))


def retry_after(response: Response) -> float | None:
    """The seconds that ``Retry-After`` asks for, unless it is absent or means nothing."""
    values = internals.header(response.headers, b"retry-after")
    return _seconds_until(values[-1].decode("latin-1"), response) if values else None


def quota_of(response: Response) -> Quota | None:
    """The tightest of the quotas that the response reports."""
    if _number(_text(response, b"age")):
        return None  # it comes from a cache, so its count is an old one
    quotas = [*_combined_quotas(response), *_separate_quotas(response)]
    return min(quotas, key=lambda quota: (quota.remaining, -(quota.reset or 0)), default=None)


def _combined_quotas(response: Response) -> Iterator[Quota]:
    """``RateLimit: "name";r=0;t=30``, or in the seventh draft ``remaining=0, reset=30``."""
    field = _QUOTED.sub("", _text(response, b"ratelimit")).lower()
    for item in [field] if "remaining" in field else field.split(","):
        parameters = dict(_PARAMETER.findall(item))
        remaining = _number(parameters.get("r") or parameters.get("remaining", ""))
        if remaining is not None:
            reset = parameters.get("t") or parameters.get("reset", "")
            yield Quota(int(remaining), _seconds_until(reset, response))


def _separate_quotas(response: Response) -> Iterator[Quota]:
    """A header each for the limit, what remains and the reset. They may list several windows."""
    for prefix in _PREFIXES:
        if not (counts := _text(response, prefix + b"remaining")):
            continue
        reset = _text(response, prefix + b"reset-after") or _text(response, prefix + b"reset")
        resets = reset.split(",") if "," in counts else [reset]  # a date has a comma too
        limits = _text(response, prefix + b"limit").split(",")
        for count, limit, moment in zip_longest(counts.split(","), limits, resets, fillvalue=""):
            remaining = _number(count.partition(";")[0])
            is_unlimited = _number(limit) == 0
            if remaining is not None and not is_unlimited:
                yield Quota(int(remaining), _seconds_until(moment, response))


def _seconds_until(text: str, response: Response) -> float | None:
    """A wait that is given in seconds, as a date, or in seconds or milliseconds since the epoch."""
    number = _number(text)
    if number is not None and number < _LEAST_TIMESTAMP:
        return min(number, _LONGEST_WAIT)
    if number is not None and number >= 1000 * _LEAST_TIMESTAMP:
        number /= 1000
    moment = _timestamp(text) if number is None else number
    if moment is None:
        return None
    return min(max(moment - _server_time(response), 0.0), _LONGEST_WAIT)


def _server_time(response: Response) -> float:
    """Our clock, unless it disagrees with ``Date``, which is in whole seconds."""
    now, date = time.time(), _timestamp(_text(response, b"date"))
    return now if date is None else min(max(now, date), date + 1)


def _timestamp(text: str) -> float | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            moment = parse(text.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError, OverflowError:
            continue
    return None


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None


def _text(response: Response, name: bytes) -> str:
    return b",".join(internals.header(response.headers, name) or ()).decode("latin-1")
