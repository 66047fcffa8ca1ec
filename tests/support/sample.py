"""The adapter whose plan, job and recording are in tests/samples. Its classes must not change."""

import enum
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from ladon import Expansion, LeafUnavailableError, Ref

PORT = 18471


class Kind(enum.Enum):
    BOOK = "book"


@dataclass(frozen=True)
class Sale:
    title: str
    opens: datetime


@dataclass(frozen=True)
class Lot:
    number: int
    price: Decimal
    kind: Kind
    seal: bytes


SALE = Sale("Spring", datetime(2027, 3, 1, 9, 30, tzinfo=UTC))
REFS = tuple(Ref(f"http://127.0.0.1:{PORT}/lots/{n}", {"sale": SALE, "n": n}) for n in range(5))
LOTS = [Lot(n, Decimal(f"{n}.50"), Kind.BOOK, b"\x00\xff") for n in range(5)]


class Auction:
    name = "auction"

    def __init__(self):
        self.source, self.expanders, self.sink = self, [self], self

    def discover(self, client):
        return ["spring"]

    def expand(self, ref, client):
        return Expansion(SALE, REFS)

    def consume(self, ref, client):
        result = client.get(ref.url)
        if not result.ok or result.meta["status_code"] != 200:
            raise LeafUnavailableError(str(result.error or result.meta["status_code"]))
        return Lot(ref.raw["n"], Decimal(json.loads(result.value)["price"]), Kind.BOOK, b"\x00\xff")
