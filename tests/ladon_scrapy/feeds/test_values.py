"""Every value reads back from every format, equal or as its exact text."""

import json
import random
import re
import tracemalloc
from datetime import UTC, date, datetime, time
from decimal import Decimal
from xml.etree import ElementTree

import pyarrow
import pyarrow.parquet
import pytest
from feeding import FORMATS, export, read_any
from scalars import SCALARS, is_same
from values import random_value

from ladon.base.errors import FeedError
from ladon_scrapy.feeds.arrow import to_arrow
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.plain import check_exportable

KEYS = ["a", "b", "A", "", "x y", "\ud83d", "\x00"]


def random_field(dice, depth=3):
    """A function that makes the values of one field, which are often but not always alike."""
    shape = dice.choice(
        ["scalar", "scalar", "mixed", "list", "struct", "map"] if depth else ["scalar"]
    )
    if shape == "scalar":
        values = dice.choice(SCALARS)
        return lambda: dice.choice([*values, None])
    one, two = random_field(dice, depth - 1), random_field(dice, depth - 1)
    return {
        "mixed": lambda: two() if dice.random() < 0.1 else one(),
        "list": lambda: [one() for _ in range(dice.randrange(3))],
        "struct": lambda: dict(dice.sample([("a", one()), ("b", two())], 2)),
        "map": lambda: {key: one() for key in dice.sample(KEYS, dice.randrange(3))},
    }[shape]


def random_records(seed):
    dice = random.Random(seed)
    fields = {f"f{n}": random_field(dice) for n in range(40)}
    records = [
        {"n": n} | {name: make() for name, make in fields.items() if dice.random() < 0.9}
        for n in range(24)
    ]
    return records, dice.sample(records, len(records))


def from_xml(element, like):
    def unescaped(node, text):
        if node.get("escaped"):
            return re.sub(r"\\u(....)", lambda match: chr(int(match[1], 16)), text)
        return text

    if isinstance(like, list):
        return [from_xml(*pair) for pair in zip(element, like, strict=True)]
    if isinstance(like, dict):
        nodes = {unescaped(node, node.get("name", node.tag)): node for node in element}
        return {name: from_xml(node, like[name]) for name, node in nodes.items()}
    return unescaped(element, element.text or "")


def check_reads_back(name, records):
    rows = read_any(name)
    if name.endswith(".xml"):
        items = sorted(ElementTree.parse(name).getroot(), key=lambda item: int(item[0].text))
        rows = from_xml(items, records)
    by_number = {int(row["n"]): row for row in rows}
    assert len(rows) == len(by_number) == len(records)
    for record in records:
        row = by_number[record["n"]]
        for field in row.keys() | record.keys():
            got, value = row[field], record.get(field)
            if ".csv" in name and got.startswith("'-"):  # kept from being run as a formula
                got = got[1:]
            assert is_same(got, value), (name, field, got, value)


@pytest.mark.parametrize("seed", range(3))
def test_random_records_in_random_order_read_back_from_every_file(seed):
    records, shuffled = random_records(seed)
    names = [f"out.{kind}" for kind in (*FORMATS, "jsonl.gz", "json.gz", "csv.gz")]
    for part in (shuffled[:2], shuffled[2:]):
        assert export(part, *names).reason == "finished"
    for name in names:
        check_reads_back(name, records)
    export_rows(shuffled, "whole.parquet")
    check_reads_back("whole.parquet", records)
    one, other = to_arrow(records).schema, pyarrow.parquet.read_schema("whole.parquet")
    assert {f.name: f.type for f in one} == {f.name: f.type for f in other}


@pytest.mark.parametrize("seed", range(2))
def test_random_records_in_random_order_read_back_from_every_database(seed, table):
    records, shuffled = random_records(seed)
    for part in (shuffled[:2], shuffled[2:]):
        assert export(part, table).reason == "finished"
    check_reads_back(table, records)
    export_rows(records[:3], table)
    check_reads_back(table, records[:3])


def test_records_of_every_class_give_valid_files():
    dice = random.Random(3)
    records = [{"n": n, "value": random_value(dice)} for n in range(300)]
    assert export(records, *(f"out.{kind}" for kind in FORMATS)).reason == "finished"
    for kind in FORMATS:
        assert [int(row["n"]) for row in read_any(f"out.{kind}")] == list(range(300))
    assert read_any("out.json") == read_any("out.jsonl")


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, 2.5], "double", None),
        ([1, Decimal("0.25"), 2**70], "decimal128(24, 2)", None),
        ([2**53 + 1, 0.5], "string", ["9007199254740993", "0.5"]),
        ([{"k": True}, {"k": 0.5}], "struct<k: string>", [{"k": "true"}, {"k": "0.5"}]),
        (
            [[date(2027, 1, 2)], [datetime(2027, 1, 2, 3)]],
            "list<item: string>",
            [["2027-01-02"], ["2027-01-02T03:00:00"]],
        ),
        ([time(3, tzinfo=UTC)], "string", ["03:00:00+00:00"]),
        ([{"a": 1}, {"b": 2}, {}], "string", ['{"a":1}', '{"b":2}', "{}"]),
    ],
)
def test_a_column_has_the_narrowest_type_that_keeps_its_values(values, kind, expected):
    column = to_arrow({"v": value} for value in values)["v"]
    assert (str(column.type), column.to_pylist()) == (kind, expected or values)


