"""Sync adapters that were written for one call at a time."""

import sqlite3
import threading
from dataclasses import dataclass, field

import pytest
from running import crawl
from sites import reply
from trees import Listed, Tree, plant

from ladon import Expansion

LOCK = threading.Lock()
current = None


def fetch(client, url):
    return client.get(url).meta["url"]


class Attribute:
    def consume(self, ref, client):
        self.current = ref
        got = fetch(client, ref)
        return {"asked": self.current, "got": got}


class BetweenFetches:
    def consume(self, ref, client):
        fetch(client, ref)
        self.current = ref
        got = fetch(client, ref)
        return {"asked": self.current, "got": got}


@dataclass(slots=True)
class Notes:
    stack: list = field(default_factory=list)


class Nested:
    def __init__(self):
        self.parts = {"notes": Notes()}

    def consume(self, ref, client):
        self.parts["notes"].stack.append(ref)
        got = fetch(client, ref)
        return {"asked": self.parts["notes"].stack.pop(), "got": got}


class OnTheClass:
    current = None

    def consume(self, ref, client):
        OnTheClass.current = ref
        got = fetch(client, ref)
        return {"asked": self.current, "got": got}


class Global:
    def consume(self, ref, client):
        self.remember(ref)
        got = fetch(client, ref)
        return {"asked": current, "got": got}

    def remember(self, ref):
        global current
        current = ref


class Locking:
    def __init__(self, lock=None):
        self.lock = lock

    def consume(self, ref, client):
        assert (lock := self.lock or LOCK).acquire(timeout=2), "it would have hung"
        try:
            return {"asked": ref, "got": fetch(client, ref)}
        finally:
            lock.release()


class Declared:
    concurrent = False

    def consume(self, ref, client):
        return {"asked": ref, "got": fetch(client, ref)}


class DeclaredAsync(Declared):
    async def consume(self, ref, client):
        return {"asked": ref, "got": (await client.get(ref)).meta["url"]}


SINKS = [Attribute(), BetweenFetches(), Nested(), OnTheClass(), Global(), Locking()]
SINKS += [Locking(threading.Lock()), Locking(threading.RLock()), Declared(), DeclaredAsync()]


@pytest.mark.parametrize("sink", SINKS, ids=lambda sink: type(sink).__name__)
def test_state_across_a_fetch_gives_the_same_records(site, sink, caplog):
    plant(site, jitter=0.01)
    urls = [site / n for n in range(12)]
    records = crawl(Listed(urls, sink)).records
    assert sorted(records, key=str) == sorted(({"asked": url, "got": url} for url in urls), key=str)
    assert site.most_at_once == 1 or isinstance(sink, BetweenFetches)
    assert caplog.text.count("keeps state") == (not isinstance(sink, Declared))


class Counting:
    def __init__(self):
        self.done, self.db = [], sqlite3.connect(":memory:")

    def consume(self, ref, client):
        self.done.append(fetch(client, ref))
        return self.db.execute("SELECT 1").fetchone()[0]


class Overruled(Attribute):
    concurrent = True


@pytest.mark.parametrize("sink", [Counting, Overruled])
def test_state_that_spans_no_fetch_or_is_vouched_for_still_overlaps(site, sink, caplog):
    site.default = reply(delay=0.05)
    assert crawl(Listed([site / n for n in range(24)], sink())).counts[1] == 24
    assert site.most_at_once == 8 and "keeps state" not in caplog.text


def test_a_callback_waits_for_a_lock_that_a_stage_holds(site):
    def on_leaf(record, parent):
        assert LOCK.acquire(timeout=2)
        LOCK.release()

    plant(site, jitter=0.01)
    assert (
        crawl(Listed([site / n for n in range(8)], Locking()), on_leaf=on_leaf).reason == "finished"
    )


class HandsOver(Listed):
    """The sink reads what the expander left."""

    def __init__(self, site):
        super().__init__([], self)
        self.site = site

    def discover(self, client):
        return list("abcd")

    def expand(self, ref, client):
        client.get(self.site / ref)
        self.remember(ref)
        return Expansion(None, [f"{ref}{n}" for n in range(3)])

    def remember(self, ref):
        self.section = ref

    def consume(self, ref, client):
        client.get(self.site / ref)
        return {"path": ref, "section": self.section}


def test_state_that_an_expander_leaves_for_the_sink_is_its_own_roots(site, caplog):
    plant(site, jitter=0.01)
    settings = {"JOBDIR": "job"}
    crawl(HandsOver(site), settings, on_leaf=lambda record, _: 1 / (record["path"] != "b1"))
    records = crawl(HandsOver(site), settings).records
    assert sorted((r["path"], r["section"]) for r in records) == [
        (f"{s}{n}", s) for s in "abcd" for n in range(3)
    ]
    assert "sets section for a later stage" in caplog.text and site.most_at_once > 1
    assert "cannot run on workers" in crawl(HandsOver(site), workers="2").summary.message


def test_an_async_expander_that_keeps_state_runs_alone(site):
    class Remembering(Listed):
        def discover(self, client):
            return list("abcd")

        async def expand(self, ref, client):
            self.current = ref
            await client.get(site / ref)
            return Expansion(None, [self.current])

    assert sorted(record["value"] for record in crawl(Remembering([])).records) == list("abcd")


def test_a_plugin_that_is_declared_sequential_makes_its_calls_in_order(site):
    plugin = Tree(site.url)
    plugin.concurrent = False
    plant(site, 3, 2, jitter=0.01)
    crawl(plugin)
    assert " ".join(site.paths) == "/ /0 /0/0 /0/1 /1 /1/0 /1/1 /2 /2/0 /2/1"
