"""Random values of every kind that refs and records are made of."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pydantic
import scrapy

from ladon import Ref


class Colour(enum.Enum):
    RED = "red"


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Frozen:
    one: Any
    _two: Any = None


@attrs.frozen
class Attrs:
    one: Any


class Model(pydantic.BaseModel, frozen=True, extra="allow"):
    one: Any


class Pair(NamedTuple):
    one: Any
    two: Any


class Item(scrapy.Item):
    one = scrapy.Field()


TEXTS = ["", "é\n\"'\\", "$", "=1+1", "a\u2028b\x85", "<&>", "\ud83d", "\x00"]
SCALARS = [
    *TEXTS,
    *(None, True, 0, -7, 2**70, 1.5, float("inf"), b"\xff\x00", Decimal("1.10"), UUID(int=5)),
    *(date(2027, 1, 2), time(3, 4), timedelta(1, 2, 3), datetime(2027, 1, 2, 3, 4, 5, 6)),
    *(datetime(2027, 1, 2, tzinfo=UTC), datetime(2027, 7, 2, tzinfo=ZoneInfo("Europe/Rome"))),
    *(Colour.RED, Rights.READ | Rights.WRITE, Path("a/b")),
]


def random_value(dice, depth=3):
    if not depth or dice.random() < 0.2:
        return dice.choice(SCALARS)
    one, two = random_value(dice, depth - 1), random_value(dice, depth - 1)
    key = dice.choice(SCALARS)
    return dice.choice(
        [
            *([one, two], (one,), {"a": one, "$": two}, {key: one}, MappingProxyType({"a": one})),
            frozendict(a=one),
            *({key}, frozenset([key]), Ref("http://a/", {"parent": one}), Ref("http://a/")),
            *(
                Frozen(one, two),
                Attrs(one),
                Model(one=one, more=two),
                Pair(one, two),
                Item(one=one),
            ),
        ]
    )
