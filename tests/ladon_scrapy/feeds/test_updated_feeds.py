"""After any edits, updates and kills, every feed equals a fresh crawl."""

import random
from collections import Counter

import pytest
from changing import Adapter, Shop, pairs
from feeding import read_any
from forking import killed_after
from running import crawl

from ladon import read_job
from ladon.jobs.job import Job
from ladon.jobs.reader import JobReader
from ladon_scrapy.cli import main


def replayed(state):
    state = Counter(state)
    with JobReader("job") as job:
        for change in job.changes():
            assert change.get("before") != change["record"]
            gone = change["record"] if change["change"] == "removed" else change.get("before")
            state.subtract(pairs([gone] if gone else []))
            state.update(pairs([change["record"]] * (change["change"] != "removed")))
    assert min(state.values()) >= 0
    return sorted(state.elements())


def step_at_the_end(step):
    """In the child, make each write of the job from the end of its crawl on a moment to die at."""
    publish, note = Job.publish, Job.note_feed

    def publishing(job, *arguments, **options):
        Job.note_feed = lambda job, name, value: (step(), note(job, name, value))
        step()
        totals = publish(job, *arguments, **options)
        step()
        return totals

    Job.publish = publishing
    return lambda: None


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_updates_and_kills(site, table, seed):
    dice, state = random.Random(seed), []
    feeds = {name: {"mode": "overwrite"} for name in ("out.jsonl", "out.csv", table)}
    shop, settings = Shop(site, dice), {"JOBDIR": "job", "FEEDS": feeds}

    def update(step=lambda: None):
        adapter = Adapter(site.url, step, [True, None][seed % 2])
        assert crawl(adapter, settings, update="1", max_gone="100").reason == "finished"

    for number in range(5):
        before, state = state, shop.expected()
        if dice.random() < 0.5:
            was_killed = killed_after(dice.randint(2, 40), update)
        else:
            was_killed = killed_after(dice.randint(1, 9), lambda s: update(step_at_the_end(s)))
        if was_killed:
            if number:
                seen = [read_job("job"), *map(read_any, feeds)]
                assert all(pairs(rows) in (before, state) for rows in seen)
            update()
        assert [pairs(read_job("job")), *(pairs(read_any(name)) for name in feeds)] == [state] * 4
        assert replayed(before) == state
        for _ in range(dice.randrange(7)):
            shop.edit()


def test_an_update_goes_on_in_a_table_that_export_made(site, table):
    shop = Shop(site, random.Random(1))
    crawl(Adapter(site.url), {"JOBDIR": "job"})
    assert main(["export", "job", "-O", table]) == 0
    shop.prices[6] = 5
    shop.add()
    crawl(Adapter(site.url), {"JOBDIR": "job", "FEEDS": {table: {}}}, update="1")
    assert pairs(read_any(table)) == shop.expected()
