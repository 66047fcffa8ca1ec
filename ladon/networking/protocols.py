"""The client that a stage is handed, and the options of its calls."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, Unpack, runtime_checkable

from ladon.networking.download import Download
from ladon.networking.render import RenderChoice
from ladon.networking.types import Result

if TYPE_CHECKING:
    from ladon.networking.cookies import CookieJar


class CallOptions(TypedDict, total=False):
    headers: Mapping[str, str] | None
    params: Mapping[str, Any] | None
    timeout: float | None
    allow_redirects: bool
    context: Mapping[str, Any] | None
    meta: Mapping[str, Any] | None


class GetOptions(CallOptions, total=False):
    render: RenderChoice


class PostOptions(CallOptions, total=False):
    data: Any
    json: Any


class BodyOptions(PostOptions, total=False):
    files: Any
    idempotent: bool | None


@runtime_checkable
class SyncHttpClientProtocol(Protocol):
    def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]: ...

    def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...


@runtime_checkable
class AsyncHttpClientProtocol(Protocol):
    async def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]: ...

    async def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    async def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    async def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...


@runtime_checkable
class FullSyncHttpClientProtocol(SyncHttpClientProtocol, Protocol):
    """What every client of Ladon's has. A stage narrows its client to this with ``isinstance``."""

    @property
    def cookies(self) -> "CookieJar": ...

    def request(self, method: str, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...


@runtime_checkable
class FullAsyncHttpClientProtocol(AsyncHttpClientProtocol, Protocol):
    """What every client of Ladon's has. A stage narrows its client to this with ``isinstance``."""

    @property
    def cookies(self) -> "CookieJar": ...

    async def request(
        self, method: str, url: str, **options: Unpack[BodyOptions]
    ) -> Result[bytes]: ...

    async def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...
