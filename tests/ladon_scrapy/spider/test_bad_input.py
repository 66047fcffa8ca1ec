import logging
from pathlib import Path

import pytest
from running import crawl, scrapy_crawl
from trees import Listed, Tree

from ladon import Expansion

CASES = [
    ({"plugin": None}, {}, "no plugin is given"),
    ({"plugin": "trees.Tree"}, {}, "package.module:Name"),
    ({"plugin": "no_such:Tree"}, {}, "cannot import no_such"),
    ({"plugin": "trees:Tre"}, {}, "did you mean 'Tree'"),
    ({"plugin": "collections:OrderedDict"}, {}, "OrderedDict is not a plugin"),
    ({"plugin": "trees:plant"}, {}, "function is not a plugin"),
    ({"plugin": "trees:Tree"}, {}, "missing a required argument: 'url'"),
    ({"plugin": "trees:Tree", "plugin_args": '{"url": "", "depth": 1}'}, {}, "'depth'"),
    (
        {"plugin": "trees:Tree", "plugin_args": '{"url": "", "levels": 0}'},
        {},
        "no expanders configured",
    ),
    ({"plugin_args": "{'url': 1}"}, {}, "plugin_args is not valid JSON"),
    ({"plugin_args": "[1]"}, {}, "must be a JSON object"),
    ({"plugin_args": '{"a": 1}'}, {}, "is an instance"),
    ({"leaf_limt": "3"}, {}, "unknown argument 'leaf_limt'; did you mean 'leaf_limit'?"),
    ({"leaf_limit": "-1"}, {}, "leaf_limit must be a whole number"),
    ({"shard": "4/3"}, {}, "K from 1 to N"),
    ({"plan": "damaged.jsonl"}, {}, "damaged.jsonl, line 2"),
    ({"plan": "missing.jsonl"}, {}, "missing.jsonl: No such file"),
    ({"refs": "utf16.txt"}, {}, "not UTF-8"),
    ({"plan_out": "damaged.jsonl/plan"}, {}, "cannot use damaged.jsonl/plan"),
    ({"plan": "damaged.jsonl", "on_leaf": "trees:note_leaf"}, {}, "use on_planned_leaf"),
    ({"on_planned_leaf": "trees:note_leaf"}, {}, "on_planned_leaf needs a plan"),
    ({"on_leaf": "os:getcwd"}, {}, "must take (record, parent_record)"),
    ({"on_leaf": "os:sep"}, {}, "must be a function"),
    ({"retry_failed": "1"}, {}, "retry_failed needs a job"),
    ({"retry_failed": "1"}, {"JOBDIR": "nowhere"}, "no job in nowhere"),
    ({"refresh": "maybe"}, {}, "refresh must be 1 or 0"),
    ({}, {"LADON_CLIENT": "{"}, "LADON_CLIENT is not valid JSON"),
    ({}, {"LADON_CLIENT": '{"retrys": 1}'}, "did you mean 'retries'"),
    ({}, {"LADON_CLIENT": '{"retries": -1}'}, "retries must be"),
    ({}, {"LADON_CLIENT": '{"auth": "ann:SECRET"}'}, "auth must be a list"),
    ({}, {"LADON_REQUEST_META": "x"}, "LADON_REQUEST_META is not valid JSON"),
    ({}, {"SCHEDULER": "scrapy_redis.scheduler.Scheduler"}, "shared queue"),
    ({}, {"LADON_REPLAY": "nowhere"}, "no recording in nowhere"),
    ({}, {"FEEDS": {"damaged.jsonl/out.csv": {}}}, "out.csv cannot be written"),
    ({}, {"FEEDS": {"damaged.jsonl": {"mode": "create"}}}, "it exists"),
    ({}, {"FEEDS": {"damaged.jsonl": {"format": "json"}}}, "not a complete JSON array"),
    ({}, {"FEEDS": {"%(nothing)s.csv": {}}}, "placeholder"),
    ({}, {"FEEDS": {"out.yaml": {}}}, "its format 'yaml' is none of"),
]


@pytest.mark.parametrize(("arguments", "settings", "cause"), CASES, ids=[case[2] for case in CASES])
def test_one_clear_message_before_any_request_and_nothing_lost(
    site, caplog, arguments, settings, cause
):
    files = {
        "damaged.jsonl": b'{"plan":1,"leaf":1}\n{"pla',
        "out.jsonl": b"old\n",
        "utf16.txt": "a".encode("utf-16"),
    }
    for name, data in files.items():
        Path(name).write_bytes(data)

    result = crawl(settings=settings, **{"plugin": Tree(site.url), **arguments})

    (message,) = [
        r.getMessage()
        for r in caplog.records
        if r.name.startswith("ladon") and r.levelno >= logging.WARNING
    ]
    assert cause in message and "\n" not in message and "SECRET" not in message
    assert (result.reason, site.hits) == ("bad_usage", [])
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.parametrize(
    ("stage", "value", "cause"),
    [
        ("discover", None, "Listed.discover must return a list of refs, got NoneType"),
        ("expand", ["a"], "Listed.expand must return an Expansion, got list"),
        ("expand", Expansion(None, "http://a/"), "child_refs must be a list of refs, got str"),
    ],
)
def test_a_stage_that_returns_the_wrong_type(stage, value, cause):
    plugin = Listed("a")
    setattr(plugin, stage, lambda *args: value)
    Path("out.jsonl").write_text("old\n")
    result = crawl(plugin)
    assert result.reason == "fatal" and result.summary.message.endswith(cause)
    assert Path("out.jsonl").read_text() == "old\n"


def test_scrapy_crawl_exits_non_zero_without_a_traceback():
    result = scrapy_crawl("-a", "plugin=no_such:Plugin")
    assert (
        result.returncode == 1
        and result.stderr.count("] ERROR") == 1
        and "Traceback" not in result.stderr
    )
