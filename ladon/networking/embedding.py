"""What both clients share: a policy, and the Scrapy engine that carries it out."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ladon.networking.config import HttpClientConfig
from ladon.networking.policy import HostControls, Policy


class EmbeddingClient(HostControls):
    def __init__(
        self, config: HttpClientConfig | None = None, *, settings: Mapping[str, Any] | None = None
    ) -> None:
        """``settings`` are Scrapy's, such as ``DOWNLOADER_MIDDLEWARES``."""
        # Loaded by name, as Scrapy loads a component: `import ladon` does not depend on Scrapy.
        embedded = import_module("ladon_scrapy.downloader.embedded")

        if not isinstance(config, HttpClientConfig | None):
            raise TypeError(f"config must be an HttpClientConfig, got {type(config).__name__}")
        self._embedded = embedded
        self._policy = Policy(config or HttpClientConfig())
        self._settings = embedded.client_settings(self._policy, settings)
        self._closed = False

    def paused_hosts(self) -> dict[str, float]:
        """The hosts that are sent nothing for now, with the seconds that are left of each pause."""
        return {
            host: seconds
            for engine in self._live_engines()
            for host, seconds in engine.paused_hosts().items()
        }

    def _live_engines(self) -> list[Any]:
        raise NotImplementedError

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError(f"this {type(self).__name__} is closed")
