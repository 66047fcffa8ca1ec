"""Files that are shared, moved, compressed, or left behind by a kill."""

import asyncio
import gzip
import json
import logging
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from feeding import FORMATS, export, read_any
from running import crawl, finish, start, tree_flags, until
from trees import Listed, plant

from ladon.base import files
from ladon_scrapy.feeds.files.local import LocalFeed

NAMES = [f"out.{kind}" for kind in (*FORMATS, "jsonl.gz", "csv.gz", "xml.gz", "sqlite")]
JOB = {"JOBDIR": "job"}


def rows(*values):
    return [{"a": value} for value in values]


def values(name):
    return [row["a"] for row in read_any(name)]


def grow(letters, feeds, folder="job", **arguments):
    """Run a job whose site has these leaves by now."""
    plugin = Listed(letters, lambda ref, client: {"a": ref})
    return crawl(plugin, {"JOBDIR": folder, "FEEDS": feeds}, refresh="1", **arguments)


@pytest.mark.slow
def test_four_shards_at_once_add_every_row_to_each_file(site):
    expected, names = plant(site, 8, 10, jitter=0.02), [*NAMES, "out.duckdb"]
    words = ["ladon", "run", *tree_flags(site), *(word for n in names for word in ("-o", n))]
    jobs = [[], [], ["--job", "three"], ["--job", "four"]]
    shards = [start(*words, "--shard", f"{n}/4", *job) for n, job in enumerate(jobs, 1)]
    assert [finish(shard).returncode for shard in shards] == [0] * 4
    for name in names:
        assert sorted(row["path"] for row in read_any(name)) == sorted(expected), name
    assert sorted(os.listdir()) == sorted([*names, "three", "four"])


@pytest.mark.parametrize("has_flock", [True, False], ids=["flock", "as on Windows"])
def test_writers_that_append_and_writers_that_replace_lose_no_line(has_flock, monkeypatch):
    monkeypatch.setattr(files, "HAS_FLOCK", has_flock)

    def write(writer):
        for turn in range(15):
            feed = LocalFeed("out.jsonl", feed_options={"format": "jsonl"})
            if writer % 2:
                feed.write_whole(overwrite=False)
            file = feed.open(None)
            for n in range(20):
                file.write(b'{"a": "%d %d %d"}\n' % (writer, turn, n))
                time.sleep(0 if writer % 2 else 0.0005)  # so that a replacement falls in between
            feed.store(file)
            feed.release()

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(4)))
    assert len(values("out.jsonl")) == len(set(values("out.jsonl"))) == 4 * 15 * 20
    assert [name for name in os.listdir() if not name.endswith(".lock")] == ["out.jsonl"]


def test_without_flock_a_dead_draft_is_removed_and_a_live_one_is_not(monkeypatch):
    monkeypatch.setattr(files, "HAS_FLOCK", False)
    with files.Draft.beside(Path("out.csv").absolute()) as live:
        Path(".out.csv.7.draft").write_text("left by a kill")
        export(rows("a"), "out.csv")
        assert [name for name in os.listdir() if name.endswith(".draft")] == [live.path.name]
    assert values("out.csv") == ["a"]


def test_a_job_knows_its_files_wherever_they_are_and_whatever_others_add():
    def check(expected, letters, folder, job):
        assert grow(letters, {f"{folder}{name}": {} for name in NAMES}, job).reason == "finished"
        assert {n: "".join(values(folder + n)) for n in NAMES} == dict.fromkeys(NAMES, expected)

    check("ab", "ab", "one/", "one/job")
    os.rename("one", "two")
    os.rename("two/job", "job")
    check("ab", "ab", "two/", "job")
    export([{"a": "X", "wider": "yes"}], *(f"two/{name}" for name in NAMES))
    os.mkdir("three")
    for name in NAMES:
        shutil.copyfile(f"two/{name}", f"three/renamed-{name}")
    os.symlink("three", "link")
    check("abXc", "abc", "link/../link/renamed-", "job")
    check("abXc", "abc", "two/", "job")


def test_a_file_that_others_have_made_anew_is_not_taken_for_the_jobs():
    grow("ab", {"out.csv": {}})
    export(rows(*"longer"), "out.csv", mode="overwrite")
    assert "what it lacks is unknown" in grow("ab", {"out.csv": {}}).summary.message
    os.rename("out.csv", "theirs.csv")
    grow("ab", {"theirs.csv": {}})
    assert values("theirs.csv") == list("longerab")


@pytest.mark.parametrize("is_published", [False, True])
def test_a_run_that_dies_while_replacing_a_file_adds_each_record_once(is_published, monkeypatch):
    def dying(*args, publish=files.publish):
        if is_published:
            publish(*args)
        raise OSError("the process ends here")

    export(rows("X"), "out.csv")
    with monkeypatch.context() as patch:
        patch.setattr(files, "publish", dying)
        assert grow("ab", {"out.csv": {}}).reason == "fatal"
    export(rows("Y"), "out.csv")
    grow("ab", {"out.csv": {}})
    assert sorted(values("out.csv")) == list("XYab")


