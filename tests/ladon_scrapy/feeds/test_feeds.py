import gzip
import json
import os
import resource
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import pytest
from feeding import FORMATS, export
from running import read_feed, run, tree_flags
from trees import plant
from values import Attrs, Colour, Frozen, Item, Model, Pair

from ladon_scrapy.feeds.export import export_rows


@pytest.mark.parametrize("job", [None, "job"])
def test_every_kind_of_record_exports_whole(job):
    inner = {"at": datetime(2027, 1, 2, tzinfo=UTC), "colour": Colour.RED, "price": Decimal("1.10")}
    inner |= {"seal": b"\xff", "read_only": MappingProxyType({"k": (Pair(1, None),)}), 3: {2**70}}
    plain = {"at": "2027-01-02T00:00:00+00:00", "colour": "red", "price": "1.10", "seal": "/w=="}
    plain |= {"read_only": {"k": [{"one": 1, "two": None}]}, "3": [2**70]}
    expected = [
        (Frozen(inner, 2), {"one": plain, "_two": 2}),
        (Attrs(inner), {"one": plain}),
        (Model(one=inner, more=1), {"one": plain, "more": 1}),
        (Item(one=inner), {"one": plain}),
        (Pair(inner, 0), {"one": plain, "two": 0}),
        (inner, plain),
        (MappingProxyType(inner), plain),
        *[(value, {"value": value}) for value in ("text", 0, [1])],
        ((1, 2), {"value": [1, 2]}),
        (Colour.RED, {"value": "red"}),
    ]
    result = export([record for record, _ in expected], "out.jsonl", settings={"JOBDIR": job})
    assert result.records == [exported for _, exported in expected]


def test_csv_keeps_late_fields_and_text_stays_text():
    texts = ["=1+1", "+49 30", "-2+3", "@SUM(A1)", "\t=x", " =x"]
    records = [{"a": text} for text in texts] + [
        {"a": -5, "=b": Decimal("-1.5"), "c": ["=x", "y,z"]}
    ]
    export(records, "out.csv")
    rows = read_feed("out.csv")
    assert [row["a"] for row in rows] == [f"'{text}" for text in texts] + ["-5"]
    assert (rows[0]["c"], rows[-1]["'=b"], json.loads(rows[-1]["c"])) == ("", "-1.5", ["=x", "y,z"])


def test_xml_keeps_scraped_keys_and_text_as_text():
    export([{"a><b": "</item>&\x01", "ok": "é\r\n"}], "out.xml")
    assert read_feed("out.xml") == [{"field": "</item>&\\u0001", "ok": "é\r\n"}]


def test_parquet_is_typed_from_all_rows():
    import pyarrow.parquet

    first = {"n": 1, "price": Decimal("1.5"), "note": None, "odd": 1, "tags": []}
    last = {
        "n": 2.5,
        "price": Decimal("100.25"),
        "note": "x",
        "odd": "a",
        "tags": ["t"],
        "day": date(2027, 1, 2),
    }
    last |= {"at": datetime(2027, 1, 2, tzinfo=UTC), "seal": b"\x00", "shelf": Attrs(True)}
    export_rows([first] * 10_000 + [last], "out.parquet")
    schema = pyarrow.parquet.read_schema("out.parquet")
    assert list(map(str, schema.types)) == [
        *("double", "decimal128(5, 2)", "string", "string", "list<element: string>", "date32[day]"),
        *("timestamp[us, tz=UTC]", "binary", "struct<one: bool>"),
    ]
    rows = read_feed("out.parquet")
    assert rows[-1] == last | {"shelf": {"one": True}} and rows[0]["odd"] == "1"


@pytest.mark.parametrize("kind", FORMATS)
def test_adding_to_a_file_keeps_it_valid(kind):
    batches = [[], [{"a": "1"}], [], [{"b": "x\ny", "a": "2"}, {"a": "3"}]]
    for records in batches:
        assert export(records, f"out.{kind}").reason == "finished"
    rows = read_feed(f"out.{kind}")
    assert [(row["a"], row.get("b") or None) for row in rows] == [
        ("1", None),
        ("2", "x\ny"),
        ("3", None),
    ]
    assert os.listdir() == [f"out.{kind}"]


