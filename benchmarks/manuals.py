"""The Python and PostgreSQL manuals behind nginx, crawled by their links, with five selectors.

It needs Debian's nginx-light, python3.11-doc and postgresql-doc-15.
"""

import argparse
import compileall
import contextlib
import gzip
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import BIN, HERE, flags, measure, peer, unthrottled

sys.path += [str(HERE / "contenders"), str(HERE.parent / "tests/support")]
from manual_work import TEXT_NODES, WHOLE_TEXT, with_parsel
from nginx import Nginx, with_round_trip

MANUALS = {
    "python": "/usr/share/doc/python3.11/html",
    "postgresql": "/usr/share/doc/postgresql-doc-15/html",
}
WIDTH = 32
LATENCY = 0.05
OUT = "out.jsonl"
_SITE = "http://127.0.0.1/"


class RunFailed(Exception):
    """A contender crashed or gave wrong rows, so it gets no time."""


def spider(url, *more):
    arguments = [
        "-a",
        "plugin=manual_adapter:Sync",
        "-a",
        f"plugin_args={json.dumps({'url': url})}",
    ]
    return [BIN / "scrapy", "crawl", "ladon", *arguments, "-O", OUT, *more]


def wanted_fields():
    """``main`` says which in the environment, where every contender finds it too."""
    return TEXT_NODES if os.environ.get("MANUAL_TEXT_NODES") else WHOLE_TEXT


def ladon_crawl(url, *more):
    fields = [
        f"{n}={css}" if isinstance(css, str) else f"{n}[]={css[0]}"
        for n, css in wanted_fields().items()
    ]
    return [BIN / "ladon", "crawl", url, *(f"--field={f}" for f in fields), "-O", OUT, *more]


def ladon_run(adapter, url, *more):
    plugin = ["--plugin", f"manual_adapter:{adapter}", "--plugin-args", json.dumps({"url": url})]
    return [BIN / "ladon", "run", *plugin, "-O", OUT, *unthrottled(WIDTH), *more]


def async_runner(url):
    return [BIN / "python", HERE / "contenders/manual_adapter.py", url, WIDTH, OUT]


def scrapy(parser, url):
    command = [peer("scrapy") / "scrapy", "runspider", HERE / "contenders/manual_scrapy.py"]
    quiet = flags(LOG_LEVEL="INFO", TELNETCONSOLE_ENABLED=0, REMOTE_CONTROL_ENABLED=0)
    arguments = ["-a", f"url={url}", "-a", f"parser={parser}", "-O", OUT]
    return [*command, *arguments, *unthrottled(WIDTH), *quiet]


def script(home, name, parser, url):
    return [peer(home) / "python", HERE / "contenders" / name, parser, url, WIDTH, OUT]


OURS = {
    "spider": lambda url: spider(url, *unthrottled(WIDTH)),
    "ladon crawl": lambda url: ladon_crawl(url, *unthrottled(WIDTH)),
    "spider, job": lambda url: spider(url, *unthrottled(WIDTH), *flags(JOBDIR="job")),
    "async runner": async_runner,
    "2 workers": lambda url: ladon_run("Sync", url, "--workers", 2),
    "Page.css": partial(ladon_run, "Css"),
    "Page.css, 2 workers": lambda url: ladon_run("Css", url, "--workers", 2),
}
_PEERS = {
    "Scrapy": scrapy,
    "Crawlee": partial(script, "crawlee", "manual_crawlee.py"),
    "Scrapling": partial(script, "scrapling", "manual_scrapling.py"),
    "Ladon 0.3.2": partial(script, "ladon", "manual_original.py"),
}
OWN_SELECTORS = {name: partial(command, "own") for name, command in _PEERS.items()}
ONE_PASS = {f"{name}, frostwork": partial(c, "frostwork") for name, c in _PEERS.items()}
OUR_PARSER = {f"{name}, turbohtml": partial(c, "turbohtml") for name, c in _PEERS.items()}
CONTENDERS = OURS | OWN_SELECTORS | ONE_PASS | OUR_PARSER
AT_DEFAULTS = {"spider": spider, "ladon crawl": ladon_crawl}


def page_name(path):
    """``ladon crawl`` saves an index file under its folder's URL."""
    return re.sub(r"(^|/)index\.html$", r"\1", path)


def build_site(root, copies):
    """Copy the manuals under one index page, and return the rows that a crawl must give."""
    for name, source in MANUALS.items():
        home = shutil.copytree(source, root / f"{name}-0", ignore_dangling_symlinks=True)
        for packed in home.rglob("*.html.gz"):  # Debian packs the changelog
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        for page in home.rglob("*.html"):
            Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), 6))
        for copy in range(1, copies):
            (root / f"{name}-{copy}").symlink_to(home)
    homes = (
        f'<a href="{name}-{n}/index.html">{name}</a>' for name in MANUALS for n in range(copies)
    )
    (root / "index.html").write_text(f"<html><title>Manuals</title>{''.join(homes)}</html>")
    for name in ("license", "bugs"):  # the Python manual links to these at the site's root
        (root / f"{name}.html").write_text(f"<html><title>{name}</title></html>")
    rows, urls, seen = {}, [_SITE], {_SITE}
    for url in urls:
        path = url.removeprefix(_SITE)
        file = root / (path or "index.html")
        if file.suffix == ".html" and file.exists():
            row, links = with_parsel(url, file.read_bytes(), _SITE, wanted_fields())
            rows[page_name(path)] = row | {"url": page_name(path)}
            urls += [link for link in dict.fromkeys(links) if link not in seen]
            seen.update(links)
    return rows


