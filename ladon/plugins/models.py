"""The values that stages hand to each other."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, cast

# Variance is declared, since a checker infers none for a dataclass with __replace__.
RawT_co = TypeVar("RawT_co", covariant=True, default=Mapping[str, object])
RecordT_co = TypeVar("RecordT_co", covariant=True, default=object)
ChildRawT_co = TypeVar("ChildRawT_co", covariant=True, default=Any)


@dataclass(frozen=True)
class Ref(Generic[RawT_co]):
    """A URL, with whatever the stage that found it wants the next stage to know."""

    url: str
    raw: RawT_co = field(default_factory=cast(Any, dict))
    """Whatever the next stage needs to know. Plans, jobs and workers keep it."""
    key: Hashable | None = field(default=None, kw_only=True, repr=False)
    """Refs with equal keys are one node in the whole crawl."""
    version: object = field(default=None, kw_only=True, repr=False)
    """While it stays the same, an update takes the leaf to be unchanged."""
    steps: int | None = field(default=None, kw_only=True, repr=False)
    """What following it counts toward ``max_depth``, if not 1. A redirect is 0 steps away."""

    __omitted_when_none__: ClassVar = ("key", "version", "steps")

    def __str__(self) -> str:
        return self.url

    def __hash__(self) -> int:
        return hash(self.url)


@dataclass(frozen=True)
class Expansion(Generic[RecordT_co, ChildRawT_co]):
    """What an expander made of one ref: its record, and the refs below it."""

    record: RecordT_co
    """What is known of this branch. Callbacks get it as a leaf's parent record."""
    # At run time a ref may be any object. The second member admits those that are no Ref.
    child_refs: Sequence[Ref[ChildRawT_co]] | Sequence[ChildRawT_co] = ()
    """Refs for the next stage."""
    follow: Sequence[object] = ()
    """Refs for this same expander, such as the next page. Each is followed once in a crawl."""
    records: Sequence[object] = ()
    """Rows that the page itself holds. They go the way of a sink's records."""


class GivenUrl(str):
    """A root that the user typed, for an expander that does not say which kind of ref it takes.

    It is a string, and has the attributes of a ``Ref`` too.
    """

    __slots__ = ()
    key = version = None

    @property
    def url(self) -> str:
        return str(self)

    @property
    def raw(self) -> dict[str, object]:
        return {}


def url_of(ref: object) -> str | None:
    """The URL that a ref shows, if it shows one."""
    url = getattr(ref, "url", ref)
    return url if isinstance(url, str) and url else None
