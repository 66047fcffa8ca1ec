"""The shape of an async adapter."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from ladon.networking.protocols import AsyncHttpClientProtocol
from ladon.plugins.models import ChildRawT_co, Expansion, RecordT_co
from ladon.plugins.protocol import LeafRecordT_co, LeafRefT_contra, RefT_co, RefT_contra


@runtime_checkable
class AsyncSource(Protocol[RefT_co]):
    """A ``Source`` whose ``discover`` is a coroutine."""

    async def discover(self, client: AsyncHttpClientProtocol, /) -> Sequence[RefT_co]: ...


@runtime_checkable
class AsyncExpander(Protocol[RefT_contra, RecordT_co, ChildRawT_co]):
    """An ``Expander`` whose ``expand`` is a coroutine."""

    async def expand(
        self, ref: RefT_contra, client: AsyncHttpClientProtocol, /
    ) -> Expansion[RecordT_co, ChildRawT_co]: ...


@runtime_checkable
class AsyncSink(Protocol[RefT_contra, RecordT_co]):
    """A ``Sink`` whose ``consume`` is a coroutine, or an async generator."""

    async def consume(self, ref: RefT_contra, client: AsyncHttpClientProtocol, /) -> RecordT_co: ...


@runtime_checkable
class AsyncCrawlPlugin(Protocol[RefT_co, LeafRefT_contra, LeafRecordT_co]):
    """A ``CrawlPlugin`` whose stages are async."""

    @property
    def name(self) -> str: ...

    @property
    def source(self) -> AsyncSource[RefT_co]: ...

    @property
    def expanders(self) -> Sequence[AsyncExpander[Any, object, Any]]: ...

    @property
    def sink(self) -> AsyncSink[LeafRefT_contra, LeafRecordT_co]: ...
