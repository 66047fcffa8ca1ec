"""The shape of a sync adapter. Adapters match these by structure and need not inherit."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

from ladon.networking.protocols import SyncHttpClientProtocol
from ladon.plugins.models import ChildRawT_co, Expansion, RecordT_co

RefT_co = TypeVar("RefT_co", covariant=True, default=Any)
RefT_contra = TypeVar("RefT_contra", contravariant=True, default=Any)
LeafRefT_contra = TypeVar("LeafRefT_contra", contravariant=True, default=Any)
LeafRecordT_co = TypeVar("LeafRecordT_co", covariant=True, default=Any)


@runtime_checkable
class Source(Protocol[RefT_co]):
    """Finds the roots of a crawl."""

    def discover(self, client: SyncHttpClientProtocol, /) -> Sequence[RefT_co]:
        """The roots. It is called once in a run, unless the run is given roots or a plan."""


@runtime_checkable
class Expander(Protocol[RefT_contra, RecordT_co, ChildRawT_co]):
    """Turns a ref into its record and the refs one level down."""

    def expand(
        self, ref: RefT_contra, client: SyncHttpClientProtocol, /
    ) -> Expansion[RecordT_co, ChildRawT_co]:
        """The children go to the next expander, and those of the last one to the sink."""


@runtime_checkable
class Sink(Protocol[RefT_contra, RecordT_co]):
    """Turns a leaf into a record."""

    def consume(self, ref: RefT_contra, client: SyncHttpClientProtocol, /) -> RecordT_co:
        """The record. ``None`` drops the leaf, and a generator gives a record for each value."""


@runtime_checkable
class CrawlPlugin(Protocol[RefT_co, LeafRefT_contra, LeafRecordT_co]):
    """Any object with a ``name``, a ``source``, a sequence of ``expanders`` and a ``sink``."""

    @property
    def name(self) -> str: ...

    @property
    def source(self) -> Source[RefT_co]: ...

    @property
    def expanders(self) -> Sequence[Expander[Any, object, Any]]: ...

    @property
    def sink(self) -> Sink[LeafRefT_contra, LeafRecordT_co]: ...
