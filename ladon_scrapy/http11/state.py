"""What the handler and its middlewares remember from one attempt of a request to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scrapy import Request

WIRE_STATE = "ladon_wire"


class ProxyChoice(NamedTuple):
    proxies: Mapping[str, str] | None
    """The mapping that the proxy was chosen from."""
    url: str | None


class MergedCookies(NamedTuple):
    host: str
    own: bytes | None
    """The ``Cookie`` header that the user set."""
    sent: bytes | None
    """The same with the jar's cookies added."""


@dataclass(frozen=True, slots=True)
class WireState:
    """Immutable, because Scrapy's components copy a request's meta into unrelated requests."""

    needs_new_connection: bool = False
    proxy: ProxyChoice | None = None
    cookies: MergedCookies | None = None


_INITIAL = WireState()


def wire_state(request: Request) -> WireState:
    state: WireState = request.meta.get(WIRE_STATE, _INITIAL)
    return state