def test_no_record_costs_the_others_their_parquet_file():
    deep = 1
    for _ in range(110):
        deep = [deep]
    export_rows([{"v": 0.5}] * 10_000 + [{"v": Decimal(1), "\ud83d": 1, "deep": deep}], "o.parquet")
    first, *_, last = read_any("o.parquet")
    assert first["v"] == "0.5" and list(last.values())[:2] == ["1", 1]
    assert is_same(last["deep"], deep) and list(last)[1].startswith("\\ud83d_")
    assert export_rows([{}, {}], "o.parquet")[0] == len(read_any("o.parquet")) == 2


def test_fields_beyond_a_tables_width_share_a_json_column(table):
    record = {f"field{n}": n for n in range(1200)}
    export_rows([record], table)
    (row,) = read_any(table)
    extra = row.pop("_ladon_extra")
    assert row | (json.loads(extra) if isinstance(extra, str) else extra) == record


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.sqlite"])
def test_batches_are_bounded_by_bytes(name):
    export_rows([], name)  # for the imports
    tracemalloc.start()
    try:
        export_rows(({"text": f"{n:<250000}", "keys": {n: n}} for n in range(120)), name)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # of 30 MB in all
    finally:
        tracemalloc.stop()


def test_adding_to_another_programs_parquet_file_keeps_its_values():
    old = {
        "same": pyarrow.array([0.1], pyarrow.float32()),
        "exact": pyarrow.array([1_000_000_001], pyarrow.timestamp("ns")),
        "wide": pyarrow.array([2**64 - 1], pyarrow.uint64()),
        "map": pyarrow.array([[("k", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        "label": pyarrow.array(["x"]).dictionary_encode(),
    }
    pyarrow.parquet.write_table(pyarrow.table(old), "out.parquet")
    new = {"exact": datetime(2027, 1, 2), "wide": -1, "map": {"j": 2}, "label": "y"}
    assert export([new], "out.parquet").reason == "finished"
    table = pyarrow.parquet.read_table("out.parquet")
    assert table["same"][0] == old["same"][0]
    assert table.drop_columns("same").to_pydict() == {
        "exact": ["1970-01-01 00:00:01.000000001", "2027-01-02T00:00:00"],
        "wide": [2**64 - 1, -1],
        "map": ['{"k":1}', '{"j":2}'],
        "label": ["x", "y"],
    }


@pytest.mark.parametrize(("kind", "job"), [*((k, None) for k in FORMATS), ("sqlite", "job")])
def test_keys_that_would_share_a_name_fail_their_record_alone(kind, job):
    records = [{"a": "1"}, {1: "a", "1": "b"}, {"a": [{None: 1, "null": 2}]}, {"a": "2"}]
    result = export(records, f"out.{kind}", settings={"JOBDIR": job})
    assert (result.reason, result.counts[1:3]) == ("partial", (2, 2))
    assert read_any(f"out.{kind}") == [{"a": "1"}, {"a": "2"}]


def test_a_record_that_no_feed_can_hold_is_found_early_and_blocks_no_other():
    clash = {1: "a", "1": "b"}
    check_exportable({1: "a", "2": 2**70})
    with pytest.raises(ValueError, match="the keys 1 and '1' would have the same name"):
        check_exportable({"inner": clash})
    with pytest.raises(FeedError, match="has 1 records and lacks 1"):
        export_rows([clash, {"a": 1}], "exported.jsonl")
    export([clash, {"a": 1}], settings={"JOBDIR": "job"})  # with no feed, the job takes it
    result = export([clash, {"a": 1}], "out.jsonl", settings={"JOBDIR": "job"})
    assert "the feeds lack 1 of the job's records" in result.summary.message
    assert read_any("out.jsonl") == read_any("exported.jsonl") == [{"a": 1}]


@pytest.mark.parametrize(
    "loads",
    [
        [[{"a": {"p": 1}}, {"a": {"q": 2}}], [{"b": 1}]],
        [[{"a": {"p": 1}}, {"a": "text"}], [{"b": 1}]],
        [[[{"p": 1}], [{"q": 2}]], [{"b": 1}]],
        [[{"a": '{"p":1}'}], [{"a": {"p": 1}}, {"a": {"q": 2}}], [[1]]],
        [[{"a": {"p": 1}}, {"a": {"q": 2}}], [{"a": {"r": 3}}], [{"b": 1}]],
    ],
)
def test_json_text_in_a_parquet_file_is_not_encoded_again(loads):
    for values in loads:
        export([{"x": value} for value in values], "out.parquet")
    read = [json.loads(row["x"]) for row in read_any("out.parquet")]
    assert read == [value for values in loads for value in values]


def test_a_parquet_file_with_no_record_opens_in_duckdb_and_can_be_added_to():
    import duckdb

    export([], "out.parquet")
    assert duckdb.connect().sql("SELECT count(*) FROM 'out.parquet'").fetchall() == [(0,)]
    export([{"a": 1}], "out.parquet")
    assert read_any("out.parquet") == [{"a": 1}]
