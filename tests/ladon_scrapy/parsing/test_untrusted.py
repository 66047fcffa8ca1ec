"""A page gives a result or the stage's own error, whatever is in it."""

import random
import re
import subprocess
import sys
from pathlib import Path

import hostile_pages
import pytest
from hostile_pages import PAGES, READERS, outcome

SAMPLE = b"""<!doctype html><html lang=en><head><meta charset=utf-8><base href=/b/><title>T</title>
<script type="application/ld+json">{"@graph": [{"@type": "Product", "a": [1, 'b',],}]}</script>
<noscript><img src=p></noscript><link rel=next href=2></head><body><div class=a itemscope
itemtype=Product itemref=i><h1 itemprop=name>A <b>pan</b><a href=#t>#</a></h1><p>$1,299<sup>50</sup>
<img srcset="a 1x, b 2x"><pre>\ncode</pre><table><tr><th colspan=2>a<tr><td rowspan=2>1<td>2</table>
<form action=/s method=post><input type=range name=r min=1 step=.5><input type=date name=d
value=2026-01-02><select name=s><option>a</select><textarea name=t dirname=e>x</textarea><button>
</form></div><p id=i itemprop=x itemscope itemref=i><a itemprop=url href="//a.test/?q">x</a></body>
"""
PIECES = [
    *re.findall(rb"<[^<>]*>", SAMPLE),
    *(b"\0", b"\xff", b"&#xD800;", b"\\", b'"', b"'", b"<!--", b"<svg>", b"<template>", b"/>"),
    *(
        b"<frameset>",
        b"<plaintext>",
        b"<math>",
        b"<noscript>",
        b"9" * 5000,
        b"\\ud800",
        b"http://[",
    ),
]


def mutated(dice, body):
    for _ in range(dice.randint(1, 8)):
        start = dice.randrange(len(body) + 1)
        end = start + dice.choice([0, 0, 1, 5, 200])
        other = dice.randrange(len(body) + 1)
        piece = dice.choice(
            [b"", dice.choice(PIECES), body[other : other + 40] * dice.randint(1, 9)]
        )
        body = body[:start] + piece + body[end:]
    return body


def results_among(bodies):
    return sum(outcome(reader, body) == "result" for body in bodies for reader in READERS.values())


def test_mutations_of_a_page_with_everything():
    dice = random.Random(0)
    assert results_among([SAMPLE]) == len(READERS)
    assert results_among(mutated(dice, SAMPLE) for _ in range(150)) > 1000


@pytest.mark.slow
def test_mutations_of_the_manuals():
    dice = random.Random(0)
    homes = [Path("/usr/share/doc", name, "html") for name in ("python3.11", "postgresql-doc-15")]
    paths = [path for home in homes for path in sorted(home.rglob("*.html"))]
    small = [path for path in paths if path.stat().st_size < 30_000]
    assert (
        results_among(mutated(dice, path.read_bytes()) for path in dice.sample(small, 200)) > 1000
    )


@pytest.mark.parametrize(
    ("name", "way", "cause"),
    [
        ("too many elements", "links", "over 3,000,000 elements"),
        ("reopened tags", "html", "formatting tags that are never closed"),
        ("deep and long", "text", "matches inside other matches"),
        ("long base", "links", "long base URL"),
        ("spans", "table", "a table with its spans filled in"),
        ("cyclic itemref", "structured", "nested over 64 deep"),
    ],
)
def test_a_page_past_a_limit_is_refused_by_its_cause(name, way, cause):
    assert re.search(f"{cause}.* in http://a/", outcome(READERS[way], PAGES[name]()))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_hostile_pages_are_read_under_a_cap_on_memory():
    command = [sys.executable, hostile_pages.__file__]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == len(PAGES) * len(READERS)
    assert [line for line in lines if "not enough memory" in line] == []
