"""Proxies that change from one attempt to the next."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Protocol, runtime_checkable

from ladon.base.text import redact

_SCHEMES = ("http", "https", "socks4", "socks4h", "socks5", "socks5h")


def validate_proxy(proxy: Mapping[str, str]) -> None:
    """Raise ``ValueError`` unless this maps URL schemes to proxy URLs."""
    if not isinstance(proxy, Mapping):
        raise ValueError(f"proxies must map a scheme to a proxy URL, got a {type(proxy).__name__}")
    for key, url in proxy.items():
        scheme, _, address = str(url).partition("://")
        if scheme.lower() not in _SCHEMES or not address:
            raise ValueError(
                f"proxies[{key!r}] must be a URL with a valid scheme ({', '.join(_SCHEMES)}), "
                f"got {redact(url) if address else str(url).rpartition('@')[2]!r}"
            )


@runtime_checkable
class ProxyPool(Protocol):
    """Chooses the proxy of each attempt, as ``HttpClientConfig(proxy_pool=...)``."""

    def next_proxy(self) -> Mapping[str, str] | None:
        """The proxies for the next attempt, or ``None`` to go direct."""

    def mark_failure(self, proxy: Mapping[str, str] | None) -> None:
        """An attempt through this proxy met a network error or a retried status."""


class RoundRobinProxyPool:
    """Takes its proxies in turn, whatever became of earlier attempts."""

    def __init__(self, proxies: Iterable[Mapping[str, str]]) -> None:
        self._proxies = list(proxies)
        for proxy in self._proxies:
            validate_proxy(proxy)
        self._proxies = [dict(proxy) for proxy in self._proxies]
        self._turn = -1

    def next_proxy(self) -> Mapping[str, str] | None:
        """The next in turn, or ``None`` if the pool is empty."""
        if not self._proxies:
            return None
        self._turn = (self._turn + 1) % len(self._proxies)
        return MappingProxyType(self._proxies[self._turn])

    def mark_failure(self, proxy: Mapping[str, str] | None) -> None:
        """The next attempt takes the next proxy in any case."""
