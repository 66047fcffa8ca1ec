"""Compares a ``lastmod``, as sitemaps write it, with a moment."""

import re
from datetime import UTC, date, datetime, time


def moment(value: date | str) -> datetime:
    """A time with no zone is taken as UTC."""
    if not isinstance(value, date):
        value = datetime.fromisoformat(value)
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.replace(tzinfo=value.tzinfo or UTC)


def is_before(lastmod: str, since: datetime) -> bool | None:
    """``None`` if it is no date. One with no time may mean any moment of its day, month or year."""
    if re.fullmatch(r"\d{4}(-\d\d){0,2}", lastmod):
        return lastmod < since.isoformat()[: len(lastmod)]
    try:
        return moment(lastmod) < since
    except ValueError:
        return None
