"""Predicates made of predicates. A REJECT from any member is the verdict of the whole."""

from ladon.plugins.verdict import Predicate, Verdict, ask, checked, combine, opposite


class AllOf:
    """Accepts when every member does."""

    def __init__(self, *predicates: Predicate) -> None:
        self._predicates = checked(predicates)

    def evaluate(self, data: bytes, ref: object) -> Verdict:
        return combine(self._predicates, data, ref, Verdict.CONTINUE).verdict


class AnyOf:
    """Accepts when a member does."""

    def __init__(self, *predicates: Predicate) -> None:
        self._predicates = checked(predicates)

    def evaluate(self, data: bytes, ref: object) -> Verdict:
        return combine(self._predicates, data, ref, Verdict.ACCEPT).verdict


class Not:
    """Swaps ACCEPT and CONTINUE."""

    def __init__(self, predicate: Predicate) -> None:
        (self._predicate,) = checked([predicate])

    def evaluate(self, data: bytes, ref: object) -> Verdict:
        return opposite(ask(self._predicate, data, ref))