@pytest.mark.parametrize(
    ("name", "old", "expected"),
    [
        ("out.jsonl", b'{"a": "old"}', [{"a": "old"}, {"a": "new"}]),
        ("out.json", b'\xef\xbb\xbf [\r\n {"a": "old"}\r\n]\r\n\r\n', [{"a": "old"}, {"a": "new"}]),
        (
            "out.csv",
            b"\xef\xbb\xbfz, A \r\n\r\n1,old",
            [{"z": "1", " A ": "old"}, {"z": "", " A ": "new"}],
        ),
        ("out.csv", b"z;a\n1;old\n", "not separated by ','"),
        ("out.csv", b"My data\nz,a\n", "longer than its first line"),
        ("out.csv", b"My data,,\ny,z,a\n", "is a title"),
        ("out.csv", b"Details,,Values,\nx,y,z,a\n1,2,3,4\n", "header has two rows"),
        ("out.csv", b"Details,Details,Values\ny,z,a\n1,2,3\n", "header has two rows"),
        ("out.csv", b"Details,Values\nz,a\n1,2\n", "header has two rows"),
        ("out.csv", b",a\n0,old\n", [{"": "0", "a": "old"}, {"": "", "a": "new"}]),
        ("out.jsonl", b'[{"a": "old"}]', "is a JSON array"),
        ("out.xml", b"<items><item>", "not a complete XML"),
    ],
)
def test_adding_to_a_file_as_users_save_it(name, old, expected):
    Path(name).write_bytes(old)
    result = export([{"a": "new"}], name)
    if isinstance(expected, str):
        assert expected in result.summary.message and Path(name).read_bytes() == old
    else:
        assert read_feed(name) == expected


@dataclass
class Priced:
    name: str
    price: int = field(metadata={"serializer": "{} EUR".format})


@pytest.mark.parametrize("job", [None, "job"])
def test_scrapys_feed_options(job):
    feeds = {
        "fields.csv": {"fields": {"price": "Price"}, "item_classes": [Priced]},
        "latin.csv": {"encoding": "latin-1", "item_export_kwargs": {"delimiter": ";"}},
        "indented.json": {"indent": 2},
        "packed.gz": {
            "format": "jsonl",
            "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"],
        },
        "part-%(batch_id)d.jsonl": {"batch_item_count": 2},
    }
    records = [Priced("é", 1), Priced("b", 2), {"name": "c"}]
    assert export(records, settings={"FEEDS": feeds, "JOBDIR": job}).reason == "finished"
    assert read_feed("fields.csv") == [{"Price": "1 EUR"}, {"Price": "2 EUR"}]
    assert Path("latin.csv").read_bytes().startswith(b"name;price\r\n\xe9;1 EUR")
    unpacked = list(map(json.loads, gzip.decompress(Path("packed.gz").read_bytes()).splitlines()))
    assert (
        unpacked
        == read_feed("indented.json")
        == read_feed("part-1.jsonl") + read_feed("part-2.jsonl")
    )
    assert len(unpacked) == 3


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_what_a_feed_could_not_write_is_not_saved(kind):
    result = export([{"a": 1}] * 3, "/dev/full", format=kind)
    assert (result.reason, result.counts[1]) == (
        "fatal",
        0,
    ) and "No space left" in result.summary.message


def test_a_disk_that_fills_up_leaves_whole_lines_and_an_honest_count(site):
    plant(site, 1, 100)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))  # noqa: E731
    result = run("ladon", "run", *tree_flags(site), "-O", "out.jsonl", preexec_fn=limit)
    assert result.returncode == 1 and "a feed cannot be written" in result.stderr
    assert f"leaves_persisted  {len(read_feed('out.jsonl'))}\n" in result.stdout
