"""Awkward values of each type that a column can have, and what counts as reading one back."""

import base64
import json
import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow

INDIA = timezone(timedelta(hours=5, minutes=30, seconds=7))
SCALARS = [
    ["", "007", "é\r\n\"'\\", "<&>\x01", "\ud83d", "a\x00b", "\\u0001", "😀"],
    [True, False],
    [0, -7, 2**53],
    [2**53 + 1, -(2**63)],
    [2**70, 10**40],
    [0.1 + 0.2, -1e300, math.inf, math.nan],
    [Decimal("1.10"), Decimal("-1E+3"), Decimal("0.000000001")],
    [Decimal("NaN"), Decimal("1E-50")],
    [b"", b"\xff\x00" * 40],
    [date(2027, 1, 2), date.min],
    [datetime(2027, 1, 2, 3, 4, 5, 6), datetime.max],
    [datetime(2027, 1, 2, tzinfo=UTC), datetime(1900, 1, 2, 3, tzinfo=INDIA)],
    [datetime.min.replace(tzinfo=INDIA)],
    [time(3, 4, 5, 6)],
    [time(3, 4, tzinfo=UTC)],
    [timedelta(1, 2, 3), timedelta(-1)],
]


def spelt(text, controls=False):
    unwritable = "[\ud800-\udfff\x00]" if controls else "[\ud800-\udfff]"
    return re.sub(unwritable, lambda match: f"\\u{ord(match[0]):04x}", text)


def is_same(got, value):
    """Whether what was read is the value, or a text from which the value can be parsed."""
    if value is None:
        return got in (None, "")
    if isinstance(value, str):
        return got in (value, spelt(value), spelt(value, controls=True))
    if isinstance(value, dict | list):
        got = json.loads(got) if isinstance(got, str) else got
        if type(got) is not type(value) or len(got) != len(value):
            return False
        if isinstance(value, list):
            return all(map(is_same, got, value, strict=False))
        return all(is_same(got[k if k in got else spelt(k)], v) for k, v in value.items())
    if isinstance(got, pyarrow.MonthDayNano):  # DuckDB's interval
        got = timedelta(got.days, microseconds=got.nanoseconds // 1000)
    if isinstance(value, timedelta) and not isinstance(got, timedelta):
        return timedelta(seconds=float(got)) == value
    if isinstance(got, str):
        if isinstance(value, bool):
            return got.lower() == str(value).lower()
        parse = {bytes: base64.b64decode, int: Decimal}.get(type(value), type(value))
        got = getattr(parse, "fromisoformat", parse)(got)
    if isinstance(value, bool) and isinstance(got, float):
        return False
    return got == value or (got != got and value != value)
