"""A stage that blocks the thread is named in the log, and a signal still ends the run."""

import json
import logging
import signal
import time
from pathlib import Path

import pytest
from running import finish, start, until
from trees import Listed

from ladon import HttpClient, RunConfig, run_plugin
from ladon.engine import watchdog


def ladon_run(site, how, *more):
    arguments = json.dumps({"url": site.url, "how": how})
    flags = ["--plugin", "blocking:Blocking", "--plugin-args", arguments, "-O", "out.jsonl"]
    with open("log", "w") as log:
        return start("ladon", "run", *flags, "-s", "AUTOTHROTTLE_ENABLED=0", *more, stderr=log)


def log():
    return Path("log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("more", [(), ("--workers", "1")], ids=["one process", "a worker"])
def test_a_lock_held_across_a_request_is_shown_and_a_signal_ends_the_run(site, more):
    process = ladon_run(site, "holds_a_lock", *more)
    try:
        until(lambda: "held up every other call" in log())
        process.send_signal(signal.SIGTERM)
    finally:
        result = finish(process, timeout=50)
    assert "in holds_a_lock\n    with _lock:" in log()
    assert result.returncode == 130


@pytest.mark.slow
@pytest.mark.parametrize("how", ["sleeps", "sleeps_in_a_task"])
def test_ctrl_c_does_not_wait_for_sleeping_calls_and_leaves_them_pending(site, how):
    process = ladon_run(site, how, "--job", "job")
    try:
        until(lambda: len(site.paths) > 2)
        process.send_signal(signal.SIGINT)
    finally:
        result = finish(process, timeout=50)  # less than one sleep
    assert result.returncode == 130, log()
    assert "leaves_failed     0" in result.stdout


@pytest.fixture
def warnings_of(monkeypatch, caplog):
    monkeypatch.setattr(watchdog, "_SAMPLE_SECONDS", 1 / 64)
    monkeypatch.setattr(watchdog, "_REPORTED_SECONDS", 4 / 64)

    def run(leaves):
        def consume(ref, client):
            client.get(ref)
            time.sleep(0.3)

        with HttpClient() as client, caplog.at_level(logging.WARNING, "ladon"):
            run_plugin(Listed(leaves, consume), client, RunConfig(sync_concurrency=4))
        return caplog.messages

    return run


def test_a_line_that_keeps_other_calls_waiting_is_named_once(warnings_of, site):
    (message,) = warnings_of([site.url] * 3)
    assert "time.sleep(0.3)" in message
    assert "ladon.in_thread()" in message


def test_blocking_that_keeps_no_call_waiting_is_not_mentioned(warnings_of, site):
    assert warnings_of([site.url]) == []
