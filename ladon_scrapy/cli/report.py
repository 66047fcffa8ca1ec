"""``ladon report``: a job on one page, which needs no script and no other file."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ladon.base.text import printable
from ladon.engine.fields import FieldCounts
from ladon.jobs.causes import by_cause
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli.crawl import command_settings
from ladon_scrapy.feeds.export import export_page

_MOST_BARS = 60


def report(options: Namespace) -> int:
    with JobReader(options.job) as job:
        status = job.status()
        fields = _count_fields(job.records())
        parts = {
            "status": status,
            "history": _history(job.history(), status["outcome"]),
            "throughput": _throughput(job.throughput()),
            "causes": by_cause(job.failures(), keep=3),
            "records": fields.records,
            "empty": _emptiest_first(fields),
            **_hosts(job.responses()),
        }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True
    )
    environment.filters["duration"] = _duration
    source = files(__package__).joinpath("report.html.tmpl").read_text("utf-8")
    page = environment.from_string(source).render(parts)
    export_page(page.encode(), options.output, command_settings(options))
    return 0


def _as_text(value: object) -> str:
    """Jinja passes each value through this before it escapes it."""
    if isinstance(value, Markup):
        return value
    return f"{value:,}" if type(value) is int else printable(str(value))


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _history(runs: list[dict[str, Any]], last_outcome: str) -> list[dict[str, Any]]:
    """The runs, newest first. One that is no update can only add records."""
    rows, records = [], 0
    for number, run in enumerate(runs, 1):
        counts, is_refused = dict(run["counts"]), run["outcome"] == "check_failed"
        if "records" in counts:
            counts.setdefault("added", counts["records"] - records)
            records = records if is_refused else counts["records"]
        rows.append(
            {
                "number": number,
                "started": datetime.fromtimestamp(run["started"]).astimezone(),
                "seconds": run["ended"] and run["ended"] - run["started"],
                "outcome": last_outcome if number == len(runs) else run["outcome"] or "killed",
                "is_refused": is_refused,
                "counts": counts,
            }
        )
    return rows[::-1]


def _throughput(runs: list[list[float]]) -> dict[str, Any] | None:
    """Records a second. The runs are laid end to end, without the time between them."""
    moments, elapsed = [], 0.0
    for started, *saved in runs:
        moments += [elapsed + max(0.0, at - started) for at in saved]
        elapsed = max(moments[-1], elapsed) if saved else elapsed
    if not moments or not elapsed:
        return None
    bars = max(1, min(_MOST_BARS, len(moments) // 8))
    counts = Counter(min(int(moment / elapsed * bars), bars - 1) for moment in moments)
    rates = [counts[bar] * bars / elapsed for bar in range(bars)]
    return {"rates": rates, "peak": max(rates), "mean": len(moments) / elapsed, "seconds": elapsed}


def _hosts(responses: list[tuple[str, int, int]]) -> dict[str, Any]:
    hosts: dict[str, Counter[int]] = defaultdict(Counter)
    for host, status, calls in responses:
        hosts[host][status] = calls
    return {
        "hosts": sorted(hosts.items(), key=lambda pair: -pair[1].total()),
        "codes": sorted({status for _, status, _ in responses}, key=lambda status: status or 1000),
    }


def _count_fields(records: Iterable[object]) -> FieldCounts:
    fields = FieldCounts()
    for record in records:
        fields.add(record)
    return fields


def _emptiest_first(fields: FieldCounts) -> list[tuple[str, int]]:
    """Each field and the number of records in which it is empty. Nested fields come last."""
    names = sorted(fields.filled, key=lambda name: ("." in name, fields.filled[name]))
    return [(name, fields.records - fields.filled[name]) for name in names]
