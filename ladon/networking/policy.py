"""A client's config, and what it has learnt about hosts. This outlives any one engine."""

from ladon.networking.circuit_breaker import CircuitBreaker, CircuitState
from ladon.networking.config import HttpClientConfig, is_seconds, require
from ladon.networking.urls import host_of


class Policy:
    def __init__(self, config: HttpClientConfig) -> None:
        self.config = config
        self.breakers: dict[str, CircuitBreaker] = {}
        self.crawl_delays: dict[str, float] = {}


class HostControls:
    """The methods that every client has besides the four verbs."""

    _policy: Policy

    def circuit_state(self, url: str) -> CircuitState | None:
        """The state of the breaker of this URL's host. ``None`` if it is off or still unused."""
        breaker = self._policy.breakers.get(host_of(url))
        return breaker.state if breaker else None

    def set_crawl_delay(self, host: str, seconds: float) -> None:
        """Keep at least this long between requests to the host."""
        require(is_seconds(seconds), "seconds", "a number >= 0", seconds)
        self._policy.crawl_delays[host_of(host)] = seconds
