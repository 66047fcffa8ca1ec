"""The check of the addresses that a guarded request is about to dial."""

from urllib.parse import urlsplit

from ladon.networking.addresses import PrivateNetworks
from ladon.networking.errors import PrivateAddressError
from ladon.networking.urls import host_of
from ladon_scrapy.http11.errors import Refused

GUARD = "ladon_private_networks"
"""The meta key of the ``PrivateNetworks`` that a request must stay out of."""


def permitted_addresses(networks: PrivateNetworks, url: str, addresses: list[str]) -> list[str]:
    """Those that may be dialled for the URL's host. The request is refused if none may."""
    parts = urlsplit(url)
    name = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    permitted = [address for address in addresses if networks.permits(name, port, address)]
    if not permitted:
        raise Refused(PrivateAddressError(host_of(url), addresses[0]))
    return permitted
