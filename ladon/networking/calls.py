"""The four verbs, each of which describes a ``Call`` and leaves the I/O to ``_send``."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from ladon.networking.download import Download
from ladon.networking.protocols import CallOptions, PostOptions
from ladon.networking.types import Result


@dataclass(slots=True)
class Call:
    """One ``get``, ``head``, ``post`` or ``download``, as the adapter wrote it."""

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

    idempotent: bool = False

    @property
    def may_retry(self) -> bool:
        return self.idempotent or self.method not in ("POST", "PATCH")

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"timeout must be above 0, got {self.timeout!r}")

    def with_context(self, meta: dict[str, Any]) -> dict[str, Any]:
        """A result's meta with this call's context, and the context's keys where they are free."""
        return {**self.context, **meta, "context": dict(self.context)} if self.context else meta


class SyncCalls(ABC):
    @abstractmethod
    def _send(self, call: Call) -> Result[Any]: ...

    def get(self, url: str, **options: Unpack[CallOptions]) -> Result[bytes]:
        """Fetch a body into memory."""
        return self._send(Call("GET", url, False, **options))

    def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]:
        """Fetch the headers alone."""
        return self._send(Call("HEAD", url, False, **options))

    def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]:
        """Send ``data`` or ``json``, once: a POST is never retried."""
        return self._send(Call("POST", url, False, **options))

    def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]:
        """Fetch a body into a temporary file."""
        return self._send(Call("GET", url, True, **options))


class AsyncCalls(ABC):
    @abstractmethod
    async def _send(self, call: Call) -> Result[Any]: ...

    async def get(self, url: str, **options: Unpack[CallOptions]) -> Result[bytes]:
        """Fetch a body into memory."""
        return await self._send(Call("GET", url, False, **options))

    async def head(self, url: str, **options: Unpack[CallOptions]) -> Result[Mapping[str, str]]:
        """Fetch the headers alone."""
        return await self._send(Call("HEAD", url, False, **options))

    async def post(self, url: str, **options: Unpack[PostOptions]) -> Result[bytes]:
        """Send ``data`` or ``json``, once: a POST is never retried."""
        return await self._send(Call("POST", url, False, **options))

    async def download(self, url: str, **options: Unpack[CallOptions]) -> Result[Download]:
        """Fetch a body into a temporary file."""
        return await self._send(Call("GET", url, True, **options))
