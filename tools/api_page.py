"""The reference page of the public API, made from its signatures and docstrings."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

_REPO = Path(__file__).parents[1]
_MODULES = ("ladon", "ladon.testing", "ladon_scrapy")
_INTRODUCTION = """\
# Python API

<!-- Generated from the docstrings by `python tools/reference.py`. -->

A name is imported from `ladon`, unless its entry names another module.
"""
# A name with a dot is not exported by those modules. Users get its instances from a call.
_SECTIONS = {
    "Stages": """
        CrawlPlugin Source Expander Sink Ref Expansion in_thread last_update
        AsyncCrawlPlugin AsyncSource AsyncExpander AsyncSink""",
    "Pages and sites": """
        Page ladon_scrapy.parsing.form.Form SitePlugin Scope normalize_url
        SitemapSource AsyncSitemapSource""",
    "Clients": """
        HttpClient AsyncHttpClient ladon.networking.protocols.CallOptions
        ladon.networking.protocols.GetOptions ladon.networking.protocols.BodyOptions
        Result Download Render HttpClientConfig ProxyPool RoundRobinProxyPool validate_proxy
        CircuitState SyncHttpClientProtocol AsyncHttpClientProtocol FullSyncHttpClientProtocol
        FullAsyncHttpClientProtocol make_http_client make_async_http_client""",
    "Runners": """
        run_plugin run_crawl plan_crawl_sync execute_plan_sync
        async_run_plugin async_run_crawl plan_crawl execute_plan
        RunConfig RunResult PluginRunResult Failure CrawlPlan
        read_job ladon.jobs.dataset.JobRecords""",
    "Scrapy": "Addon LadonSpider",
    "Tests": "CannedClient AsyncCannedClient Canned replay_client async_replay_client Ok Err",
    "Several sources": """
        MultiSourceSink AsyncMultiSourceSink FetchPredicate Verdict AllOf AnyOf Not
        DecisionTracker DecisionEvent SqliteDecisionTracker NullDecisionTracker""",
    "Storage": """
        Storage LocalFileStorage Repository RunAudit RunRecord NullRepository LadonMCPAdapter""",
}
# Their members are those of another entry, or only the engine calls them.
_WITHOUT_MEMBERS = """
    CrawlPlugin AsyncCrawlPlugin AsyncSource AsyncExpander AsyncSink SitePlugin SitemapSource
    AsyncSitemapSource AsyncHttpClient SyncHttpClientProtocol AsyncHttpClientProtocol
    FullSyncHttpClientProtocol FullAsyncHttpClientProtocol RoundRobinProxyPool Addon LadonSpider
    CannedClient AsyncCannedClient AsyncMultiSourceSink AllOf AnyOf Not NullDecisionTracker
    LocalFileStorage NullRepository"""
_FIELDS_ARE_IN = {
    "RunConfig": "[Options](options.md) describes each field.",
    "HttpClientConfig": "[Networking](networking.md#fields-and-settings) describes each field.",
}
_INTERNAL = {"Scope": ("check", "is_on_site", "plainer_spellings", "destination")}
_DEFAULTS = {"cast(Any, dict)()": "{}", "dict()": "{}", "_NO_TRACKER": "NullDecisionTracker()"}
_WIDTH = 100


def api_page() -> str:
    """The page as Markdown. An export with no section or no docstring is a ``LookupError``."""
    loader = griffe.GriffeLoader(search_paths=[_REPO], allow_inspection=False)
    for package in ("ladon", "ladon_scrapy"):
        loader.load(package)
    modules = loader.modules_collection
    homes = {
        str(name): module
        for module in _MODULES
        for name in modules[module].exports
        if not str(name).startswith("_")
    }
    blocks = [_INTRODUCTION.rstrip()]
    for title, names in _SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            home = None if "." in name else homes.pop(name)
            blocks += _entry(_target(modules[f"{home}.{name}" if home else name]), home)
    unplaced = [name for name in homes if not name.endswith("Error")]
    if unplaced:
        raise LookupError(f"give these a section in {__file__}: {', '.join(unplaced)}")
    errors = [_target(modules[f"{home}.{name}"]) for name, home in homes.items()]
    blocks += ["## Errors", _error_table(errors)]
    return "\n\n".join(blocks) + "\n"


def _target(thing: griffe.Object | griffe.Alias) -> griffe.Object:
    return thing.final_target if isinstance(thing, griffe.Alias) else thing


def _entry(thing: griffe.Object, home: str | None) -> Iterator[str]:
    yield f"### {thing.name}"
    lines = [] if home in ("ladon", None) else [f"from {home} import {thing.name}", ""]
    members = _members(thing) if isinstance(thing, griffe.Class) else {}
    constructor = members.get("__init__")
    if isinstance(thing, griffe.Function):
        keyword = "async def" if "async" in thing.labels else "def"
        lines.append(_signature(f"{keyword} {thing.name}", thing))
    elif constructor is not None and home is not None and thing.name not in _FIELDS_ARE_IN:
        lines.append(_signature(thing.name, constructor))
    if lines:
        yield "```python\n" + "\n".join(lines).strip() + "\n```"
    yield _text(thing)
    if constructor is not None and constructor.docstring:
        yield _text(constructor)
    if thing.name in _FIELDS_ARE_IN:
        yield _FIELDS_ARE_IN[thing.name]
    elif thing.name not in _WITHOUT_MEMBERS.split():
        items = [_item(name, member) for name, member in members.items() if _is_shown(member)]
        if items:
            yield "\n".join(items)


def _members(cls: griffe.Class) -> dict[str, griffe.Object]:
    """With those of its bases, unless a base is an entry that the reader has just seen."""
    found: dict[str, griffe.Object] = {}
    for owner in (cls, *cls.mro()):
        if owner is cls or owner.name != "CallOptions":
            for name, member in owner.members.items():
                if not member.is_alias and name not in _INTERNAL.get(cls.name, ()):
                    found.setdefault(name, member)
    return found


def _is_shown(member: griffe.Object) -> bool:
    """A plain attribute is shown only if it is described. The others must be."""
    if member.name.startswith("_"):
        return False
    return member.is_function or "property" in member.labels or member.docstring is not None


def _item(name: str, member: griffe.Object) -> str:
    if isinstance(member, griffe.Function):
        head = _signature(name, member, width=None)
    elif isinstance(member, griffe.Attribute) and member.annotation is not None:
        head = f"{name}: {_type(member.annotation)}"
    else:
        head = name
    return f"- `{head}`\n" + textwrap.indent(f"— {_text(member)}", "    ")


def _signature(name: str, function: griffe.Function, width: int | None = _WIDTH) -> str:
    kinds = griffe.ParameterKind
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        has_star = any(part.startswith("*") for part in parts)
        if parameter.kind is kinds.keyword_only and not has_star:
            parts.append("*")
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        part = stars + parameter.name
        if parameter.annotation is not None:
            part += f": {_type(parameter.annotation)}"
        if parameter.default is not None and not stars:
            part += f" = {_DEFAULTS.get(str(parameter.default), parameter.default)}"
        parts.append(part)
    returns = "" if str(function.returns) == "None" else f" -> {_type(function.returns)}"
    line = f"{name}({', '.join(parts)}){returns}"
    if width is None or len(line) <= width:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def _type(annotation: object) -> str:
    """Without the suffixes that give a type variable's variance."""
    return re.sub(r"(?<=[TE])_(co|contra)\b", "", str(annotation))


def _text(thing: griffe.Object) -> str:
    if thing.docstring is None:
        raise LookupError(f"{thing.path} is public, and needs a docstring")
    return thing.docstring.value.replace("``", "`")


def _error_table(errors: list[griffe.Object]) -> str:
    rows = [
        (", ".join(_public_bases(error, errors)), error.name, " ".join(_text(error).split()))
        for error in errors
    ]
    lines = [f"| `{name}` | {bases} | {text} |" for bases, name, text in sorted(rows)]
    return "\n".join(["| Error | A kind of | Meaning |", "|---|---|---|", *lines])


def _public_bases(error: griffe.Class, errors: list[griffe.Object]) -> list[str]:
    public = {each.name for each in errors} | {"ValueError"}
    return [f"`{base}`" for base in error.bases if str(base) in public]
