"""After an update, the dataset is what a fresh crawl gives, plus what could not be read today.

A shop changes at random for many days, some of them bad. After each run, the job, its feeds and
``ladon changes`` are held to ``days.model``.
"""

import os
import random
import sys
from collections import Counter
from pathlib import Path

import pytest
from days import KINDS, Adapter, Shop, model
from feeding import read_any, sql
from forking import killed_after
from running import crawl

from ladon import read_job
from ladon.jobs.reader import JobReader

TABLE = "shop.sqlite"
FEEDS = {"all.jsonl": {"mode": "overwrite"}, TABLE: {"mode": "overwrite"}, "log.jsonl": {}}
SETTINGS = {"JOBDIR": "job", "FEEDS": FEEDS, "RETRY_TIMES": 0, "ROBOTSTXT_OBEY": False}
EVENTS = ("nothing", "outage", "kill", "kill overnight", "failed load", "edit", "max_failures")


def bag(records):
    return Counter((record["name"], record["price"], record["edition"]) for record in records)


def bag_of(dataset):
    return bag(record for _, records in dataset.values() for record in records)


class Days:
    def __init__(self, site, kind, seed, workers):
        self.dice = random.Random(f"{kind} {seed}")
        self.shop = Shop(site, self.dice, kind)
        self.limit = 5 if seed % 3 == 2 and kind in ("plain", "undeclared", "followed") else 0
        self.options = {"leaf_limit": self.limit, "workers": workers, "keep_going": True}
        self.options |= {"update": True, "require": "name", "max_gone": 100, "min_records": 0}
        self.dataset, self.log = {}, Counter()
        self.edition = 0
        self.edit_adapter()

    def edit_adapter(self):
        self.edition += 1
        Path("edition.py").write_text(f"NUMBER = {self.edition}" + "\n" * self.edition)
        sys.modules.pop("edition", None)

    def run(self, step=None, **more):
        Adapter.step = staticmethod(step or (lambda: None))
        arguments = {"url": self.shop.url, "kind": self.shop.kind}
        return crawl("days:Adapter", SETTINGS, plugin_args=arguments, **self.options | more).reason

    def live(self):
        shop, dice = self.shop, self.dice
        shop.trouble = {}
        for _ in range(dice.randrange(5)):
            shop.edit()
        event = dice.choice(EVENTS) if self.dataset else "nothing"
        if event == "kill overnight":
            self.kill_and_resume_next_day()
        shop.is_shifting = dice.random() < 0.3 and shop.kind not in ("rows", "plain", "sitemap")
        for _ in range(dice.choice([0, 1, 2, 3])):
            shop.break_something()
        if event == "outage":
            shop.trouble["/index.xml"] = 500
            assert self.run() == "fatal"
            self.check_is_unchanged()
            return
        if event == "edit":
            self.edit_adapter()
        if event == "kill" and not killed_after(dice.randint(1, 12), self.run):
            self.learn_outcome()
            return
        if event == "kill":
            self.check_is_unchanged()
        self.update(event)

    def update(self, event):
        expected, failures = model(self.dataset, self.shop, self.edition, self.limit)
        if event == "max_failures" and failures:
            assert self.run(max_failures=0) == "check_failed"
            self.check_is_unchanged()
            return
        if has_maintenance_page(expected):
            assert self.run() == "check_failed"
            self.check_is_unchanged()
            with JobReader("job", refused=True) as refused:
                assert applied(bag_of(self.dataset), refused.changes()) == bag_of(expected)
            return
        if event == "failed load":
            self.update_with_a_table_that_refuses(expected)
            return
        assert self.run() == ("partial" if failures else "finished")
        self.check_is_published(expected)

    def update_with_a_table_that_refuses(self, expected):
        sql(TABLE, "CREATE TRIGGER no BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'no'); END")
        before = bag(read_any(TABLE))
        reason = self.run()
        sql(TABLE, "DROP TRIGGER no")
        self.check_is_published(expected, tables=())
        assert bag(read_any(TABLE)) == (before if reason == "fatal" else bag_of(expected))

    def learn_outcome(self):
        """The run ended before it could be killed."""
        expected, _ = model(self.dataset, self.shop, self.edition, self.limit)
        if has_maintenance_page(expected):
            self.check_is_unchanged()
        else:
            self.check_is_published(expected)

    def kill_and_resume_next_day(self):
        """The resumed update is of two days. The one after it must put everything right."""
        if not killed_after(self.dice.randint(2, 12), self.run):
            self.learn_outcome()
        self.shop.edit()
        self.shop.edit()
        assert self.run() in ("finished", "partial")
        self.check_is_published({"both days": (None, list(read_job("job")))})
        self.update("nothing")

    def check_is_unchanged(self):
        assert bag(read_job("job")) == bag_of(self.dataset)
        if self.dataset:
            assert bag(read_any("all.jsonl")) == bag_of(self.dataset)
            assert bag(read_any("log.jsonl")) == self.log

    def check_is_published(self, expected, tables=(TABLE,)):
        with JobReader("job") as job:
            changes = list(job.changes())
            ids = [record.id for record in job.stored_records()]
        assert bag(read_job("job")) == bag_of(expected)
        assert len(ids) == len(set(ids))
        assert applied(bag_of(self.dataset), changes) == bag_of(expected)
        self.log += bag(row["record"] for row in changes if row["change"] != "removed")
        self.dataset = expected
        self.check_is_unchanged()
        for table in tables if ids else ():
            assert bag(read_any(table)) == bag_of(expected)


def has_maintenance_page(dataset):
    return any(name is None for name, _, _ in bag_of(dataset))


def applied(before, changes):
    after = Counter(before)
    for change in changes:
        assert change.get("before") != change["record"]
        if change["change"] != "added":
            after.subtract(bag([change.get("before", change["record"])]))
        if change["change"] != "removed":
            after.update(bag([change["record"]]))
    assert min(after.values(), default=0) >= 0
    return +after


def live(site, monkeypatch, kind, seed, days, workers=0):
    monkeypatch.syspath_prepend(os.getcwd())
    life = Days(site, kind, seed, workers)
    life.update("nothing")
    for _ in range(days):
        life.live()
    life.shop.trouble = {}
    life.update("nothing")
    assert bag(read_job("job")) == bag_of(model({}, life.shop, life.edition, life.limit)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_good_days_and_bad(site, monkeypatch, kind):
    live(site, monkeypatch, kind, seed=KINDS.index(kind), days=8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, int(os.environ.get("LADON_TEST_SEEDS", 11))))
@pytest.mark.parametrize("kind", KINDS)
def test_many_days(site, monkeypatch, kind, seed):
    live(site, monkeypatch, kind, seed, days=20)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_days_on_workers(site, monkeypatch, kind):
    live(site, monkeypatch, kind, seed=KINDS.index(kind), days=3, workers=2)
