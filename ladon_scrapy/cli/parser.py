"""The command line's grammar."""

import argparse
import sys
from typing import Any, NoReturn

_EXIT_CODES = (
    "exit codes: 0 clean, 1 fatal or bad usage, 2 some failures, 3 not ready, 4 a check failed, "
    "130 stopped"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")  # 2 is for failures


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from ladon.version import __version__

        sys.stdout.write(f"ladon {__version__}\n")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ladon", description="Run typed crawlers on Scrapy.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, target: str, text: str, **more: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False, **more)
        sub.set_defaults(command=target)
        return sub

    new = command("new", "new:new", "start a project: an adapter, settings and a test")
    new.add_argument("name", metavar="NAME", help="its folder and package")

    trial = command("try", "trial:trial", "follow one path to a leaf, showing each step")
    _plugin_options(trial)
    trial.add_argument("--ref", metavar="URL", help="start here: a URL, or a line of a plan file")
    trial.add_argument(
        "--stage", help="run only this: source, sink, or an expander's number from 1"
    )
    trial.add_argument(
        "--pick", default="1", metavar="N[,N...]", help="the child to follow at each level"
    )

    plan = command("plan", "crawl:plan", "list the leaves in a file", epilog=_EXIT_CODES)
    _plugin_options(plan)
    _root_options(plan)
    plan.add_argument("-O", "--plan-out", required=True, metavar="FILE", help="the plan to write")

    run = command("run", "crawl:run", "run a crawl", epilog=_EXIT_CODES)
    _plugin_options(run)
    _root_options(run)
    _run_options(run)

    site = command("crawl", "crawl:site", "crawl a site, with no code", epilog=_EXIT_CODES)
    add = site.add_argument
    add("url", metavar="URL", help="each HTML page on its host and under its path is taken once")
    add("--field", action="append", default=[], metavar="NAME=CSS", help="NAME[] for all matches")
    add("--allow", action="append", default=[], metavar="REGEX", help="follow only such URLs")
    add("--deny", action="append", default=[], metavar="REGEX", help="follow no such URL")
    _engine_options(site)
    _root_options(site)
    _run_options(site)

    for name, text in (("status", "a job's counts"), ("failures", "a job's failures, by cause")):
        sub = command(name, f"inspect:{name}", f"show {text}")
        sub.add_argument("job", metavar="JOB", help="the job's folder")
        sub.add_argument("--json", action="store_true", help="everything, for programs")
    for name, text in (
        ("export:export", "write a job's records to a file or a database"),
        ("export:changes", "write what a job's last update added, changed and removed"),
        ("report:report", "write a job's report as one HTML page"),
    ):
        sub = command(name.partition(":")[2], name, text)
        if name == "export:export":
            text = "the records of the Nth expander, or of the sink, with _id and _parent_id"
            sub.add_argument("--level", metavar="N|sink", help=text)
        sub.add_argument("job", metavar="JOB", help="the job's folder")
        sub.add_argument("-O", dest="output", required=True, metavar="FILE", help="is overwritten")

    demo = command("demo", "info:demo", "serve the demo shop on loopback")
    demo.add_argument("--port", type=int)
    command("info", "info:info", "show the versions in use")
    return parser


def _plugin_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--plugin", metavar="MODULE:NAME", help="or FILE.py:NAME; by default the project's")
    add("--plugin-args", metavar="JSON", help="keyword arguments for the plugin's class")
    _engine_options(parser)


def _engine_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="a Scrapy setting")
    add("--respect-robots-txt", action=argparse.BooleanOptionalAction, help="on by default")
    add("--record", metavar="DIR", help="keep every response here")
    add("--replay", metavar="DIR", help="answer from a recording, with no request at all")
    add(
        "-L",
        "--loglevel",
        type=str.upper,
        choices=["DEBUG", "INFO", "WARNING", "ERROR"],
        help="INFO and DEBUG add Scrapy's own lines",
    )


def _root_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--ref", action="append", metavar="URL", help="a root, in place of discovery")
    add("--refs", metavar="FILE", help="roots, one a line")
    add("--leaf-limit", metavar="N", help="leaves to take from each root")
    add("--concurrent", action="store_true", default=None, help="overlap calls that share no state")
    add("--max-depth", metavar="N", help="steps of follow from a root")
    add("--unique", action="store_true", default=None, help="take each leaf's URL once")
    add("--keep-going", action="store_true", default=None, help="go on past a root that fails")
    add("--min-records", metavar="N", help="fail the check with fewer records (default 1)")
    add("--max-failures", metavar="N", help="stop, and fail the check, at more failures")
    add("--shard", metavar="K/N", help="share K of N of the plan's leaves, or else of the roots")


def _run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", action="append", metavar="FILE[:FORMAT]", help="a feed to add to")
    add("-O", "--overwrite-output", action="append", metavar="FILE[:FORMAT]", help="one to replace")
    add("--on-leaf", metavar="MODULE:NAME", help="called with (record, parent_record)")
    add("--plan-out", metavar="FILE", help="only list the leaves, in this file")
    add("--plan", metavar="FILE", help="consume the leaves of this plan")
    add("--on-planned-leaf", metavar="MODULE:NAME", help="called with (record, leaf_ref)")
    add("--job", metavar="DIR", help="keep a journal here; the same command then resumes")
    add("--retry-failed", action="store_true", default=None, help="redo the job's failures")
    add("--refresh", action="store_true", default=None, help="consume what is new to the job")
    add("--update", nargs="?", const="1", metavar="all", help="bring the job's records up to date")
    add(
        "--max-gone",
        metavar="PERCENT",
        help="of the records, that an update may remove (default 50)",
    )
    add(
        "--require",
        action="append",
        metavar="FIELD[:PERCENT]",
        help="a field that must be filled in",
    )
    add("--workers", metavar="N", help="make the calls in N local processes")
    add("--cluster", metavar="ADDRESS", help="make the calls on this Dask scheduler's workers")
