"""Jobs of every format version open whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sample
from running import REPO, crawl

from ladon import JobError, RunConfig, read_job, run_plugin
from ladon.jobs.reader import JobReader
from ladon.testing import CannedClient

LOTS = {ref.url: {"price": f"{n}.50"} for n, ref in enumerate(sample.REFS)}


def copy(version):
    shutil.copytree(REPO / f"tests/samples/job-{version}", f"job-{version}")
    return f"job-{version}"


def ask(job, query):
    with closing(sqlite3.connect(f"{job}/journal.sqlite")) as db:
        return db.execute(query).fetchall()


def prices(job):
    return sorted(str(row["price"]) for row in read_job(job) if "price" in row)


def test_version_1_is_read_without_a_change_and_then_resumes():
    before = Path(job := copy(1), "journal.sqlite").read_bytes()
    with JobReader(job) as reader:
        assert [reader.status()[name] for name in ("saved", "failed", "pending")] == [2, 1, 2]
    assert Path(job, "journal.sqlite").read_bytes() == before
    pairs = []
    result = run_plugin(
        sample.Auction(), CannedClient(LOTS), RunConfig(job_dir=job), lambda *p: pairs.append(p)
    )
    assert pairs == [(lot, sample.SALE) for lot in sample.LOTS[3:]]
    assert result.errors == ("top_ref[0]: ref[1] consume failed: 404",)
    records = crawl(sample.Auction(), {"JOBDIR": job}).records
    assert [record["price"] for record in records] == ["0.50", "2.50", "3.50", "4.50"]


def test_version_1_can_be_updated():
    client = CannedClient(LOTS | {sample.REFS[0].url: {"price": "9"}})
    run_plugin(sample.Auction(), client, RunConfig(job_dir=(job := copy(1)), update=True))
    assert prices(job) == ["1.50", "2.50", "3.50", "4.50", "9"]


def test_a_migration_that_fails_at_its_end_leaves_version_1():
    job = copy(1)
    ask(job, "CREATE TABLE shared (in_the_way)")
    before = ask(job, "SELECT * FROM sqlite_schema")
    with pytest.raises(JobError, match="shared"):
        run_plugin(sample.Auction(), CannedClient(LOTS), RunConfig(job_dir=job))
    assert ask(job, "SELECT * FROM sqlite_schema") == before
    assert ask(job, "PRAGMA user_version") == [(1,)]


def test_version_2_opens_whole_and_is_updated():
    with JobReader(job := copy(2)) as reader:
        assert sorted(row["change"] for row in reader.changes()) == ["added", "changed", "removed"]
        assert [failure.error for failure in reader.failures()] == ["404"]
    assert prices(job) == ["1.75", "2.50", "4.50"] and len(list(read_job(job))) == 5
    client = CannedClient(sample.market({1: "1.75", 2: "2.50", 3: "3.50", 4: "4.00"}))
    run_plugin(sample.Market(), client, RunConfig(job_dir=job, update=True))
    assert prices(job) == ["1.75", "2.50", "3.50", "4.00"]
