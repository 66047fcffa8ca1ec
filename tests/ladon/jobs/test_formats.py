"""Jobs of every format version open whole."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sample
from feeding import read_any
from forking import killed_after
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


def test_a_migrated_job_has_the_tables_of_a_new_one():
    schema = (
        "SELECT rtrim(s.name, '0123456789'), c.name, c.type FROM sqlite_schema AS s "
        "JOIN pragma_table_info(s.name) AS c ORDER BY 1, 2"
    )
    for job in (copy(1), "new"):
        run_plugin(sample.Auction(), CannedClient(LOTS), RunConfig(job_dir=job))
    assert ask("job-1", schema) == ask("new", schema)


FEEDS = {"log.jsonl": {}, "all.csv": {"mode": "overwrite"}, "log.sqlite": {}}


def update_stall(prices, **options):
    settings = {"JOBDIR": "job", "FEEDS": FEEDS}
    return crawl(sample.Stall(prices), settings, update=True, **options).reason


def lots(rows):
    return sorted(f"{row['number']}={row['price']}" for row in rows)


def test_version_2_killed_in_an_update_opens_as_it_was_and_its_feeds_go_on():
    """It had lots 0 to 3 at 1, then lost 2, gained 4 and had 1 at 2, and was killed after that."""
    shutil.copytree(REPO / "tests/samples/job-2-killed", ".", dirs_exist_ok=True)
    assert lots(read_job("job")) == lots(read_any("all.csv")) == ["0=1", "1=2", "3=1", "4=1"]
    log, table = lots(read_any("log.jsonl")), lots(read_any("log.sqlite"))
    assert update_stall({5: "1", 4: "2", 0: "1", 1: "2", 6: "1"}) == "finished"
    assert lots(read_job("job")) == lots(read_any("all.csv")) == ["0=1", "1=2", "4=2", "5=1", "6=1"]
    assert lots(read_any("log.jsonl")) == sorted([*log, "4=2", "5=1", "6=1"])
    table.remove("4=1")
    assert lots(read_any("log.sqlite")) == sorted([*table, "4=2", "5=1", "6=1"])


def test_a_record_of_version_2_that_goes_and_comes_back_has_its_old_row():
    shutil.copytree(REPO / "tests/samples/job-2-killed", ".", dirs_exist_ok=True)
    before = lots(read_any("log.sqlite"))
    for prices in ({4: "1", 1: "2", 3: "1"}, {4: "1", 1: "2", 3: "1"}, {4: "1", 0: "1", 1: "2"}):
        assert update_stall(prices) == "finished"
    assert lots(read_any("log.sqlite")) == before


def test_version_3_opens_with_its_refused_draft_and_its_feeds_go_on():
    shutil.copytree(REPO / "tests/samples/job-3", ".", dirs_exist_ok=True)
    assert lots(read_job("job")) == ["0=1", "1=2", "3=1", "4=1"]
    with JobReader("job", refused=True) as refused:
        assert lots(refused.records()) == ["7=1"]
    log = lots(read_any("log.jsonl"))
    assert update_stall({4: "1", 0: "1", 1: "2", 3: "5"}) == "finished"
    assert lots(read_job("job")) == lots(read_any("all.csv")) == ["0=1", "1=2", "3=5", "4=1"]
    assert lots(read_any("log.jsonl")) == sorted([*log, "3=5"])
    assert lots(read_any("log.sqlite")) == ["0=1", "1=2", "2=1", "3=5", "4=1"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_job_that_cannot_be_written_to_can_be_read(is_killed):
    def crawl_auction(step):
        config = RunConfig(job_dir=folder / "job")
        run_plugin(sample.Auction(), CannedClient(LOTS), config)
        run_plugin(sample.Auction(), CannedClient(LOTS), replace(config, update="all"), step)

    def read(_):
        for path in [folder / "job", *(folder / "job").iterdir()]:
            path.chmod(0o555)
        if os.geteuid() == 0:  # who may write anywhere
            os.setuid(65534)
        with JobReader(folder / "job") as job:
            assert job.status()["records"] == len(list(job.records())) == 5

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        killed = killed_after(1 if is_killed else 99, lambda step: crawl_auction(lambda *_: step()))
        assert killed is is_killed
        assert not killed_after(1, read)
