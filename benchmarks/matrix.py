"""Every workload through every interface and every peer."""

import argparse
import json
import os
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import trustme
from harness import BIN, HERE, check, flags, ladon_run, measure, peer, unthrottled
from server import serving

WIDTH = 32
OUT = "out.jsonl"
# The spider's own defaults, given to stock Scrapy as well.
THROTTLE = flags(
    AUTOTHROTTLE_ENABLED=1, AUTOTHROTTLE_START_DELAY=0.1, AUTOTHROTTLE_TARGET_CONCURRENCY=4
)
_HANDLER = "ladon_scrapy.http11.handler.HttpHandler"
TUNED = flags(
    BENCH_TUNED=1,
    ASYNCIO_EVENT_LOOP="uvloop.Loop",
    DOWNLOAD_HANDLERS=json.dumps({"http": _HANDLER, "https": _HANDLER}),
    SCHEDULER_PRIORITY_QUEUE="scrapy.pqueues.ScrapyPriorityQueue",
)
PROJECT = flags(
    SPIDER_MIDDLEWARES=json.dumps(
        {"project.Stamps": 500, "project.Filters": 510, "project.Counts": 520}
    ),
    ITEM_PIPELINES=json.dumps({"project.Validates": 300}),
)


def spider(url, *more, adapter="Sync", out=OUT):
    arguments = ["-a", f"plugin=adapter:{adapter}", "-a", f"plugin_args={json.dumps({'url': url})}"]
    return [BIN / "scrapy", "crawl", "ladon", *arguments, *unthrottled(WIDTH), "-O", out, *more]


def stock(url, *more, home=None, script="scrapy_spider.py"):
    quiet = flags(
        LOG_LEVEL="INFO", ROBOTSTXT_OBEY=1, TELNETCONSOLE_ENABLED=0, REMOTE_CONTROL_ENABLED=0
    )
    command = [
        (home or peer("scrapy")) / "scrapy",
        "runspider",
        HERE / "contenders" / script,
        "-a",
        f"url={url}",
        "-O",
        OUT,
    ]
    return [*command, *unthrottled(WIDTH), *quiet, *more]


def script(home, name, mode, url):
    return [home / "python", HERE / "contenders" / name, mode, url, WIDTH, OUT]


CONTENDERS = {
    "spider": spider,
    "spider, async adapter": lambda url: spider(url, adapter="Async"),
    "spider, CSV": lambda url: spider(url, out="out.csv"),
    "spider, job": lambda url: spider(url, *flags(JOBDIR="job")),
    "spider, AutoThrottle": lambda url: spider(url, *THROTTLE),
    "spider, middlewares": lambda url: spider(url, *PROJECT),
    "ladon run": lambda url: ladon_run(url, "-O", OUT),
    "ladon run, 2 workers": lambda url: ladon_run(url, "-O", OUT, "--workers", 2),
    "async runner": lambda url: script(BIN, "library.py", "async", url),
    "plan and execute": lambda url: script(BIN, "library.py", "plan", url),
    "sync runner": lambda url: script(BIN, "library.py", "overlap", url),
    "sync runner, one call": lambda url: script(BIN, "library.py", "sync", url),
    "Scrapy": stock,
    "Scrapy, tuned": lambda url: stock(url, *TUNED, home=BIN),
    "Scrapy, AutoThrottle": lambda url: stock(url, *THROTTLE),
    "Scrapy, middlewares": lambda url: stock(url, *PROJECT),
    "Crawlee": lambda url: script(peer("crawlee"), "crawlee_crawler.py", "memory", url),
    "Crawlee, disk": lambda url: script(peer("crawlee"), "crawlee_crawler.py", "disk", url),
    "Ladon 0.3.2 async": lambda url: script(peer("ladon"), "library.py", "async", url),
    "Ladon 0.3.2 sync": lambda url: script(peer("ladon"), "library.py", "sync", url),
}
_WITH_MIDDLEWARES = ["Scrapy, middlewares", "spider, middlewares"]
_PEERS = ["Scrapy", "Crawlee", "Ladon 0.3.2 async"]


