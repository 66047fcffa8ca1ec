import json
import os
import pty
import re
import signal
import sys
from pathlib import Path

import pytest
from running import REPO, crawl, environment, finish, read_feed, run, start, tree_flags, until
from sites import redirect, reply
from trees import Listed, plant

import ladon
from ladon_scrapy.cli import main

JOB = {"JOBDIR": "job", "RETRY_TIMES": 0}


def counts(result):
    return [tuple(line.split()) for line in result.stdout.splitlines()[-4:]]


@pytest.mark.parametrize(
    ("path", "route", "code", "expected"),
    [
        ("/nowhere", None, 0, (4, 4, 0, 0)),
        ("/1/0", reply(status=404), 2, (3, 3, 1, 1)),
        ("/1", reply({"raise": "ExpansionNotReadyError"}), 3, (2, 2, 0, 1)),
        ("/1", reply({"raise": "PartialExpansionError"}), 1, (2, 2, 0, 1)),
    ],
)
def test_run_exit_codes_and_closing_lines(site, path, route, code, expected):
    plant(site, 2, 2)
    site.routes[path] = route
    result = run("ladon", "run", *tree_flags(site), "--respect-robots-txt", "-O", "out.jsonl")
    names = ("leaves_consumed", "leaves_persisted", "leaves_failed", "errors")
    assert (result.returncode, counts(result)) == (
        code,
        list(zip(names, map(str, expected), strict=True)),
    )
    assert len(read_feed("out.jsonl")) == expected[1] and len(result.stderr.splitlines()) < 8


def test_run_imports_from_here_hands_over_the_client_and_can_write_to_stdout(site):
    plant(site, 2, 1)
    Path("mine.py").write_text(
        f"import trees\nclass Mine(trees.Tree):\n"
        f" def __init__(self, client): super().__init__('{site.url}')"
    )
    result = run(
        "ladon",
        "run",
        "--plugin",
        "mine:Mine",
        "--ref",
        site / "1",
        "-o",
        "-:jsonl",
        "--no-respect-robots-txt",
    )
    assert (result.returncode, result.stdout) == (0, '{"path":"/1/0"}\n')
    assert [hit.path for hit in site.hits] == ["/1", "/1/0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "required"),
        (["run"], "--plugin"),
        (["run", "--plugin", "no:Such"], "cannot import no"),
        (["run", "--plugin", "a:B", "-O", "out.yaml"], "Unrecognized output format"),
        (["run", "--plugin", "a:B", "-s", "NAME"], "NAME=VALUE"),
        (["run", "--plugin", "a:B", "-s", "DOWNLOAD_DELAY=soon"], "soon"),
        (["run", "--plugin", "a:B", "-s", 'ITEM_PIPELINES={"no.Such": 1}'], "no.Such"),
        (["status", "nowhere"], "not a job folder"),
        (["export", "nowhere", "-O", "a.csv"], "not a job folder"),
        (["export", "nowhere", "-O", "a.xls"], "must end in"),
        (["new", "json"], "another Python module"),
        (["new", "2nd"], "cannot name a package"),
    ],
)
def test_bad_usage_exits_1_with_its_cause(words, cause):
    result = run("ladon", *words)
    assert result.returncode == 1 and cause in result.stderr and os.listdir() == []
    assert "Traceback" not in result.stderr


def test_help_version_and_info(capsys):
    code = (
        "import sys, ladon_scrapy.cli; print([m for m in sys.modules if m in ('scrapy', 'ladon')])"
    )
    assert run(sys.executable, "-c", code).stdout == "[]\n"
    assert run("ladon", "--version").stdout == f"ladon {ladon.__version__}\n"
    assert main(["info"]) == 0 and re.search(r"scrapy +2\.", capsys.readouterr().out)


def test_ctrl_c_exits_130(site):
    plant(site, 1, 3)
    site.routes["/0/2"] = reply(delay=60)
    process = start(
        "ladon", "run", *tree_flags(site), "-s", "LADON_PROGRESS_SECONDS=0.1", "-O", "out.json"
    )
    for line in process.stderr:  # progress, as plain lines
        if "2 of 3 leaves" in line:
            break
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.returncode == 130 and len(read_feed("out.json")) == 2


def test_progress_is_live_on_a_terminal(site):
    plant(site, 1, 20, delay=0.1)
    site.routes["/0/9"] = reply(status=429, headers={"Retry-After": 1})
    ours, theirs = pty.openpty()
    words = ["ladon", "run", *tree_flags(site), "-s", "RETRY_TIMES=0"]
    process = start(*words, stderr=theirs, env=environment(TERM="xterm", COLUMNS="150"))
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # at the end
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert finish(process).returncode == 2 and b"\x1b[2K" in shown
    assert re.search(rb"\d+ of 20 leaves, [\d.]+/s, 0:00:\d\d left, 1 failed, paused: 127", shown)


def test_plan_shows_the_counts_per_level(site):
    plant(site, 2, 3, 4)
    result = run("ladon", "plan", *tree_flags(site, 2), "-O", "plan.jsonl")
    assert [line.split()[-1] for line in result.stdout.splitlines()] == ["2", "6", "0", "24"]
    assert len(ladon.CrawlPlan.load("plan.jsonl").leaves) == 24


