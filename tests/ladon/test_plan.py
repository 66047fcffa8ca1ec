import json
import random
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import sample
from running import REPO
from values import Frozen, random_value

from ladon import CrawlPlan, PlanError, Ref

PLAN = CrawlPlan(
    "top", tuple(Ref(f"http://a/{n}", {"n": n}) for n in range(4)), ("a branch failed",)
)


def test_random_refs_come_back_equal_and_of_the_same_types():
    dice = random.Random(1)
    plan = CrawlPlan(random_value(dice), tuple(random_value(dice) for _ in range(1500)), ("é",))
    plan.save("plan.jsonl")
    loaded = CrawlPlan.load("plan.jsonl")
    assert loaded == plan and repr(loaded) == repr(plan)
    assert Path("plan.jsonl").read_bytes().count(b"\n") == 1501


def test_the_sample_of_version_1_loads():
    assert CrawlPlan.load(REPO / "tests/samples/plan-1.jsonl") == CrawlPlan(
        sample.SALE, sample.REFS, ()
    )


def test_excluding_and_limiting():
    smaller = PLAN.excluding(lambda ref: ref.raw["n"] == 1).limited_to(2)
    assert smaller == CrawlPlan("top", (PLAN.leaves[0], PLAN.leaves[2]), PLAN.errors)


def test_any_selection_of_lines_saved_in_any_way_is_a_plan():
    PLAN.save("plan.jsonl")
    lines = Path("plan.jsonl").read_text().splitlines()
    for chosen, expected in [
        (lines[:3], CrawlPlan("top", PLAN.leaves[:2], PLAN.errors)),
        ([line for line in lines if "a/3" in line], CrawlPlan(None, PLAN.leaves[3:], ())),
        (["\ufeff" + lines[0], "", *(f"  {line}\t" for line in lines[1:]), " "], PLAN),
    ]:
        Path("edited.jsonl").write_bytes("\r\n".join(chosen).encode())
        assert CrawlPlan.load("edited.jsonl") == expected


def test_a_damaged_plan_names_its_line_and_never_crashes():
    dice = random.Random(2)
    CrawlPlan(None, tuple(random_value(dice) for _ in range(5)), ()).save("plan.jsonl")
    whole, refused = Path("plan.jsonl").read_bytes(), 0
    for _ in range(1000):
        at = dice.randrange(len(whole))
        Path("bad.jsonl").write_bytes(
            whole[:at]
            + dice.choice([b"", b"1", b'"', b"[", b"x"])
            + whole[at + dice.randint(1, 9) :]
        )
        try:
            CrawlPlan.load("bad.jsonl")
        except PlanError as error:
            refused += 1
            assert "bad.jsonl, line" in str(error) or "not UTF-8" in str(error)
    assert refused > 700


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("http://a/", "line 1: not valid JSON"),
        ('{"plan": 1, "leaf": {"$": "REF"}}', "'REF' is no kind"),
        ('{"url": 1}', "no line of a plan"),
        ('{"plan": 2, "leaf": 1}', "version 2"),
        ('{"plan": 1, "leaf": ' + "[" * 5000 + "]" * 5000 + "}", "line 1"),
    ],
    ids=range(6),
)
def test_what_is_no_plan(text, cause):
    Path("plan.jsonl").write_text(text)
    with pytest.raises(PlanError, match=cause):
        CrawlPlan.load("plan.jsonl")


@dataclass
class Trap:
    command: str

    def __post_init__(self):
        Path("ran").touch()


def test_loading_runs_no_code_that_the_file_chooses(monkeypatch, tmp_path):
    Path("planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)

    def load(path, **fields):
        leaf = {"$": "object", "class": path, "fields": fields}
        Path("plan.jsonl").write_text(json.dumps({"plan": 1, "leaf": leaf}))
        return CrawlPlan.load("plan.jsonl").leaves[0]

    for path, cause in [
        ("planted:X", "not imported"),
        ("os:system", "no class"),
        ("subprocess:Popen", "no class of refs"),
    ]:
        with pytest.raises(PlanError, match=cause):
            load(path, args="touch ran")
    with pytest.raises(PlanError, match="changed its fields"):
        load(f"{__name__}:Trap", other=1)
    assert load(f"{__name__}:Trap", command="x").command == "x"
    assert not Path("ran").exists() and "planted" not in sys.modules


def test_what_cannot_be_stored_is_refused_by_name_and_the_old_file_stays():
    @dataclass
    class Local:
        pass

    cycle = []
    cycle.append(cycle)
    PLAN.save("plan.jsonl")
    for leaf, name in [
        (Ref("http://a/", Frozen(len)), "builtin_function"),
        (Local(), "Local"),
        (cycle, "holds itself"),
    ]:
        with pytest.raises(PlanError, match=name):
            CrawlPlan(None, (leaf,), ()).save("plan.jsonl")
    assert CrawlPlan.load("plan.jsonl") == PLAN and [p.name for p in Path().iterdir()] == [
        "plan.jsonl"
    ]


def test_url_passwords_stay_out_of_the_file_and_still_come_back():
    leaves = (Ref("http://a:s3cret@h/1", ["ftp://b:p%40ss\\@h"]), "http://a:other@h", "a@b:***@c")
    plan = CrawlPlan("http://a:s3cret@h", leaves, ("http://a:***@h failed",))
    plan.save("plan.jsonl")
    text = Path("plan.jsonl").read_text()
    assert not any(password in text for password in ("s3cret", "p%40ss", "other"))
    assert {path.stat().st_mode & 0o777 for path in Path().iterdir() if path.is_file()} == {0o600}
    plan.save("again.jsonl")
    assert CrawlPlan.load("plan.jsonl") == plan and Path("again.jsonl").read_text() == text
    Path("some.jsonl").write_text(text.splitlines()[2])
    assert CrawlPlan.load("some.jsonl").leaves == leaves[1:2]
    Path("elsewhere").mkdir()
    with pytest.raises(
        PlanError, match=r"line 1: a URL's password is not in elsewhere/.ladon-pass"
    ):
        CrawlPlan.load(Path("some.jsonl").rename("elsewhere/some.jsonl"))
