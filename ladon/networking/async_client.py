"""The async client."""

import asyncio
import contextlib
import weakref
from collections.abc import Mapping
from typing import Any, Self

from ladon.networking.calls import AsyncCalls, Call
from ladon.networking.config import HttpClientConfig
from ladon.networking.embedding import EmbeddingClient
from ladon.networking.tracker import prepared, tracked
from ladon.networking.types import Result

Engines = dict[asyncio.AbstractEventLoop, Any]


class AsyncHttpClient(EmbeddingClient, AsyncCalls):
    """An ``HttpClient`` whose calls are coroutines, and whose engine runs on the caller's loop.

    Close it with ``async with``, or with ``aclose()``.
    """

    def __init__(
        self, config: HttpClientConfig | None = None, *, settings: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(config, settings=settings)
        self._engines: Engines = {}
        weakref.finalize(self, _ask_to_close, self._engines)

    async def _send(self, call: Call) -> Result[Any]:
        self._check_open()
        loop = asyncio.get_running_loop()
        if (engine := self._engines.get(loop)) is None:
            for ended in [other for other in self._engines if other.is_closed()]:
                del self._engines[ended]
            engine = self._engines[loop] = self._embedded.Engine(self._policy, self._settings)
        result: Result[Any] = await engine.fetch(prepared(call))
        return tracked(result)

    def _live_engines(self) -> list[Any]:
        return list(self._engines.values())

    async def aclose(self) -> None:
        """Stop the engine, and cancel the calls under way."""
        self._closed = True
        _ask_to_close(self._engines)
        if engine := self._engines.get(asyncio.get_running_loop()):
            await engine.wait_until_ended()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _ask_to_close(engines: Engines) -> None:
    for loop, engine in list(engines.items()):
        with contextlib.suppress(RuntimeError):  # the loop has ended, and its engine with it
            loop.call_soon_threadsafe(engine.ask_to_close)


def make_async_http_client(config: HttpClientConfig) -> AsyncHttpClient:
    """The client for the config. One class serves every backend."""
    return AsyncHttpClient(config)
