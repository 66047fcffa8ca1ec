"""What `ladon status` shows of a job while it runs."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from running import finish, start, tree_flags, until
from sites import in_turn, reply
from trees import AsyncTree, Tree, plant

from ladon import (
    AsyncHttpClient,
    HttpClient,
    HttpClientConfig,
    RunConfig,
    async_run_plugin,
    run_plugin,
)
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli import main

NOTHING = {"rate": None, "statuses": None, "paused_hosts": None}


def activity():
    with JobReader("job") as job:
        status = job.status()
    return {name: status[name] for name in NOTHING}


def once_paused():
    return until(lambda: (now := activity())["paused_hosts"] and now)


def held_until(event):
    def route(call):
        event.wait(60)
        reply({"path": call.hit.path})(call)

    return route


def test_a_running_command_shows_its_activity_and_a_killed_one_none(site, capsys):
    plant(site, 1, 4)
    site.routes["/0/1"] = reply(status=404)
    site.routes["/0/3"] = reply(status=429, headers={"Retry-After": 200})
    process = start("ladon", "run", *tree_flags(site), "--job", "job")
    try:
        until(lambda: site.to("/0/3"))
        once_paused()
        until(lambda: activity()["statuses"].get("200") == 4)
        main(["status", "job", "--json"])
        shown = json.loads(capsys.readouterr().out)
        main(["status", "job"])
        text = capsys.readouterr().out
    finally:
        process.kill()
        finish(process)
    assert shown["statuses"] == {"200": 4, "404": 1}
    assert 100 < shown["paused_hosts"][site.host] <= 200
    assert shown["rate"] > 0
    assert "4 x 200, 1 x 404\n" in text and f"{site.host} for " in text
    assert activity() == NOTHING


def crawl_sync(site, **options):
    with HttpClient(HttpClientConfig(retries=1)) as client:
        run_plugin(Tree(site.url, 1), client, RunConfig(job_dir="job", **options))


def crawl_async(site):
    async def crawl():
        async with AsyncHttpClient(HttpClientConfig(retries=1)) as client:
            await async_run_plugin(AsyncTree(site.url, 1), client, RunConfig(job_dir="job"))

    asyncio.run(crawl())


@pytest.mark.parametrize("crawl", [crawl_sync, crawl_async])
def test_a_library_job_shows_its_paused_hosts(site, crawl, monkeypatch):
    monkeypatch.setattr("ladon.jobs.activity._INTERVAL_SECONDS", 0.02)
    plant(site, 1, 1)
    seen = threading.Event()
    refusal = reply(status=429, headers={"Retry-After": 2})
    site.routes["/0/0"] = in_turn(refusal, held_until(seen))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(crawl, site)
        until(lambda: site.to("/0/0"))
        try:
            assert list(once_paused()["paused_hosts"]) == [site.host]
        finally:
            seen.set()
        running.result()
    assert activity() == NOTHING


def test_the_statuses_are_this_runs_alone(site):
    plant(site, 1, 2)
    site.routes["/0/0"] = reply(status=404)
    crawl_sync(site)
    seen = threading.Event()
    site.routes |= {"/0/0": reply(status=410), "/0/1": held_until(seen)}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(crawl_sync, site, update=True)
        try:
            until(lambda: "410" in (activity()["statuses"] or {}))
            assert activity()["statuses"] == {"200": 2, "410": 1}
        finally:
            seen.set()
        running.result()


def test_a_pause_that_is_too_long_to_wait_out_is_shown_too(site):
    site.default = reply(status=429, headers={"Retry-After": 3600})
    with HttpClient() as client:
        assert client.paused_hosts() == {}
        client.get(site.url)
        assert 3500 < client.paused_hosts()[site.host] <= 3600
