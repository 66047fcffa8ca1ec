import asyncio
import json
import random

import pytest
from running import crawl
from sites import reply
from trees import Listed

from ladon import (
    AllOf,
    AnyOf,
    AsyncMultiSourceSink,
    LeafUnavailableError,
    MultiSourceSink,
    Not,
    RateLimitedError,
    Ref,
    SqliteDecisionTracker,
    Verdict,
)

ACCEPT, CONTINUE, REJECT = Verdict.ACCEPT, Verdict.CONTINUE, Verdict.REJECT


class ByName:
    """The data is its own verdict."""

    def __init__(self):
        self.asked = []

    def evaluate(self, data, ref):
        self.asked.append(data)
        return Verdict[data.decode().split()[0]]

    def rejection_info(self):
        return {"last": self.asked[-1].decode()}


class Given(MultiSourceSink):
    """Each source is its own data, or the exception that it raises."""

    def _fetch_from_source(self, source, ref, client):
        if isinstance(source, Exception):
            raise source
        return source

    def _should_try_source(self, source, ref):
        return source != "skip"


class AsyncGiven(AsyncMultiSourceSink):
    _should_try_source = Given._should_try_source

    async def _fetch_from_source(self, source, ref, client):
        await asyncio.sleep(0)
        return Given._fetch_from_source(self, source, ref, client)


def test_random_sources_resolve_as_the_rules_say():
    dice = random.Random(1)
    kinds = [b"ACCEPT", b"CONTINUE 1", b"CONTINUE 2", b"REJECT", b"", None, "skip"]
    for _ in range(300):
        sources = dice.choices(
            [*kinds, LeafUnavailableError(), RateLimitedError(429)], k=dice.randint(0, 5)
        )
        usable = [s for s in sources if s == b"ACCEPT"] + [s for s in sources if s in kinds[1:3]]
        expected = (usable[0], usable[0]) if usable else (None, None)
        assert Given(sources, [predicate := ByName()]).resolve_multi("ref", None) == expected
        judged = [s for s in sources if s in kinds[:4]]
        assert (
            predicate.asked
            == judged[: judged.index(b"ACCEPT") + 1 if b"ACCEPT" in judged else None]
        )
        assert asyncio.run(AsyncGiven(sources, [ByName()]).resolve_multi("ref", None)) == expected


def test_random_combinations_follow_three_valued_logic():
    class Always:
        def __init__(self, verdict):
            self.evaluate = lambda data, ref: verdict

    class Boolean:
        def __init__(self, answer):
            self.accepts = lambda data, ref: answer

    def build(depth):
        """A predicate, its truth, and whether a REJECT is in it."""
        kind = dice.choice(["all", "any", "not"] * depth + ["verdict", "boolean"])
        if kind == "verdict":
            verdict = dice.choice([ACCEPT, CONTINUE] * 3 + [REJECT])
            return Always(verdict), verdict is ACCEPT, verdict is REJECT
        if kind == "boolean":
            return Boolean(answer := dice.random() < 0.5), answer, False
        parts = [build(depth - 1) for _ in range(1 if kind == "not" else dice.randint(0, 3))]
        combinator, logic = {
            "all": (AllOf, all),
            "any": (AnyOf, any),
            "not": (Not, lambda t: not t[0]),
        }[kind]
        return (
            combinator(*(p[0] for p in parts)),
            logic([p[1] for p in parts]),
            any(p[2] for p in parts),
        )

    dice = random.Random(2)
    for _ in range(1000):
        predicate, truth, vetoed = build(3)
        assert AllOf(predicate).evaluate(b"x", None) is (
            REJECT if vetoed else ACCEPT if truth else CONTINUE
        )


def test_hooks():
    class Longest(Given):
        def _is_better_candidate(self, data, source, best_data, best_source, ref):
            return best_data is None or len(data) > len(best_data)

    class Lenient(Given):
        def _all_predicates_pass(self, data, ref):
            return super()._all_predicates_pass(data, ref) or data.endswith(b"!")

    sources = [
        b"CONTINUE",
        b"REJECT, but the longest!".replace(b",", b""),
        b"CONTINUE !",
        b"CONTINUE",
    ]
    assert Longest(sources, [ByName()]).resolve_multi("r", None)[0] == b"CONTINUE !"
    assert Lenient(sources, [predicate := ByName()]).resolve_multi("r", None)[0] == b"CONTINUE !"
    assert predicate.asked == sources[:3]
    assert Lenient([b"first", b"!"]).resolve_multi("r", None)[0] == b"first"
    sink = Given(sources)
    sink.sources.clear()
    assert sink.sources == sources


def test_mistakes_propagate():
    with pytest.raises(KeyError):
        Given([KeyError()]).resolve_multi("r", None)
    with pytest.raises(NotImplementedError):
        MultiSourceSink(["a"]).resolve_multi("r", None)
    for build in (lambda: Given([], [len]), lambda: AnyOf("x"), lambda: Not(ByName)):
        with pytest.raises(TypeError, match="is not a predicate"):
            build()


def test_the_tracker_hears_each_decision_and_cannot_break_one():
    sources = ["skip", RateLimitedError(429), b"CONTINUE 1", b"REJECT", b"CONTINUE 2"]
    with SqliteDecisionTracker("decisions.db") as tracker:
        Given(sources, [ByName()], tracker).resolve_multi(Ref("http://a/"), None, run_id="7")
        Given([], tracker=tracker).resolve_multi(Ref("http://a/"), None, run_id="7")
        rows = tracker.query(
            "SELECT event, metadata FROM decisions WHERE run_id = ? AND ref = ? ORDER BY id",
            ("7", "http://a/"),
        )
    assert [(event, json.loads(metadata)) for event, metadata in rows] == [
        ("source_skipped", {}),
        ("source_failed", {"exception_type": "RateLimitedError", "status_code": 429}),
        ("candidate_accepted", {}),
        ("predicate_rejected", {"predicate_name": "ByName", "last": "CONTINUE 1"}),
        ("candidate_disqualified", {"predicate_name": "ByName", "last": "REJECT"}),
        ("candidate_rejected", {}),
        ("predicate_rejected", {"predicate_name": "ByName", "last": "CONTINUE 2"}),
        ("resolved", {"via_fallback": True}),
        ("no_result", {}),
    ]
    closed = tracker
    assert Given(sources, [ByName()], closed).resolve_multi("r", None)[0] == b"CONTINUE 1"


def test_under_the_spider_an_error_page_is_no_candidate(site, other):
    class Covers(MultiSourceSink):
        def _fetch_from_source(self, source, ref, client):
            return client.get(f"{source}/{ref}").value

        def consume(self, ref, client):
            _, source = self.resolve_multi(ref, client)
            return {"path": ref, "source": source}

    site.default, other.routes["/c"] = reply("Not found", 404, delay=0.05), reply(status=404)
    site.routes["/a"] = reply("a cover")
    records = crawl(Listed("abc", Covers([site.url, other.url]))).records
    assert {r["path"]: r["source"] for r in records} == {"a": site.url, "b": other.url, "c": None}
    assert site.most_at_once > 1
