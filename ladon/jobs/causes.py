"""A job's failures, grouped by what went wrong."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ladon.jobs.reader import LedgerEntry

# What differs between failures of one cause: URLs, and words with a digit in them.
_PARTICULARS = re.compile(r"\w+://\S+|\b\w*\d\w*")


@dataclass
class Cause:
    count: int = 0
    entries: list[LedgerEntry] = field(default_factory=list)

    @property
    def title(self) -> str:
        first = self.entries[0]
        status = f", last status {first.status}" if first.status else ""
        return f"{first.error_type} in {first.stage}{status}"


def by_cause(entries: Iterable[LedgerEntry], keep: int | None) -> list[Cause]:
    """The commonest cause first, each with its first ``keep`` failures."""
    causes: dict[object, Cause] = {}
    for entry in entries:
        gist = _PARTICULARS.sub("", entry.error[:2000])[:100]
        cause = causes.setdefault((entry.stage, entry.error_type, entry.status, gist), Cause())
        cause.count += 1
        if keep is None or len(cause.entries) < keep:
            cause.entries.append(entry)
    return sorted(causes.values(), key=lambda cause: -cause.count)