def comparable(row):
    """``Page``'s whole text also keeps blocks apart, and leaves out a heading's permalink."""
    return row if wanted_fields() is TEXT_NODES else re.sub("[ ¶#§]", "", str(row))


def check(path, url, expected):
    """Each page's row, once, with every value right."""
    left = dict(expected)
    with path.open(encoding="utf-8") as file:
        for row in map(json.loads, file):
            row["url"] = page_name(row["url"].removeprefix(url))
            wanted = left.pop(row["url"], "no such row, or only one")
            if comparable(row) != comparable(wanted):
                raise RunFailed(f"gave {row}\nexpected {wanted}")
    if left:
        raise RunFailed(f"missed {len(left):,} pages, such as {next(iter(left))}")


def run_once(contender, command, url, expected):
    env = {"SCRAPY_SETTINGS_MODULE": "ladon_scrapy.settings"} if "spider" in contender else {}
    with tempfile.TemporaryDirectory() as folder:
        result = measure(command(url), folder, **env)
        if result.code:
            raise RunFailed(f"failed:\n{result.log[-3000:]}")
        check(Path(folder, OUT), url, expected)
    return result


def polite_rate():
    """Pages a second that the default settings allow one host at this latency."""
    from ladon_scrapy.downloader.defaults import SPIDER

    limits = SPIDER["AUTOTHROTTLE_TARGET_CONCURRENCY"], SPIDER["CONCURRENT_REQUESTS_PER_DOMAIN"]
    return min(limits) / LATENCY


def report(results, count, at_defaults):
    medians = {c: statistics.median(run.seconds for run in runs) for c, runs in results.items()}
    bases = {}
    if at_defaults:
        bases[f"share of the {polite_rate():.0f}/s allowed"] = count / polite_rate()
    groups = {"x fastest peer": OWN_SELECTORS, "x frostwork": ONE_PASS, "x turbohtml": OUR_PARSER}
    for label, group in groups.items():
        if times := [medians[name] for name in group if name in medians]:
            bases[label] = min(times)
    print(f"  {'':<24}{'seconds':>8}{'(min-max)':>16}{'pages/s':>9}{'MB':>6}", *bases, sep="  ")
    for contender, runs in results.items():
        seconds, times = medians[contender], [run.seconds for run in runs]
        spread = f"({min(times):.2f}-{max(times):.2f})"
        print(
            f"  {contender:<24}{seconds:>8.2f}{spread:>16}{count / seconds:>9,.0f}"
            f"{max(run.megabytes for run in runs):>6.0f}",
            *(f"{base / seconds:>{len(label)}.2f}" for label, base in bases.items()),
            sep="  ",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CONTENDERS, metavar="CONTENDER")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=2, help="of each manual")
    parser.add_argument("--defaults", action="store_true", help="default settings, 50 ms latency")
    parser.add_argument("--text-nodes", action="store_true", help="::text, and not whole text")
    options = parser.parse_args()
    commands = OURS | OWN_SELECTORS | OUR_PARSER
    if options.text_nodes:
        os.environ["MANUAL_TEXT_NODES"] = "1"
        commands = OURS | OWN_SELECTORS | ONE_PASS
    if options.defaults:
        commands = AT_DEFAULTS
    results = {name: [] for name in commands if not options.only or name in options.only}
    failures = []
    for package in ("ladon", "ladon_scrapy"):  # as pip has done for the peers
        compileall.compile_dir(HERE.parent / package, quiet=1)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at this process's
            expected = pool.submit(build_site, root, options.copies).result()
        nginx = stack.enter_context(Nginx(root, server="gzip_static on; tcp_nodelay on;"))
        url = (
            stack.enter_context(with_round_trip(nginx, LATENCY)) if options.defaults else nginx.url
        )
        for _ in range(options.rounds):  # interleaved, so that a slow spell hits all alike
            for name in list(results):
                try:
                    results[name].append(run_once(name, commands[name], f"{url}/", expected))
                except RunFailed as error:
                    failures.append(f"{name} {error}")
                    del results[name]
    pace = "default settings at 50 ms" if options.defaults else f"{WIDTH} requests at once"
    print(
        f"{len(expected):,} pages, {os.cpu_count()} cores, {pace}, "
        f"whole-process times, median of {options.rounds}"
    )
    report(results, len(expected), options.defaults)
    if failures:
        raise SystemExit("\n\n".join(failures))


if __name__ == "__main__":
    main()
