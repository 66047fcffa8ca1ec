"""``ladon status`` and ``ladon failures``."""

import json
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ladon.jobs.causes import by_cause
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli.terminal import show

_REFS_SHOWN, _CAUSES_SHOWN = 5, 20
_UPDATE = ("added", "changed", "removed", "requests_saved")


def status(options: Namespace) -> int:
    with JobReader(options.job) as job:
        facts = job.status()
    for name in ("started", "ended"):
        if facts[name] is not None:
            facts[name] = (
                datetime.fromtimestamp(facts[name]).astimezone().isoformat(timespec="seconds")
            )
    if options.json:
        print(json.dumps(facts, indent=2))
    else:
        show(*_status_lines(facts))
    return 0


def _status_lines(facts: dict[str, Any]) -> Iterator[str]:
    suspects, is_refused = facts.pop("suspect_fields"), facts["outcome"] == "check_failed"
    update = [f"{facts.pop(name)} {name.replace('_', ' ')}" for name in _UPDATE if name in facts]
    if update:  # these count records, and so say more than the counts of new and gone leaves
        facts |= {"new": None, "gone": None}
        facts["refused update" if is_refused else "last update"] = ", ".join(update)
    if is_refused:
        facts["message"] = f"{facts['message']}\nno feed was replaced, and no record removed"
    facts["suspect fields"] = "\n".join(f"{name} {how}" for name, how in suspects.items()) or None
    if facts["rate"] is not None:
        statuses, pauses = facts["statuses"].items(), facts["paused_hosts"].items()
        facts["rate"] = f"{facts['rate']:g} leaves a second"
        facts["statuses"] = ", ".join(f"{calls} x {code}" for code, calls in statuses) or None
        facts["paused_hosts"] = "\n".join(f"{host} for {left} s" for host, left in pauses) or None
    for name, value in facts.items():
        for number, line in enumerate([] if value is None else str(value).split("\n")):
            yield f"{'' if number else name.replace('_', ' '):<16} {line}"


def failures(options: Namespace) -> int:
    with JobReader(options.job) as job:
        causes = by_cause(job.failures(), None if options.json else _REFS_SHOWN)
        fatal = job.status()["message"]
    if options.json:
        groups = [
            {"cause": cause.title, "count": cause.count, "failures": list(map(vars, cause.entries))}
            for cause in causes
        ]
        print(json.dumps({"fatal": fatal, "causes": groups}, indent=2))
        return 0
    if fatal:
        show(f"The last run was ended by {fatal}", "")
    for cause in causes[:_CAUSES_SHOWN]:
        example = cause.entries[0].error[:500]
        show(f"{cause.count} failed{f', such as: {example}' if example else ''}")
        show(f"  ({cause.title})")
        show(*(f"  - {entry.ref[:300]}" for entry in cause.entries))
        more = cause.count - len(cause.entries)
        show(f"  and {more} more\n" if more else "")
    if len(causes) > _CAUSES_SHOWN:
        show(f"and {len(causes) - _CAUSES_SHOWN} more causes")
    show(
        "--json lists every failure, with its path and traceback."
        if causes
        else "No leaf or branch has failed."
    )
    return 0
