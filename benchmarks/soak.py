"""20,000 leaves, of whose requests a tenth meet a reset, a stall, a 429 or a cut body."""

import json
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil
from harness import BIN, environment, flags, ids_in, server_report
from server import serving

LEAVES, INTERVAL, AT_ONCE = 20_000, 0.002, 8
CLIENT = {"min_request_interval_seconds": INTERVAL, "timeout_seconds": 0.2}
CLIENT["backoff_base_seconds"] = 0.05


def main():
    with serving(leaves=LEAVES, faults=0.1) as url, tempfile.TemporaryDirectory() as folder:
        plugin = ["--plugin", "adapter:Sync", "--plugin-args", json.dumps({"url": url})]
        command = [BIN / "ladon", "run", *plugin, *flags(LADON_CLIENT=json.dumps(CLIENT))]
        started, memory = time.monotonic(), []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*command, "--job", "job", "-O", "out.jsonl"], cwd=folder, env=environment(), **quiet
        )
        while process.poll() is None and time.monotonic() - started < 900:
            memory.append(psutil.Process(process.pid).memory_info().rss / 2**20)
            time.sleep(1)
        process.kill()
        seconds, seen = time.monotonic() - started, server_report(url)
        ledger = subprocess.check_output([BIN / "ladon", "failures", "job", "--json"], cwd=folder)
        saved = list(ids_in(Path(folder, "out.jsonl")))
    causes = json.loads(ledger)["causes"]
    failed = [int(f["ref"].rpartition("/")[2]) for cause in causes for f in cause["failures"]]
    gaps = [b - a for a, b in pairwise(sorted(seen["arrivals"]))]
    quarters = ", ".join(f"{memory[len(memory) * n // 4 - 2]:.0f}" for n in range(1, 5))
    print(f"ended by itself in {seconds:.0f} s with exit code {process.wait()}")
    print(f"{seen['injected']} faults: {len(saved)} saved, {len(failed)} failed")
    print(f"MB after each quarter: {quarters}")
    print(f"least gap {1000 * min(gaps):.3f} ms of {1000 * INTERVAL:g} asked")
    print(f"most at once {seen['most_open']} of {AT_ONCE} allowed")
    assert process.returncode in (0, 2) and sorted(saved + failed) == list(range(LEAVES))
    assert min(gaps) >= INTERVAL and seen["most_open"] <= AT_ONCE


if __name__ == "__main__":
    main()
