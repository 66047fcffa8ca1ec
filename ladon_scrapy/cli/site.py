"""``ladon crawl``: ``ladon run`` with ``SitePlugin``."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ladon.base.errors import UsageError
from ladon_scrapy.cli.crawl import command_settings, run_with
from ladon_scrapy.sites.plugin import SitePlugin
from ladon_scrapy.spider.refs_file import read_refs


def site(options: Namespace) -> int:
    others = list(options.ref or ())
    if options.refs is not None:
        others += read_refs(Path(options.refs.strip()).expanduser())
    if options.url is None and not others:
        raise UsageError("give a URL, or a file of them with --refs")
    if others:
        options.ref = others if options.url is None else [options.url, *others]
        options.refs = None
    options.plugin = "ladon_scrapy:SitePlugin"
    options.plugin_args = _plugin_arguments(options)
    SitePlugin(**options.plugin_args)  # refuses a bad argument before anything is started
    settings = command_settings(options)
    flags = options.output, options.overwrite_output, options.on_leaf, options.plan_out
    if not any(flags) and not any(settings[name] for name in ("FEEDS", "ITEM_PIPELINES", "JOBDIR")):
        print("ladon: this run saves nothing; add -O pages.jsonl to keep it", file=sys.stderr)
    return run_with(options, settings)


def _plugin_arguments(options: Namespace) -> dict[str, Any]:
    """A job compares these with its own, so an option that is not given is not named."""
    optional = {
        name: getattr(options, name) for name in ("content", "type", "subdomains", "sitemap")
    }
    arguments = {
        "url": options.url,
        "fields": _fields(options.field),
        "allow": options.allow,
        "deny": options.deny,
        **optional,
    }
    return {name: value for name, value in arguments.items() if value is not None}


def _fields(pairs: list[str]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for pair in pairs:
        name, equals, css = (part.strip() for part in pair.partition("="))
        if not (name and equals and css):
            raise UsageError(f"--field takes NAME=CSS, such as title=h1; got {pair!r}")
        key = name.removesuffix("[]")
        if key in fields:
            raise UsageError(f"--field names {key} twice")
        fields[key] = css if key == name else [css]
    return fields
