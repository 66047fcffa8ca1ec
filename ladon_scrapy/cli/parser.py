"""The command line's grammar."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NoReturn

lazy from ladon.version import __version__
lazy from ladon_scrapy.spider.arguments import OPTIONS

_EXIT_CODES = (
    "exit codes: 0 clean, 1 fatal or bad usage, 2 some failures, 3 not ready, 4 a check failed, "
    "130 stopped"
)


class _Parser(argparse.ArgumentParser):
    def __init__(
        self, add_flags: Callable[[argparse.ArgumentParser], None] | None = None, **more: Any
    ) -> None:
        super().__init__(**more)
        self._add_flags = add_flags

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Declared options import the engine, so only the command that was chosen gets its flags.
        if self._add_flags is not None:
            self._add_flags(self)
            self._add_flags = None
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")  # 2 is for failures


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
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

    text = "follow one path to a leaf, showing each step"
    command("try", "trial:trial", text, add_flags=_try_flags)
    text = "list the leaves in a file"
    command("plan", "crawl:plan", text, add_flags=_plan_flags, epilog=_EXIT_CODES)
    command("run", "crawl:run", "run a crawl", add_flags=_run_flags, epilog=_EXIT_CODES)
    text = "crawl a site, with no code"
    command("crawl", "site:site", text, add_flags=_crawl_flags, epilog=_EXIT_CODES)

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
        if name == "export:changes":
            text = "what the last run would change, if a check has refused it"
            sub.add_argument("--refused", action="store_true", help=text)
        sub.add_argument("job", metavar="JOB", help="the job's folder")
        sub.add_argument("-O", dest="output", required=True, metavar="FILE", help="is overwritten")
        _set_flag(sub)

    demo = command("demo", "info:demo", "serve the demo shop on loopback")
    demo.add_argument("--port", type=int)
    demo.add_argument(
        "--day", type=int, default=1, metavar="N", help="the shop as it is on this day, from 1"
    )
    command("info", "info:info", "show the versions in use")
    return parser


def _try_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--ref", metavar="URL", help="start here: a URL, or a line of a plan file")
    add("--stage", help="run only this: source, sink, or an expander's number from 1")
    add("--pick", default="1", metavar="N[,N...]", help="the child to follow at each level")
    _setting_flags(parser)
    _declared_flags(parser, "try")


def _plan_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-O", "--plan-out", required=True, metavar="FILE", help="the plan to write")
    _setting_flags(parser)
    _declared_flags(parser, "plan")


def _run_flags(parser: argparse.ArgumentParser) -> None:
    _feed_and_job_flags(parser)
    _setting_flags(parser)
    _declared_flags(parser, "run")


def _crawl_flags(parser: argparse.ArgumentParser) -> None:
    text = "a start page; each page on its host and under its path is saved once"
    parser.add_argument("url", nargs="?", metavar="URL", help=text)
    add = parser.add_argument_group("what to save; by default, Markdown and metadata").add_argument
    add("--field", action="append", default=[], metavar="NAME=CSS", help="NAME[] for all matches")
    add("--type", action="append", help="each schema.org item of this type, such as Product")
    text = "Markdown and metadata, beside the fields or items"
    add("--content", action=argparse.BooleanOptionalAction, help=text)
    add = parser.add_argument_group("what to follow").add_argument
    add("--allow", action="append", default=[], metavar="REGEX", help="only such URLs")
    add("--deny", action="append", default=[], metavar="REGEX", help="no such URL")
    add("--subdomains", action="store_true", default=None, help="the names below the host too")
    add(
        "--sitemap", action=argparse.BooleanOptionalAction, help="the site's sitemap; on by default"
    )
    _feed_and_job_flags(parser)
    _setting_flags(parser)
    _declared_flags(parser, "crawl")


def _feed_and_job_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", action="append", metavar="FILE[:FORMAT]", help="a feed to add to")
    add("-O", "--overwrite-output", action="append", metavar="FILE[:FORMAT]", help="one to replace")
    add("--job", metavar="DIR", help="keep a journal here; the same command then resumes")


def _set_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="a Scrapy setting"
    )


def _setting_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that stand for Scrapy settings."""
    add = parser.add_argument
    _set_flag(parser)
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


def _declared_flags(parser: argparse.ArgumentParser, command: str) -> None:
    """The flags that stand for spider arguments. The spider parses their values."""
    groups = {}
    for option in OPTIONS.values():
        if command not in option.commands:
            continue
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        kind = option.kind
        shape: dict[str, Any]
        if kind.metavar is None:
            shape = {"action": "store_const", "const": kind.bare}
        elif kind.bare is not None:
            shape = {"metavar": kind.metavar, "nargs": "?", "const": kind.bare}
        else:
            shape = {"metavar": kind.metavar, "action": "append" if kind.repeats else "store"}
        text = option.description.replace("%", "%%")
        groups[option.group].add_argument(option.flag, help=text, **shape)
