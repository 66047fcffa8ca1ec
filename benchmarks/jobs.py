"""Large jobs: resuming one, looking at one, replaying one; a large download; a busy driver."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import BIN, HERE, check, environment, ladon_run, measure, server_report
from server import serving

sys.path.append(str(HERE.parent / "tests/support"))


def timed(title, command, folder, count=None, rounds=3):
    runs = [measure(command, folder) for _ in range(rounds)]
    assert not any(run.code for run in runs), runs[-1].log
    seconds = statistics.median(run.seconds for run in runs)
    rate = f"{count / seconds:>9,.0f}/s" if count else ""
    print(
        f"  {title:<20}{seconds:>7.2f} s{max(r.megabytes for r in runs):>6.0f} MB{rate}", flush=True
    )
    return runs[-1].log


def onlookers(folder, count=100_000):
    print(f"a job of {count:,} leaves")
    ladon = BIN / "ladon"
    with serving(roots=10, leaves=count // 10) as url:
        for title, more in [
            ("record, as a job", ["--record", "recording", "--job", "job"]),
            ("live crawl", []),
            ("replay", ["--replay", "recording"]),
        ]:
            server_report(url)
            timed(title, ladon_run(url, "-O", "out.jsonl", *more), folder, count, rounds=1)
            check(Path(folder, "out.jsonl"), count)
        assert not server_report(url)["arrivals"]
    assert json.loads(timed("status", [ladon, "status", "job", "--json"], folder))["saved"] == count
    timed("report", [ladon, "report", "job", "-O", "report.html"], folder)
    for name in ("export.jsonl", "export.csv", "export.parquet"):
        timed(name, [ladon, "export", "job", "-O", name], folder, count)
    check(Path(folder, "export.jsonl"), count)
    check(Path(folder, "export.csv"), count)
    code = "import pyarrow.parquet as p; print(len(p.read_table('export.parquet')['id'].unique()))"
    assert int(measure([sys.executable, "-c", code], folder).log) == count


def resume(folder, count=1_000_000):
    print(f"a job of {count:,} leaves in one root, killed after each 50,000")
    with serving(leaves=count) as url:
        command = list(
            map(str, ladon_run(url, "--job", "large", "-O", "large.jsonl", "-L", "ERROR"))
        )
        for title in ("first start", "resume", "resume"):
            server_report(url)
            started, arrivals = time.time(), []
            with subprocess.Popen(command, cwd=folder, env=environment()) as process:
                while len(arrivals) < 50_000 and process.poll() is None:
                    time.sleep(1)
                    arrivals += server_report(url)["arrivals"]
                process.kill()
            print(
                f"  {title:<20}{arrivals[0] - started:>7.2f} s to the first leaf request",
                flush=True,
            )


def driver(folder, count=100_000, rounds=3):
    # Only here, since it imports Scrapy, and a child's peak memory starts at this process's.
    from dask_cluster import dask_cluster

    print("the driver of two workers, in small leaves for each second of processor time")
    for _ in range(rounds):
        (rate,) = _rates(folder, count, ["--workers", 2])
        print(f"  local workers {rate:>9,.0f}", flush=True)
        home = Path(tempfile.mkdtemp(dir=folder), "cluster")
        with dask_cluster(home, environment()) as (address, scheduler, _):
            rate, relayed = _rates(folder, count, ["--cluster", address], scheduler)
        print(f"  a Dask cluster{rate:>9,.0f}, and its scheduler {relayed:,.0f}", flush=True)


def _rates(folder, count, flags, *others):
    """Of the driver and of these other processes, between the first leaves and the last."""
    job = tempfile.mkdtemp(dir=folder)
    with serving(leaves=count) as url:
        command = ladon_run(url, *flags, "--job", job, "-O", "driver.jsonl", "-L", "ERROR")
        quiet = {"env": environment(), "stdout": subprocess.DEVNULL}
        with subprocess.Popen(list(map(str, command)), cwd=folder, **quiet) as process:
            watched = [psutil.Process(each.pid) for each in (process, *others)]
            leaves, samples = 0, []
            while leaves < 0.9 * count and process.poll() is None:
                time.sleep(0.5)
                leaves += len(server_report(url)["arrivals"])
                samples.append((leaves, [sum(each.cpu_times()[:2]) for each in watched]))
        check(Path(folder, "driver.jsonl"), count)
    (first, began), (last, ended) = next(sample for sample in samples if sample[0]), samples[-1]
    return [(last - first) / (end - start) for start, end in zip(began, ended, strict=True)]


def download(folder):
    print("download() of 1 GiB")
    with serving() as url:
        code = f"""
import ladon
with ladon.HttpClient() as client, client.download("{url}/large").value as file:
    assert sum(map(len, file.iter_content())) == 2**30
assert not file.path.exists()
"""
        timed("download", [sys.executable, "-c", code], folder, rounds=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (download, onlookers, resume, driver):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(scratch)
