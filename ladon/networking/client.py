"""The sync client."""

import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from greenlet import getcurrent

from ladon.networking.calls import Call, SyncCalls
from ladon.networking.config import HttpClientConfig
from ladon.networking.embedding import EmbeddingClient
from ladon.networking.tracker import prepared, tracked
from ladon.networking.types import Result


class HttpClient(EmbeddingClient, SyncCalls):
    """Blocking calls, from any thread, through a Scrapy engine that starts with the first one."""

    def __init__(
        self, config: HttpClientConfig | None = None, *, settings: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(config, settings=settings)
        self._lock = threading.Lock()
        self._thread: Any = None

    def _send(self, call: Call) -> Result[Any]:
        with self._lock:
            self._check_open()
            if self._thread is None or not self._thread.is_alive:
                self._thread = self._embedded.EngineThread(self._policy, self._settings)
                self._stop = weakref.finalize(self, self._thread.close)
            future = self._thread.submit(prepared(call))
        try:
            # A greenlet of the engine's has a way to wait that lets its other calls run.
            result: Result[Any] = getattr(getcurrent(), "result_of", Future.result)(future)
        except CancelledError:
            raise RuntimeError("this HttpClient was closed during the call") from None
        except BaseException:
            future.cancel()
            raise
        return tracked(result)

    def _live_engines(self) -> list[Any]:
        return [] if self._thread is None else [self._thread.engine]

    def close(self) -> None:
        """Stop the engine, and with it the calls under way."""
        with self._lock:
            self._closed = True
        if self._thread is not None:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def make_http_client(config: HttpClientConfig) -> HttpClient:
    """The client for the config. One class serves every backend."""
    return HttpClient(config)