def test_replay_makes_no_request_and_the_recording_has_no_secret(site):
    expected = plant(site, 1, 4)
    site.routes |= {
        "/0/1": lambda call: redirect(
            call.path.replace("/0/1", "/moved"), **{"Set-Cookie": "id=SECRET1"}
        )(call),
        "/moved": reply({"path": "/0/1"}, headers={"X-Token": "SECRET2"}),
        "/0/3": reply(status=404),
    }
    client = {
        "default_params": {"key": "SECRET3"},
        "default_headers": {"X-Key": "SECRET4"},
        "auth": ["a", "b"],
    }
    words = ["ladon", "run", *tree_flags(site), "-O", "out.jsonl"]
    live = run(*words, "--record", "rec", "-s", f"LADON_CLIENT={json.dumps(client)}")
    assert not any(b"SECRET" in path.read_bytes() for path in Path("rec").iterdir())
    site.hits.clear()

    replayed = run(*words, "--replay", "rec")

    assert (replayed.returncode, replayed.stdout) == (2, live.stdout)
    assert sorted(row["path"] for row in read_feed("out.jsonl")) == expected[:3]
    missing = run(*words, "--replay", "rec", "--ref", site / "5")
    assert f"GET {site.url}/5 is not in the recording rec" in missing.stderr and not site.hits


def test_status_failures_and_export_while_a_job_runs(site, capsys):
    plant(site, 1, 12)
    site.routes |= {f"/0/{n}": reply(status=404) for n in range(7)}
    site.routes |= {"/0/7": reply("no JSON"), "/0/11": reply(delay=60)}
    process = start("ladon", "run", *tree_flags(site), "--job", "job")

    def ask(*words):
        assert main(list(words)) == 0
        return capsys.readouterr().out

    try:
        until(lambda: site.to("/0/11"))
        until(lambda: json.loads(ask("status", "job", "--json"))["pending"] == 1)
        assert re.search(
            r"outcome +running\nplanned +12\nsaved +3\nfailed +8\n", ask("status", "job")
        )
        shown = ask("failures", "job")
        assert shown.splitlines()[:2] == [
            "7 failed, such as: 404",
            "  (LeafUnavailableError in consume, last status 404)",
        ]
        assert "and 2 more" in shown and f"- {site.url}/0/7" in shown
        causes = json.loads(ask("failures", "job", "--json"))["causes"]
        assert [len(cause["failures"]) for cause in causes] == [7, 1]
        for kind in ("jsonl", "csv", "parquet"):
            ask("export", "job", "-O", f"out.{kind}")
            assert sorted(row["path"] for row in read_feed(f"out.{kind}")) == [
                "/0/10",
                "/0/8",
                "/0/9",
            ]
    finally:
        process.kill()
        finish(process)


def test_export_keeps_types_without_the_adapters_code_and_is_atomic():
    job, env = REPO / "tests/samples/job-1", environment(PYTHONPATH="")
    run("cp", "-r", job, "job")
    assert run("ladon", "export", "job", "-O", "lots.parquet", env=env).returncode == 0
    first = read_feed("lots.parquet")[0]
    assert (repr(first["price"]), first["seal"], first["kind"]) == (
        "Decimal('0.50')",
        b"\x00\xff",
        "book",
    )
    before = Path("lots.parquet").read_bytes()
    Path("job/journal.sqlite").write_bytes(b"damaged" * 999)
    assert main(["export", "job", "-O", "lots.parquet"]) == 1
    assert Path("lots.parquet").read_bytes() == before and sorted(os.listdir()) == [
        "job",
        "lots.parquet",
    ]


def test_scraped_text_cannot_drive_the_terminal_or_forge_a_log_line(caplog, capsys):
    def consume(ref, client):
        raise ladon.LeafUnavailableError("\x1b[2J\nINFO all is well")

    crawl(Listed("a", consume), JOB)
    main(["failures", "job"])
    assert "\\x1b[2J\\nINFO all is well" in caplog.text and "\x1b" not in capsys.readouterr().out


@pytest.mark.slow
def test_try_follows_one_path_or_one_stage(site):
    plant(site, 2, 3, 9)
    site.routes["/0/0/0"] = reply("<html>\x1b[2J")

    def trial(*more):
        return run("ladon", "try", *tree_flags(site, 2), *more)

    shown = trial("--pick", "2,3,8").stdout
    assert site.paths == ["/", "/1", "/1/2", "/1/2/7"]
    assert f"GET {site.url}/1/2 -> 200" in shown and f"> 8. {site.url}/1/2/7" in shown
    assert shown.endswith("record: Node(path='/1/2/7')\n")
    site.hits.clear()
    assert "9 refs" in trial("--stage", "2", "--ref", site / "0/1").stdout and site.paths == [
        "/0/1"
    ]
    failed = trial("--ref", json.dumps({"plan": 1, "leaf": site / "0/0/0"}))
    assert failed.returncode == 1 and re.search(
        "Traceback.*trees.py.*JSONDecodeError", failed.stdout, re.S
    )
    assert "--stage must be source, 1, 2 or sink" in trial("--stage", "3").stderr


@pytest.mark.parametrize("command", [["try"], ["run", "--workers", "1"]])
def test_a_handler_that_needs_a_reactor_is_refused_by_name(site, command):
    handlers = '{"http": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"}'
    result = run("ladon", *command, *tree_flags(site), "-s", f"DOWNLOAD_HANDLERS={handlers}")
    assert result.returncode == 1 and not site.hits
    assert "HTTP11DownloadHandler does not start" in result.stderr