@dataclass
class Workload:
    site: dict
    contenders: list
    env: dict = field(default_factory=dict)
    rounds: int = 3


WORKLOADS = {
    "small": Workload(
        {"leaves": 20_000},
        [c for c in CONTENDERS if c not in ("Crawlee, disk", *_WITH_MIDDLEWARES)],
    ),
    "middlewares": Workload({"leaves": 20_000}, _WITH_MIDDLEWARES),
    "durable": Workload({"leaves": 10_000}, ["spider", "spider, job", "Crawlee, disk"]),
    "html": Workload(
        {"leaves": 3000, "html": True, "tls": True},
        ["spider", "async runner", *_PEERS, "Ladon 0.3.2 sync"],
    ),
    "latency": Workload(
        {"leaves": 3200, "latency": 0.05}, ["spider", "async runner", "sync runner", *_PEERS]
    ),
    "roots": Workload(
        {"roots": 400, "leaves": 8, "latency": 0.05},
        ["spider", "async runner", "sync runner", *_PEERS],
    ),
    "hosts": Workload(
        {"leaves": 20_000, "hosts": 200}, ["spider", "async runner", "Scrapy", "Crawlee"]
    ),
    "ten": Workload(
        {"leaves": 10}, ["spider", "ladon run", "sync runner", *_PEERS, "Ladon 0.3.2 sync"]
    ),
    "parsing": Workload(
        {"leaves": 2500, "html": True},
        ["ladon run", "ladon run, 2 workers"],
        {"BENCH_PARSES": "10"},
    ),
    "100k": Workload({"roots": 10, "leaves": 10_000}, ["spider", "Scrapy", "Crawlee"], rounds=1),
    "million": Workload({"leaves": 1_000_000}, ["spider"], rounds=1),
}


def run_once(contender, url, count, env):
    with tempfile.TemporaryDirectory(prefix=f"{contender} ") as folder:
        if contender.startswith("spider"):
            env = {**env, "SCRAPY_SETTINGS_MODULE": "ladon_scrapy.settings"}
        result = measure(CONTENDERS[contender](url), folder, **env)
        if result.code:
            raise SystemExit(f"{contender} failed:\n{result.log[-3000:]}")
        check(next(Path(folder).glob("out.*")), count)
        return result


def run_workload(name, only, rounds, folder):
    workload = WORKLOADS[name]
    rounds = rounds or workload.rounds
    site, env = dict(workload.site), dict(workload.env)
    if site.get("tls"):
        authority, site["tls"], trusted = trustme.CA(), f"{folder}/site.pem", f"{folder}/ca.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(site["tls"])
        authority.cert_pem.write_to_path(trusted)
        env |= {"SSL_CERT_FILE": trusted, "REQUESTS_CA_BUNDLE": trusted}
    count = site.get("roots", 1) * site["leaves"]
    results = {contender: [] for contender in workload.contenders if not only or contender in only}
    with serving(**site) as url:
        for _ in range(rounds):  # interleaved, so that a slow spell of the machine hits all alike
            for contender, runs in results.items():
                runs.append(run_once(contender, url, count, env))
    medians = {c: statistics.median(run.seconds for run in runs) for c, runs in results.items()}
    base = "Scrapy" if "Scrapy" in medians else next(iter(medians))
    print(f"\n{name}: {count:,} leaves, median of {rounds}")
    print(f"  {'':<24}{'seconds':>8}{'(min-max)':>16}{'leaves/s':>10}{'MB':>6}  x {base}")
    for contender, runs in results.items():
        seconds, times = medians[contender], [run.seconds for run in runs]
        spread = f"({min(times):.2f}-{max(times):.2f})"
        print(
            f"  {contender:<24}{seconds:>8.2f}{spread:>16}{count / seconds:>10,.0f}"
            f"{max(run.megabytes for run in runs):>6.0f}  {medians[base] / seconds:.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--only", action="append", choices=CONTENDERS, metavar="CONTENDER")
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {WIDTH} requests at once, whole-process times")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.workloads or WORKLOADS:
            if not options.only or set(options.only) & set(WORKLOADS[name].contenders):
                run_workload(name, options.only, options.rounds, folder)


if __name__ == "__main__":
    main()
