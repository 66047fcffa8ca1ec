"""The client that a stage is handed, and the options of its calls."""

from collections.abc import Mapping
from typing import Any, Protocol, TypedDict, Unpack, runtime_checkable

from ladon.networking.download import Download
from ladon.networking.render import RenderChoice
from ladon.networking.types import Result
lazy from ladon.networking.cookies import CookieJar


class CallOptions(TypedDict, total=False):
    """The keyword arguments of every call."""

    headers: Mapping[str, str] | None
    """They win over the default headers, and stay behind on a redirect to another origin."""
    params: Mapping[str, Any] | None
    """Added to the query. A list repeats the name, and ``None`` leaves it out."""
    timeout: float | None
    """Seconds for each attempt, in place of the config's."""
    allow_redirects: bool
    """On by default."""
    context: Mapping[str, Any] | None
    """Copied into the result's ``meta``."""
    meta: Mapping[str, Any] | None
    """The ``meta`` of the Scrapy request, for middlewares and download handlers."""


class GetOptions(CallOptions, total=False):
    """The keyword arguments of ``get``."""

    render: RenderChoice
    """``True`` or a ``Render`` reads the page in a browser; ``"auto"`` only a script shell."""


class PostOptions(CallOptions, total=False):
    data: Any
    """The body: bytes, text, or a form's fields."""
    json: Any
    """A value to send as JSON."""


class BodyOptions(PostOptions, total=False):
    """The keyword arguments of ``post``, ``put``, ``patch``, ``delete`` and ``request``."""

    files: Any
    """``{"photo": ("a.png", file, "image/png")}`` sends a multipart form, as ``requests`` does,
    with ``data`` for its other fields. The body is built in memory."""
    idempotent: bool | None
    """Whether it may be sent again. By default GET, HEAD, PUT, DELETE, OPTIONS and TRACE may."""


@runtime_checkable
class SyncHttpClientProtocol(Protocol):
    """A sync stage's client: ``get``, ``head``, ``post`` and ``download``.

    That is all that a test double needs. ``HttpClient`` describes the methods.
    """

    def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]: ...

    def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...


@runtime_checkable
class AsyncHttpClientProtocol(Protocol):
    """An async stage's client, with the same four methods as coroutines."""

    async def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]: ...

    async def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]: ...

    async def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]: ...

    async def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]: ...


@runtime_checkable
class FullSyncHttpClientProtocol(SyncHttpClientProtocol, Protocol):
    """What every client of Ladon's has. A stage narrows its client to this with ``isinstance``."""

    @property
    def cookies(self) -> CookieJar: ...

    def request(self, method: str, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...


@runtime_checkable
class FullAsyncHttpClientProtocol(AsyncHttpClientProtocol, Protocol):
    """What every async client of Ladon's has."""

    @property
    def cookies(self) -> CookieJar: ...

    async def request(
        self, method: str, url: str, **options: Unpack[BodyOptions]
    ) -> Result[bytes]: ...

    async def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...

    async def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]: ...
