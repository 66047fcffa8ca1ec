"""The clients that stages call, their config and their results."""

from ladon.networking.async_client import AsyncHttpClient, make_async_http_client
from ladon.networking.circuit_breaker import CircuitState
from ladon.networking.client import HttpClient, make_http_client
from ladon.networking.config import HttpClientConfig
from ladon.networking.download import Download
from ladon.networking.errors import (
    BlockedError,
    CircuitOpenError,
    HttpClientError,
    PrivateAddressError,
    RateLimitedError,
    RenderError,
    RequestTimeoutError,
    RobotsBlockedError,
    TransientNetworkError,
)
from ladon.networking.protocols import (
    AsyncHttpClientProtocol,
    FullAsyncHttpClientProtocol,
    FullSyncHttpClientProtocol,
    SyncHttpClientProtocol,
)
from ladon.networking.proxy_pool import ProxyPool, RoundRobinProxyPool, validate_proxy
from ladon.networking.render import Render
from ladon.networking.types import Err, Ok, Result

__all__ = [
    "AsyncHttpClient",
    "AsyncHttpClientProtocol",
    "BlockedError",
    "CircuitOpenError",
    "CircuitState",
    "Download",
    "Err",
    "FullAsyncHttpClientProtocol",
    "FullSyncHttpClientProtocol",
    "HttpClient",
    "HttpClientConfig",
    "HttpClientError",
    "Ok",
    "PrivateAddressError",
    "ProxyPool",
    "RateLimitedError",
    "Render",
    "RenderError",
    "RequestTimeoutError",
    "Result",
    "RobotsBlockedError",
    "RoundRobinProxyPool",
    "SyncHttpClientProtocol",
    "TransientNetworkError",
    "make_async_http_client",
    "make_http_client",
    "validate_proxy",
]
