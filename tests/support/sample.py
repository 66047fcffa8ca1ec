"""The adapter whose plan, job and recording are in tests/samples. Its classes must not change."""

import enum
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from ladon import Expansion, LeafUnavailableError, Ref
from ladon.testing import Canned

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


class Market(Auction):
    """For the job of version 2: followed pages with records, keys, versions and a shared value."""

    name = "market"
    concurrent = True
    TERMS = "No returns. " * 60

    def discover(self, client):
        return [f"http://127.0.0.1:{PORT}/pages/1"]

    def expand(self, ref, client):
        page = json.loads(client.get(ref).value)
        refs = [
            Ref(REFS[n].url, {"n": n, "terms": self.TERMS}, key=n, version=price)
            for n, price in page["lots"]
        ]
        return Expansion(SALE, refs, page["next"], [{"page": ref[-1]}])


def market(prices):
    """The responses of a market with these lots. One without a price is a 404."""
    first, second = (f"http://127.0.0.1:{PORT}/pages/{n}" for n in (1, 2))
    lots = list(prices.items())
    return {
        first: {"lots": lots[:3], "next": [second]},
        second: {"lots": lots[2:], "next": [first]},
        **{REFS[n].url: {"price": price} if price else Canned(status=404) for n, price in lots},
    }


class Stall:
    """For jobs with feeds: a listing of two leaves a page, which makes no request."""

    name = "stall"
    concurrent = True

    def __init__(self, prices):
        self.prices = prices
        self.source, self.expanders, self.sink = self, [self], self

    def discover(self, client):
        return [0]

    def expand(self, page, client):
        lots = list(self.prices.items())
        refs = [Ref(f"/lots/{n}", n, version=price) for n, price in lots[2 * page : 2 * page + 2]]
        return Expansion(SALE, refs, [page + 1] if len(lots) > 2 * page + 2 else [])

    def consume(self, ref, client):
        if ref.version is None:
            raise LeafUnavailableError("no price")
        return Lot(ref.raw, Decimal(ref.version), Kind.BOOK, b"\x00\xff")