def test_a_kill_keeps_the_old_file_and_the_new_lines_and_drafts_do_not_pile_up(site):
    plant(site, 1, 400, jitter=0.05)
    Path("out.jsonl").write_text('{"a": "old"}\n')
    process = start("ladon", "run", *tree_flags(site), "-O", "out.jsonl", "-O", "out.csv")
    until(lambda: Path(".out.csv.0.draft").exists())
    process.kill()
    finish(process)
    assert values("out.jsonl") == ["old"]
    assert "path" in json.loads(Path("out.jsonl.partial").read_text().splitlines()[0])
    export(rows("new"), "out.jsonl", "out.csv", mode="overwrite")
    assert sorted(os.listdir()) == ["out.csv", "out.jsonl"] and values("out.jsonl") == ["new"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("job", [{}, JOB])
def test_a_run_that_fails_a_check_changes_no_feed(mode, job):
    export(rows("old"), *NAMES)
    before = {name: Path(name).read_bytes() for name in NAMES}
    feeds = {name: {"mode": mode} for name in (*NAMES, "new.jsonl", "new.csv", "new.sqlite")}
    result = crawl(Listed("a"), {"FEEDS": feeds} | job, min_records="2")
    assert result.reason == "check_failed"
    names = [name for name in os.listdir() if name != "job" and (job or ".refused." not in name)]
    assert {name: Path(name).read_bytes() for name in names} == before


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_without_a_job_the_records_of_a_refused_run_are_kept_beside_each_feed(mode):
    export(rows("old"), *NAMES)
    plugin = Listed("ab", lambda ref, client: {"a": ref})
    result = crawl(plugin, {"FEEDS": {name: {"mode": mode} for name in NAMES}}, min_records="3")
    kept = [name.replace("out.", "out.refused.") for name in NAMES[:-1]]
    kept.append(os.path.abspath("out.sqlite.records.refused.jsonl"))
    assert result.summary.lines()[-1].endswith(f"the records are in {', '.join(kept)}")
    assert [sorted(values(name)) for name in kept] == [["a", "b"]] * len(NAMES)


def test_an_update_that_does_not_finish_changes_no_feed():
    def stop(ref, client):
        raise ValueError("a bug")

    grow("ab", {"behind.csv": {}})
    grow("abc", {})
    feeds = {"behind.csv": {}, "new.csv": {}}
    result = crawl(Listed("abc", stop), JOB | {"FEEDS": feeds}, update="all", max_failures="1")
    assert result.reason not in ("finished", "partial")
    assert sorted(os.listdir()) == ["behind.csv", "job"] and values("behind.csv") == ["a", "b"]


def test_after_an_update_each_feed_has_what_its_mode_promises(table, capfd):
    def run_job(site, names, **arguments):
        plugin = Listed(list(site), lambda ref, client: {"a": site[ref]})
        feeds = {name: {"mode": "overwrite" if "whole" in name else "append"} for name in names}
        settings = JOB | {"FEEDS": feeds | {"stdout:": {"format": "jsonl"}}}
        assert crawl(plugin, settings, **arguments).reason == "finished"
        return {name: "".join(sorted(values(name))) for name in names}

    expected = {"whole.jsonl": "Bacd", "whole.parquet": "Bacd", f"{table}_whole": "Bacd"}
    expected |= {"added.csv.gz": "Babcde", table: "Bacde"}
    run_job({"1": "a", "2": "b", "3": "c", "5": "e"}, expected)
    capfd.readouterr()
    expected["late.json"] = "Bacd"
    site = {"1": "a", "2": "B", "3": "c", "4": "d"}
    assert run_job(site, expected, update="1") == expected
    assert len(capfd.readouterr().out.splitlines()) == 4
    assert run_job(site, expected) == expected


def test_a_damaged_gzip_file_is_refused():
    Path("out.jsonl.gz").write_bytes(gzip.compress(b"{}\n" * 100)[:-9])
    assert "not a complete gzip file" in export(rows(1), "out.jsonl.gz").summary.message


def test_a_job_gives_each_record_to_one_batch():
    feeds = {
        "timed/%(batch_time)s.jsonl": {"batch_item_count": 2},
        "numbered/%(batch_id)d.jsonl": {"batch_item_count": 2},
    }
    grow("abc", feeds)
    grow("abcde", feeds)
    for folder in ("timed", "numbered"):
        assert [v for path in sorted(Path(folder).iterdir()) for v in values(path)] == list("abcde")
    grow("abcde", {"numbered/%(batch_id)d.jsonl": {"batch_item_count": 3}})
    assert sorted(os.listdir("numbered")) == ["1.jsonl", "2.jsonl"]
    assert "cannot add to batches" in grow("xy", feeds, "another").summary.message


class Remote:
    """A storage that is no local file to the feeds."""

    supported_modes = frozenset({"append", "overwrite"})

    def __init__(self, uri, *, feed_options):
        self._name, self._mode = uri.rpartition("/")[2], feed_options["mode"]

    def open(self, spider):
        return open(self._name, "ab" if self._mode == "append" else "wb")

    async def store(self, file):
        await asyncio.sleep(0)
        file.close()


def test_remote_feeds_have_each_record_once_and_their_passwords_are_not_logged(caplog):
    caplog.set_level(logging.INFO)
    names = {"added.jsonl.gz": "append", "whole.csv": "overwrite"}
    feeds = {f"remote://me:s3cret@host/{name}": {"mode": mode} for name, mode in names.items()}
    settings = JOB | {"FEEDS": feeds, "FEED_STORAGES": {"remote": Remote}}
    for letters in ("ab", "abc"):
        crawl(Listed(letters, lambda ref, client: {"a": ref}), settings, refresh="1")
    assert values("added.jsonl.gz") == values("whole.csv") == list("abc")
    assert "Stored csv feed" in caplog.text and "s3cret" not in caplog.text
