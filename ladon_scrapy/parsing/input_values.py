"""The value of an ``<input>``, after the cleaning that the HTML standard gives each type."""

import re
from datetime import date
from decimal import ROUND_FLOOR, Decimal

from turbohtml import Element

lazy from ladon_scrapy.parsing.colors import hex_color

_SPACE = " \t\r\n\f"
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,3})?)?"
_DATES = {
    "date": r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
    "month": r"(?P<year>\d{4})-(?P<month>\d\d)",
    "week": r"(?P<year>\d{4})-W(?P<week>\d\d)",
    "time": _TIME,
    "datetime-local": rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)[T ]{_TIME}",
}


def input_value(control: Element, kind: str) -> str:
    """What an input that the user can edit holds at first. ``kind`` is its type."""
    value = control.attr("value") or ""
    if kind == "file":
        return ""
    if kind == "range":
        return _range_value(control)
    if kind == "color":
        return hex_color(value)
    if kind == "number":
        return "" if _number(value) is None else value
    if kind in _DATES:
        return _date(value, kind)
    value = re.sub("[\r\n]", "", value)
    if kind == "email" and control.attr("multiple") is not None:
        return ",".join(address.strip(_SPACE) for address in value.split(","))
    return value.strip(_SPACE) if kind in ("email", "url") else value


def _number(text: str | None) -> Decimal | None:
    if text is None or not _NUMBER.fullmatch(text) or abs(float(text)) == float("inf"):
        return None
    return Decimal(text)


def _range_value(control: Element) -> str:
    """The given value, or else the middle of the range, on the nearest step within the range."""

    def number(name: str, default: Decimal) -> Decimal:
        given = _number(control.attr(name))
        return default if given is None else given

    lowest = number("min", Decimal(0))
    highest = max(number("max", Decimal(100)), lowest)
    value = min(max(number("value", (lowest + highest) / 2), lowest), highest)
    if (control.attr("step") or "").lower() != "any":
        step = number("step", Decimal(1))
        if step <= 0:
            step = Decimal(1)
        base = number("min", number("value", Decimal(0)))
        steps = ((value - base) / step + Decimal("0.5")).to_integral_value(ROUND_FLOOR)
        nearest = base + steps * step
        allowed = (nearest, nearest - step, nearest + step)
        value = next((each for each in allowed if lowest <= each <= highest), value)
    return f"{value.normalize():f}"


def _date(value: str, kind: str) -> str:
    """The value if it names a day or time that exists, and else ""."""
    found = re.fullmatch(_DATES[kind], value, re.ASCII)
    if found is None:
        return ""
    parts = {name: int(digits) for name, digits in found.groupdict().items()}
    try:
        if kind == "week":
            date.fromisocalendar(parts["year"], parts["week"], 1)
        elif kind != "time":
            date(parts["year"], parts["month"], parts.get("day", 1))
    except ValueError:
        return ""
    if kind == "datetime-local":  # its shortest form
        value = re.sub(r"\.0*$|(\.\d*?[1-9])0*$", r"\1", value.replace(" ", "T"))
        return re.sub(r"(T\d\d:\d\d):00$", r"\1", value)
    return value
