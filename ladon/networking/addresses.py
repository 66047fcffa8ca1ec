"""Which addresses are private, and whether a run may reach them. Nothing here does any I/O."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

DEFAULT_PRIVATE_NETWORKS = (
    "0.0.0.0/8",  # "this network"
    "10.0.0.0/8",
    "100.64.0.0/10",  # shared address space, which VPNs and clouds use
    "127.0.0.0/8",
    "169.254.0.0/16",  # link-local, with the clouds' metadata services
    "172.16.0.0/12",
    "192.0.0.0/24",  # protocol assignments, with one cloud's metadata service
    "192.168.0.0/16",
    "::1/128",
    "64:ff9b:1::/48",  # translation to IPv4 within a site
    "fc00::/7",
    "fe80::/10",
    "fec0::/10",
)
_NAT64 = IPv6Network("64:ff9b::/96")
_HOST_NAME = re.compile(r"[a-z0-9_.:-]+")


class PrivateNetworks:
    """The networks that count as private, and the hosts in them that the user has allowed."""

    def __init__(self, networks: Iterable[str], allowed: Iterable[str] = ()) -> None:
        self._networks = [ip_network(text.strip(), strict=False) for text in networks]
        exemptions = [parse_exemption(text) for text in allowed]
        self._allowed_hosts = {each for each in exemptions if isinstance(each, tuple)}
        self._allowed_networks = [each for each in exemptions if not isinstance(each, tuple)]
        self.is_private = lru_cache(maxsize=1024)(self._is_private)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _is_private(self, address: Address | str) -> bool:
        return _is_in(address, self._networks)

    def permits(self, name: str, port: int, address: Address | str) -> bool:
        """Whether a request that began in public may dial this address for this host."""
        if not self.is_private(address):
            return True
        name = name.lower().removesuffix(".")
        if (name, None) in self._allowed_hosts or (name, port) in self._allowed_hosts:
            return True
        return _is_in(address, self._allowed_networks)


def parse_exemption(text: str) -> Network | tuple[str, int | None]:
    """An address or network, or else a host's name with its port if it has one."""
    try:
        return ip_network(text.removeprefix("[").removesuffix("]"), strict=False)
    except ValueError:
        pass
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        name = (url.hostname or "").encode("idna").decode().removesuffix(".")
        if _HOST_NAME.fullmatch(name) and ("://" in text or url.path in ("", "/")):
            return name, url.port
    except ValueError:
        pass
    raise ValueError(
        f"allow_private takes a host, HOST:PORT, an address or a network, got {text!r}"
    )


def _is_in(address: Address | str, networks: list[Network]) -> bool:
    return any(form in network for form in _forms(ip_address(address)) for network in networks)


def _forms(address: Address) -> list[Address]:
    """The address, and any other that a connection to it ends at."""
    if address.is_unspecified:
        return [address, ip_address("127.0.0.1" if address.version == 4 else "::1")]
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        inner = inner or address.ipv4_mapped or address.sixtofour
        if inner is not None:
            return [address, *_forms(inner)]
    return [address]


class FirstContact:
    """Where a run's first request went. If that was public, the run reaches no private address."""

    def __init__(self) -> None:
        self.host: str | None = None
        """``None`` until there has been a request."""
        self.is_public = False
        self.watchers: list[Callable[[], object]] = []
        """Called after each change, perhaps on the thread of the client's engine."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def note(self, host: str, is_public: bool) -> None:
        """Learn where a host is. Only the first one counts.

        That host can still turn out to be public, since a name's owner chooses what it resolves
        to each time.
        """
        if self.host in (None, host):
            self.adopt(host, is_public)

    def adopt(self, host: str, is_public: bool) -> None:
        """Take over what an earlier run of the job, or another process of this run, has found.

        If they disagree, the public one counts.
        """
        if self.host is None or (is_public and not self.is_public):
            self.is_public = is_public
            self.host = host
            for watcher in self.watchers:
                watcher()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Have each call that is made meanwhile, through any client, belong to this run."""
        outer = RUN_FIRST_CONTACT.get()
        if outer is not None and outer.host is not None and outer.is_public:
            self.adopt(outer.host, is_public=True)  # a run within a stage of another
        token = RUN_FIRST_CONTACT.set(self)
        try:
            yield
        finally:
            RUN_FIRST_CONTACT.reset(token)


RUN_FIRST_CONTACT: ContextVar[FirstContact | None] = ContextVar("ladon_first_contact", default=None)
