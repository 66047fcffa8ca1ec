"""``ladon status`` and ``ladon failures``."""

import json
from argparse import Namespace
from datetime import datetime

from ladon.jobs.causes import by_cause
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli.terminal import show

_REFS_SHOWN, _CAUSES_SHOWN = 5, 20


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
        suspects = facts.pop("suspect_fields")
        show(*(f"{k.replace('_', ' '):<16} {v}" for k, v in facts.items() if v is not None))
        for name, how in suspects.items():
            show(f"the field {name} {how}")
    return 0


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
        show(f"{cause.count} x {cause.title}", f"  {cause.entries[0].error[:500]}")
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
