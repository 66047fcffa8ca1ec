"""200 leaves behind nginx's limit_req, 100 ms away, with each contender at its defaults."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pages
from harness import BIN, HERE, ids_in, measure, peer

sys.path.append(str(HERE.parent / "tests/support"))
from nginx import Nginx, with_round_trip

LEAVES, RATE, BURST, ROUND_TRIP = 200, 5, 10, 0.1
OUT = "out.jsonl"


def ladon(url, adapter):
    plugin = ["--plugin", adapter, "--plugin-args", json.dumps({"url": url})]
    return [BIN / "ladon", "run", *plugin, "-O", OUT]


def scrapy(url):
    spider = HERE / "contenders/scrapy_spider.py"
    no_listeners = ["-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"]
    arguments = ["-a", f"url={url}", "-O", OUT, *no_listeners]
    return [peer("scrapy") / "scrapy", "runspider", spider, *arguments]


def script(name, mode):
    return lambda url: [peer(name) / "python", HERE / "contenders/at_defaults.py", mode, url, OUT]


CONTENDERS = {
    "ladon run": lambda url: ladon(url, "adapter:Sync"),
    "ladon run, one call at a time": lambda url: ladon(url, "one_at_a_time:Plugin"),
    "Scrapy": scrapy,
    "Crawlee": script("crawlee", "crawlee"),
    "Ladon 0.3.2 async": script("ladon", "async"),
    "Ladon 0.3.2 sync": script("ladon", "sync"),
}


def write_site(root, url):
    (root / "leaf").mkdir(parents=True)
    (root / "index.html").write_text(json.dumps([f"{url}/root"]))
    (root / "root").write_text(json.dumps([f"{url}/leaf/{n}" for n in range(LEAVES)]))
    for n in range(LEAVES):
        (root / f"leaf/{n}").write_bytes(pages.json_page(str(n)))


def run(name, status):
    zone = f"limit_req_zone $server_port zone=all:1m rate={RATE}r/s;"
    limit = f"limit_req zone=all burst={BURST} nodelay; limit_req_status {status};"
    with (
        tempfile.TemporaryDirectory() as folder,
        Nginx(Path(folder, "www"), http=zone, server=limit) as nginx,
        with_round_trip(nginx, ROUND_TRIP) as url,
    ):
        write_site(Path(folder, "www"), url)
        result = measure(CONTENDERS[name](url), folder)
        if not Path(folder, OUT).exists():
            raise SystemExit(f"{name} wrote nothing:\n{result.log}")
        saved = len(set(ids_in(Path(folder, OUT))))
        refusals = sum(hit.status == status for hit in nginx.hits)
    return f"| {name} | {saved} | {result.seconds:.1f} | {refusals} | {result.code} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--status", type=int, choices=[429, 503], default=429)
    status = parser.parse_args().status
    print(f"{RATE} requests a second, a burst of {BURST}, refused with {status}\n")
    print(f"| contender | saved of {LEAVES} | seconds | refusals | exit code |\n{'|---' * 5}|")
    for name in CONTENDERS:
        print(run(name, status), flush=True)


if __name__ == "__main__":
    main()
