"""Runs one contender as a whole process, and checks what it wrote."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
PEERS = {
    "scrapy": ["scrapy==2.20.*"],
    "ladon": ["ladon-crawl==0.3.2", "parsel"],
    "crawlee": ["crawlee[parsel]==1.11.*", "trafilatura"],
    "crawlee-browser": ["crawlee[playwright]==1.11.*"],
    "scrapling": ["scrapling[fetchers]==0.5.*", "markdownify"],
    "crawl4ai": ["crawl4ai==0.9.*"],
    "trafilatura": ["trafilatura==2.4.*"],
    "dlt": ["dlt[duckdb,parquet,postgres]==1.34.*"],
}
_NO_BUILD_FOR_OUR_PYTHON = {"crawl4ai": "python3.14", "dlt": "python3.14"}
_EXTRACTORS = ["frostwork", "turbohtml", "ada-url"]  # manuals.py runs each peer with these too
_LONGEST_RUN = 900


def peer(name):
    """The bin folder of a peer's own environment, which is made on first use."""
    home = HERE / ".peers" / name
    if not (home / "ready").exists():
        python = _NO_BUILD_FOR_OUR_PYTHON.get(name, sys.executable)
        subprocess.run([python, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-q", *PEERS[name], *_EXTRACTORS], check=True)
        (home / "ready").touch()
    return home / "bin"


def environment(**more):
    return os.environ | {
        "PYTHONPATH": f"{HERE}:{HERE / 'contenders'}",
        "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",  # or Scrapy downloads the list
        "NO_PROXY": "*",
        **more,
    }


@dataclass
class Measure:
    seconds: float
    megabytes: float
    code: int
    log: str


def measure(command, folder, **env):
    """Wall time and peak memory of a process, from before it starts until it has ended."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment(**env), stdout=log, stderr=log
        )
        limit = threading.Timer(_LONGEST_RUN, process.kill)
        limit.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        limit.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        return Measure(seconds, usage.ru_maxrss / 1024, process.returncode, log.read())


def ids_in(path):
    """The records' ids. A record with a wrong field is an error."""
    with path.open(newline="") as file:
        for record in csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file):
            if record["name"] != f"item {record['id']}" or float(record["price"]) != 9.5:
                raise SystemExit(f"wrong record in {path}: {record}")
            yield int(record["id"])


def check(path, count):
    """Each of the records, once."""
    seen = bytearray(count)  # small, since a child's peak memory starts at this process's
    for number in ids_in(path):
        seen[number] += 1
    if seen.count(1) != count:
        raise SystemExit(f"{path} has {seen.count(1)} of {count} records exactly once")


def flags(**settings):
    return [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]


def ladon_run(url, *more, adapter="Sync", width=32, **arguments):
    name = adapter if ":" in adapter else f"adapter:{adapter}"
    plugin = ["--plugin", name, "--plugin-args", json.dumps({"url": url, **arguments})]
    return [BIN / "ladon", "run", *plugin, *unthrottled(width), *more]


def unthrottled(width):
    return flags(
        CONCURRENT_REQUESTS=width, CONCURRENT_REQUESTS_PER_DOMAIN=width, AUTOTHROTTLE_ENABLED=0
    )


def server_report(url, route="report"):
    """What the server has seen. Each call starts its list of arrivals anew."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/{route}") as response:
        return json.load(response)
