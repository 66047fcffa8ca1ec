"""What the handler and its middlewares remember from one attempt of a request to the next."""

from dataclasses import dataclass
from typing import NamedTuple

from scrapy import Request

WIRE_STATE = "ladon_wire"


Proxies = tuple[tuple[str, str], ...]
"""The items of a mapping from schemes to proxy URLs. With none, a request goes direct."""


class ProxyChoice(NamedTuple):
    proxies: Proxies
    """What the proxy was chosen from."""
    url: str | None


class Setback(NamedTuple):
    """How a request failed through one of a pool's proxies."""

    proxies: Proxies
    why: str
    was_refused: bool
    """Whether the host answered."""
    may_have_arrived: bool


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
    setbacks: tuple[Setback, ...] = ()
    next_proxies: Proxies | None = None
    """What the request is to take after those setbacks."""
    cookies: MergedCookies | None = None


_INITIAL = WireState()


def wire_state(request: Request) -> WireState:
    state: WireState = request.meta.get(WIRE_STATE, _INITIAL)
    return state


def our_proxy(request: Request) -> ProxyChoice | None:
    """The proxy middleware's choice, unless the call or another middleware has set the proxy."""
    choice = wire_state(request).proxy
    if choice is None or "proxy" not in request.meta or choice.url != request.meta["proxy"]:
        return None
    return choice
