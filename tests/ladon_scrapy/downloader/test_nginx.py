"""Whole crawls against a real nginx, with the default settings."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from nginx import Nginx, with_round_trip
from running import environment, finish, read_feed, start, until

pytestmark = pytest.mark.slow

ADAPTERS = """
from trees import Tree

class Overlapping(Tree):
    concurrent = True

class OneAtATime(Tree):
    concurrent = False
"""
SERVER = "try_files $uri.json $uri/index.json =404;"
LIMIT = "limit_req_zone $server_port zone=all:1m rate=5r/s;"


@pytest.fixture
def expected():
    """The leaves of a tree in the folder www."""
    leaves = [f"/0/{n}" for n in range(200)]
    Path("www/0").mkdir(parents=True)
    for path, children in {"/index": ["/0"], "/0": leaves, **dict.fromkeys(leaves)}.items():
        Path(f"www{path}.json").write_text(json.dumps({"path": path, "children": children}))
    Path("adapters.py").write_text(ADAPTERS)
    return sorted(leaves)


def launch(url, adapter, *flags, **env):
    """Returns a function that waits for a clean exit, and gives the paths that were saved."""
    feed = f"{url.rpartition(':')[2]}.jsonl"
    plugin = ["--plugin", f"adapters:{adapter}", "--plugin-args", json.dumps({"url": url})]
    process = start("ladon", "run", *plugin, "-O", feed, *flags, env=environment(**env))

    def saved():
        result = finish(process, timeout=150)
        assert result.returncode == 0, result.stderr
        return sorted(row["path"] for row in read_feed(feed))

    return saved


def side_by_side(check, *cases):
    """These crawls spend most of their time waiting."""
    with ThreadPoolExecutor(len(cases)) as pool:
        for outcome in [pool.submit(check, *case) for case in cases]:
            outcome.result()


def test_limit_req(expected):
    def check(status, *words):
        limit = f"limit_req zone=all burst=10 nodelay; limit_req_status {status};"
        with Nginx("www", http=LIMIT, server=SERVER + limit) as nginx:
            with with_round_trip(nginx, 0.1) as url:
                assert launch(url, *words)() == expected
            hits = [hit for hit in nginx.hits if hit.target.startswith("/0/")]
            refusals = sum(hit.status == status for hit in nginx.hits)
        rate = 200 / (hits[-1].at - hits[0].at)
        print(status, *words, f"{rate:.2f}/s", refusals, "refusals")
        assert rate >= 0.7 * 5 and 0 < refusals <= 50

    side_by_side(
        check,
        (429, "Overlapping"),
        (503, "Overlapping"),
        (503, "OneAtATime"),
        (429, "Overlapping", "--workers", 2),
    )


def test_a_restart_that_takes_30_seconds(expected):
    def check(*words):
        with Nginx("www", server=SERVER, tls=True) as nginx:
            slowly = ("-s", "DOWNLOAD_DELAY=0.01")
            saved = launch(nginx.url, *words, *slowly, REQUESTS_CA_BUNDLE=nginx.ca)
            until(lambda: len(nginx.hits) > 50)
            nginx.stop()
            assert len(nginx.hits) < 200
            time.sleep(30)
            nginx.start()
            assert saved() == expected

    side_by_side(check, ["Overlapping"], ["OneAtATime"], ["Overlapping", "--workers", 2])


@pytest.mark.parametrize("tls", [False, True])
def test_keep_alive_limits(expected, tls):
    limits = "keepalive_requests 7; keepalive_timeout 20ms;"
    with Nginx("www", server=SERVER + limits, tls=tls) as nginx:
        trust = {"REQUESTS_CA_BUNDLE": nginx.ca} if tls else {}
        assert launch(nginx.url, "Overlapping", **trust)() == expected
        assert len({hit.connection for hit in nginx.hits}) > 200 / 7
