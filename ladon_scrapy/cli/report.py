"""``ladon report``: a job on one page, which needs no script and no other file."""

import html
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ladon.base.errors import FeedError
from ladon.base.files import atomic_write
from ladon.base.text import printable
from ladon.jobs.causes import by_cause
from ladon.jobs.reader import JobReader

_MOST_ROWS = 100
_BARS = 60


class Markup(str):
    """HTML of our own. Any other value that goes into a page is escaped."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    inner = "".join(c if isinstance(c, Markup) else _escaped(c) for c in children)
    pairs = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def _escaped(value: object) -> str:
    return f"{value:,}" if type(value) is int else html.escape(printable(str(value)))


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> Markup:
    if not rows:
        return tag("p", empty, class_="quiet")
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows[:_MOST_ROWS]]
    more = [tag("caption", f"and {len(rows) - _MOST_ROWS:,} more")] * (len(rows) > _MOST_ROWS)
    return tag("table", *more, tag("tr", *(tag("th", name) for name in header)), *body)


def report(options: Namespace) -> int:
    with JobReader(options.job) as job:
        status = job.status()
        parts = {
            "title": _escaped((status["plugin"] or "job").partition(" (")[0]),
            "outcome": _outcome(status),
            "throughput": _throughput(job.throughput()),
            "hosts": _hosts(job.responses()),
            "failures": _failures(job),
            "fields": _fields(job.records()),
        }
    page = Template(files(__package__).joinpath("report.html.tmpl").read_text("utf-8"))
    try:
        with atomic_write(Path(options.output)) as file:
            file.write(page.substitute(parts).encode())
    except OSError as error:
        raise FeedError(f"cannot write {options.output}: {error.strerror}") from None
    return 0


def _outcome(status: dict[str, Any]) -> Markup:
    names = ("planned", "saved", "failed", "dropped", "pending", "failed_branches", "new", "gone")
    tiles = [
        tag(
            "div",
            tag("b", status[name]),
            name.replace("_", " "),
            class_="bad" if status[name] and name.startswith("failed") else "",
        )
        for name in names
        if status[name] is not None
    ]
    runs = f" after {status['runs']} run{'s' * (status['runs'] != 1)} of {status['plugin']}"
    word = tag(
        "strong", status["outcome"], class_="good" if status["outcome"] == "finished" else "bad"
    )
    message = [tag("pre", status["message"])] if status["message"] else []
    return tag("div", tag("p", word, runs), *message, tag("div", *tiles, class_="tiles"))


def _throughput(runs: list[list[float]]) -> Markup:
    """The runs are laid end to end, without the time between them."""
    moments, elapsed = [], 0.0
    for started, *saved in runs:
        moments += [elapsed + max(0.0, at - started) for at in saved]
        elapsed = max(moments[-1], elapsed) if saved else elapsed
    if not moments or not elapsed:
        return tag("p", "No record has been saved.", class_="quiet")
    bars = max(1, min(_BARS, len(moments) // 8))
    counts = Counter(min(int(moment / elapsed * bars), bars - 1) for moment in moments)
    width, top = elapsed / bars, max(counts.values())
    columns = [
        tag("i", style=f"height:{100 * counts[i] / top:.1f}%", title=f"{counts[i] / width:,.1f}/s")
        for i in range(bars)
    ]
    end = f"{elapsed:.1f} s" if elapsed < 60 else timedelta(seconds=round(elapsed))
    legend = f"records a second: peak {top / width:,.1f}, mean {len(moments) / elapsed:,.1f}"
    axis = tag("div", tag("span", "0"), tag("span", legend), tag("span", end), class_="axis")
    return tag("div", tag("div", *columns, class_="chart"), axis)


def _hosts(responses: list[tuple[str, int, int]]) -> Markup:
    hosts: dict[str, Counter[int]] = defaultdict(Counter)
    for host, status, calls in responses:
        hosts[host][status] = calls
    statuses = sorted({status for _, status, _ in responses}, key=lambda status: status or 1000)
    busiest = sorted(hosts, key=lambda host: -hosts[host].total())
    rows = [[host, *(hosts[host][status] or "" for status in statuses)] for host in busiest]
    header = ["host", *(str(status or "no response") for status in statuses)]
    return _table(header, rows, "No request has been made.")


def _failures(job: JobReader) -> Markup:
    rows = []
    for cause in by_cause(job.failures(), keep=3):
        first = cause.entries[0]
        trace = tag("details", tag("summary", "traceback"), tag("pre", first.traceback[-10_000:]))
        refs = tag("ul", *(tag("li", entry.ref[:300]) for entry in cause.entries))
        about = tag("div", tag("b", cause.title), tag("p", first.error[:500]), refs, trace)
        rows.append([about, cause.count])
    return _table(["cause", "failures"], rows, "Nothing has failed.")


def _fields(records: Iterable[object]) -> Markup:
    filled: Counter[str] = Counter()
    total = 0
    for total, record in enumerate(records, 1):  # noqa: B007
        _count_filled(record if isinstance(record, dict) else {"value": record}, "", filled)
    rows = []
    for name, count in sorted(
        filled.items(), key=lambda pair: pair[1] if "." not in pair[0] else total + pair[1]
    ):
        share = f"{100 * (total - count) / total:.1f}%"
        rows.append(
            [
                name,
                tag("div", tag("i", style=f"width:{share}"), class_="meter"),
                share,
                total - count,
            ]
        )
    return _table(["field", "", "empty", "records"], rows, "No record has been saved.")


def _count_filled(record: dict[Any, Any], prefix: str, filled: Counter[str]) -> None:
    """Missing, null, blank text and an empty list are empty. 0 and false are not."""
    for key, value in record.items():
        name = f"{prefix}{key}"
        if name in filled or len(filled) < 10 * _MOST_ROWS or not prefix:
            text = value.strip() if isinstance(value, str | bytes) else value
            filled[name] += bool(text) if hasattr(text, "__len__") else text is not None
            if isinstance(value, dict) and not prefix:
                _count_filled(value, f"{name}.", filled)
