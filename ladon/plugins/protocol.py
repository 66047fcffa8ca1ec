"""The shape of a sync adapter. Adapters match these by structure and need not inherit."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from typing_extensions import TypeVar

from ladon.networking.protocols import SyncHttpClientProtocol
from ladon.plugins.models import ChildRawT_co, Expansion, RecordT_co

RefT_co = TypeVar("RefT_co", covariant=True, default=Any)
RefT_contra = TypeVar("RefT_contra", contravariant=True, default=Any)
LeafRefT_contra = TypeVar("LeafRefT_contra", contravariant=True, default=Any)
LeafRecordT_co = TypeVar("LeafRecordT_co", covariant=True, default=Any)


@runtime_checkable
class Source(Protocol[RefT_co]):
    """Finds the roots of a crawl."""

    def discover(self, client: SyncHttpClientProtocol, /) -> Sequence[RefT_co]: ...


@runtime_checkable
class Expander(Protocol[RefT_contra, RecordT_co, ChildRawT_co]):
    """Turns a ref into its record and the refs one level down."""

    def expand(
        self, ref: RefT_contra, client: SyncHttpClientProtocol, /
    ) -> Expansion[RecordT_co, ChildRawT_co]: ...


@runtime_checkable
class Sink(Protocol[RefT_contra, RecordT_co]):
    """Turns a leaf into a record."""

    def consume(self, ref: RefT_contra, client: SyncHttpClientProtocol, /) -> RecordT_co: ...


@runtime_checkable
class CrawlPlugin(Protocol[RefT_co, LeafRefT_contra, LeafRecordT_co]):
    """A named source, chain of expanders and sink."""

    @property
    def name(self) -> str: ...

    @property
    def source(self) -> Source[RefT_co]: ...

    @property
    def expanders(self) -> Sequence[Expander[Any, object, Any]]: ...

    @property
    def sink(self) -> Sink[LeafRefT_contra, LeafRecordT_co]: ...
