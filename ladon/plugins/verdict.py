"""What a predicate says of a candidate, and the one way in which predicates are asked."""

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, runtime_checkable


class Verdict(enum.Enum):
    """What a predicate says of a source's data."""

    ACCEPT = "accept"
    """Use it, and ask no further source."""
    CONTINUE = "continue"
    """Keep it in case nothing better comes."""
    REJECT = "reject"
    """Never use it."""


@runtime_checkable
class FetchPredicate(Protocol):
    """Judges the data that a source of a ``MultiSourceSink`` gave."""

    def evaluate(self, data: bytes, ref: Any, /) -> Verdict:
        """It is asked at most once for each candidate."""


@runtime_checkable
class BooleanPredicate(Protocol):
    """True stands for ACCEPT, and false for CONTINUE."""

    def accepts(self, data: bytes, ref: Any, /) -> bool: ...


Predicate = FetchPredicate | BooleanPredicate


class Ruling(NamedTuple):
    verdict: Verdict
    predicate: object
    """The one that decided, if one did."""


def checked(predicates: Iterable[Predicate]) -> tuple[Predicate, ...]:
    predicates = tuple(predicates)
    for predicate in predicates:
        methods = (getattr(predicate, name, None) for name in ("evaluate", "accepts"))
        if isinstance(predicate, type) or not any(map(callable, methods)):
            raise TypeError(
                f"{predicate!r} is not a predicate: it needs an evaluate(data, ref) or "
                "accepts(data, ref) method"
            )
    return predicates


def ask(predicate: Any, data: bytes, ref: object) -> Verdict:
    # A subclass of the protocol that writes only accepts() inherits an empty evaluate().
    inherited = getattr(type(predicate), "evaluate", None) is FetchPredicate.evaluate
    if inherited or not callable(getattr(predicate, "evaluate", None)):
        return Verdict.ACCEPT if predicate.accepts(data, ref) else Verdict.CONTINUE
    verdict = predicate.evaluate(data, ref)
    if not isinstance(verdict, Verdict):
        raise TypeError(
            f"{type(predicate).__name__}.evaluate must return a Verdict, got {verdict!r}"
        )
    return verdict


def combine(predicates: Iterable[Predicate], data: bytes, ref: object, decisive: Verdict) -> Ruling:
    """REJECT if any says so, else ``decisive`` if any says that, else the third verdict."""
    ruling = Ruling(opposite(decisive), None)
    for predicate in predicates:
        verdict = ask(predicate, data, ref)
        if verdict is Verdict.REJECT:
            return Ruling(verdict, predicate)
        if verdict is decisive and ruling.predicate is None:
            ruling = Ruling(verdict, predicate)
    return ruling


def opposite(verdict: Verdict) -> Verdict:
    return {Verdict.ACCEPT: Verdict.CONTINUE, Verdict.CONTINUE: Verdict.ACCEPT}.get(
        verdict, verdict
    )
