"""The client that a stage is handed, and the options of its calls."""

from collections.abc import Mapping
from typing import Any, Protocol, TypedDict, Unpack, runtime_checkable

from ladon.networking.download import Download
from ladon.networking.types import Result


class CallOptions(TypedDict, total=False):
    headers: Mapping[str, str] | None
    params: Mapping[str, Any] | None
    timeout: float | None
    allow_redirects: bool
    context: Mapping[str, Any] | None
    meta: Mapping[str, Any] | None


class PostOptions(CallOptions, total=False):
    data: Any
    json: Any


@runtime_checkable
class SyncHttpClientProtocol(Protocol):
    def get(self, url: str, **options: Unpack[CallOptions]) -> Result[bytes]: ...

    def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...


@runtime_checkable
class AsyncHttpClientProtocol(Protocol):
    async def get(self, url: str, **options: Unpack[CallOptions]) -> Result[bytes]: ...

    async def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    async def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    async def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...
