import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from dask_cluster import dask_cluster
from ports import free_port
from running import finish, read_feed, run, scrapy_crawl, start, tree_arguments, tree_flags, until
from sites import in_turn, reply
from trees import plant


def saved():
    return sorted(row["path"] for row in read_feed("out.jsonl"))


@pytest.fixture
def cluster(tmp_path):
    with dask_cluster(tmp_path / "cluster") as parts:
        yield parts


@pytest.mark.slow
def test_a_cluster_through_a_killed_worker_a_killed_driver_and_bad_input(site, cluster):
    address, scheduler, workers = cluster
    expected = sorted(plant(site, 3, 200, delay=0.02))
    words = ["ladon", "run", *tree_flags(site), "--cluster", address, "-O", "out.jsonl"]

    Path("only_here.py").write_text("from trees import Tree")
    refused = run(*words, "--plugin", "only_here:Tree")
    assert (
        refused.returncode == 1
        and "cannot build the plugin: plugin: cannot import only_here" in refused.stderr
    )
    assert not site.hits and not Path("out.jsonl").exists()

    driver = start(*words, "--job", "job")
    until(lambda: len(site.hits) > 200)
    driver.kill()
    finish(driver)
    site.hits.clear()
    driver = start(*words, "--job", "job", "--on-leaf", "trees:note_leaf")
    until(lambda: len(site.hits) > 100)
    workers[0].kill()
    result = finish(driver)
    assert (result.returncode, saved()) == (0, expected), result.stderr
    assert Path("callbacks.log").exists() and not list(Path("cluster").rglob("callbacks.log"))

    site.hits.clear()
    driver = start(*words)
    until(lambda: len(site.hits) > 50)
    scheduler.kill()
    result = finish(driver, timeout=30)
    assert (
        result.returncode == 1 and "0 failed" in result.stderr and "Traceback" not in result.stderr
    )


def test_local_workers_share_one_pace_and_report_failures_as_one_process_does(site):
    expected = plant(site, 1, 100, delay=0.04)
    site.routes |= {"/0/3": reply(status=404), "/0/4": reply("no JSON")}
    site.routes["/0/50"] = in_turn(
        reply(status=429, headers={"Retry-After": 1}), reply({"path": "/0/50"})
    )
    limits = ["-s", "CONCURRENT_REQUESTS_PER_DOMAIN=2", "-s", "DOWNLOAD_DELAY=0.01"]
    driver = start("ladon", "run", *tree_flags(site), *limits, "--workers", "2", "-O", "out.jsonl")
    until(lambda: len(site.hits) > 20)
    family = [process := psutil.Process(driver.pid), *process.children(recursive=True)]
    listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
    result = finish(driver)

    assert (result.returncode, listening) == (2, set())
    assert saved() == sorted(set(expected) - {"/0/3", "/0/4"})
    assert "ref[3] consume failed: 404" in result.stderr and "trees.py" in result.stderr
    assert len(site.to("/robots.txt")) == 3, "the driver and both workers took part"
    assert site.most_at_once == 2 and max(site.gaps()) >= 0.9
    assert sorted(site.gaps())[10] >= 0.005
    assert not psutil.wait_procs(family, timeout=10)[1]


def test_a_terminals_ctrl_c_stops_the_driver_and_through_it_the_workers(site):
    plant(site, 1, 400, delay=0.05)
    driver = start("ladon", "run", *tree_flags(site), "--workers", "1", start_new_session=True)
    until(lambda: len(site.hits) > 40)
    os.killpg(driver.pid, signal.SIGINT)
    result = finish(driver, timeout=30)
    assert result.returncode == 130 and "0 failed" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
def test_forked_workers_end_when_their_driver_is_killed(site):
    plant(site, 1, 400, delay=0.05)
    driver = scrapy_crawl(*tree_arguments(site), "-a", "workers=2", launch=start)
    until(lambda: len(site.hits) > 20)
    process = psutil.Process(driver.pid)
    commands = [worker.cmdline() for worker in process.children()]
    assert commands == [process.cmdline()] * 2
    driver.kill()
    finish(driver, timeout=30)  # its pipes close only once the workers have ended too


@pytest.mark.slow
def test_an_unreachable_cluster(site):
    result = run("ladon", "run", *tree_flags(site), "--cluster", f"tcp://127.0.0.1:{free_port()}")
    assert result.returncode == 1 and "cannot reach the Dask scheduler" in result.stderr
    assert "Traceback" not in result.stderr and not site.hits
