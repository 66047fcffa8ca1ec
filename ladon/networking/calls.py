"""A client's methods, each of which describes a ``Call`` and leaves the I/O to ``_send``."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from ladon.networking.addresses import RUN_FIRST_CONTACT, FirstContact
from ladon.networking.download import Download
from ladon.networking.protocols import BodyOptions, CallOptions, GetOptions
from ladon.networking.render import RenderChoice, check_render_choice
from ladon.networking.types import Result

IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE"})


@dataclass(slots=True)
class Call:
    """One call of a client, as the adapter wrote it."""

    method: str
    url: str
    to_disk: bool
    headers: Mapping[str, str] | None = None
    params: Mapping[str, Any] | None = None
    timeout: float | None = None
    allow_redirects: bool = True
    context: Mapping[str, Any] | None = None
    meta: Mapping[str, Any] | None = None
    data: Any = None
    json: Any = None
    files: Any = None
    idempotent: bool | None = None
    render: RenderChoice = None
    first_contact: FirstContact | None = field(
        default_factory=RUN_FIRST_CONTACT.get, repr=False, compare=False
    )
    """That of the library's run, if one is making the call."""

    @property
    def may_retry(self) -> bool:
        return self.method in IDEMPOTENT_METHODS if self.idempotent is None else self.idempotent

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"timeout must be above 0, got {self.timeout!r}")
        if self.render is not None:
            check_render_choice(self.render)
            if self.render and (self.method != "GET" or self.to_disk):
                raise ValueError("render is an option of get() only")

    def with_context(self, meta: dict[str, Any]) -> dict[str, Any]:
        """A result's meta with this call's context, and the context's keys where they are free."""
        return {**self.context, **meta, "context": dict(self.context)} if self.context else meta


def _checked_method(method: str) -> str:
    if not (isinstance(method, str) and re.fullmatch(r"[A-Za-z][A-Za-z_-]*", method)):
        raise ValueError(f"method must be an HTTP method such as 'PUT', got {method!r}")
    return method.upper()


class SyncCalls(ABC):
    @abstractmethod
    def _send(self, call: Call) -> Result[Any]: ...

    def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]:
        """Fetch a body into memory. With ``render``, a page is read after its scripts ran."""
        return self._send(Call("GET", url, False, **options))

    def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]:
        """Fetch the headers alone."""
        return self._send(Call("HEAD", url, False, **options))

    def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body, once unless the call is ``idempotent``."""
        return self._send(Call("POST", url, False, **options))

    def request(self, method: str, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Use any method. The value is the body, except that HEAD gives the headers."""
        return self._send(Call(_checked_method(method), url, False, **options))

    def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body. It may be retried."""
        return self._send(Call("PUT", url, False, **options))

    def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body, once unless the call is ``idempotent``."""
        return self._send(Call("PATCH", url, False, **options))

    def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Ask for a deletion. It may be retried."""
        return self._send(Call("DELETE", url, False, **options))

    def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]:
        """Fetch a body into a temporary file."""
        return self._send(Call("GET", url, True, **options))


class AsyncCalls(ABC):
    @abstractmethod
    async def _send(self, call: Call) -> Result[Any]: ...

    async def get(self, url: str, **options: Unpack[GetOptions]) -> Result[bytes]:
        """Fetch a body into memory. With ``render``, a page is read after its scripts ran."""
        return await self._send(Call("GET", url, False, **options))

    async def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]:
        """Fetch the headers alone."""
        return await self._send(Call("HEAD", url, False, **options))

    async def post(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body, once unless the call is ``idempotent``."""
        return await self._send(Call("POST", url, False, **options))

    async def request(self, method: str, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Use any method. The value is the body, except that HEAD gives the headers."""
        return await self._send(Call(_checked_method(method), url, False, **options))

    async def put(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body. It may be retried."""
        return await self._send(Call("PUT", url, False, **options))

    async def patch(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Send a body, once unless the call is ``idempotent``."""
        return await self._send(Call("PATCH", url, False, **options))

    async def delete(self, url: str, **options: Unpack[BodyOptions]) -> Result[bytes]:
        """Ask for a deletion. It may be retried."""
        return await self._send(Call("DELETE", url, False, **options))

    async def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]:
        """Fetch a body into a temporary file."""
        return await self._send(Call("GET", url, True, **options))
