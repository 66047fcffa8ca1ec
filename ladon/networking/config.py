"""The policy of a client."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal

lazy from cssselect import SelectorError
lazy from parsel import Selector

from ladon.base.errors import UsageError
from ladon.base.options import FETCHING, CommaSeparated, Count, Text, check_options, option
from ladon.networking.addresses import parse_exemption
from ladon.networking.proxy_pool import ProxyPool, validate_proxy
from ladon.networking.render import Render, RenderChoice, RenderSwitch


def require(holds: bool, name: str, expected: str, got: object) -> None:
    """Raise the ``ValueError`` of a bad field."""
    if not holds:
        raise ValueError(f"{name} must be {expected}, got {got!r}")


def is_count(value: object, least: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


class _Selector(Text):
    def check(self, name: str, value: Any) -> Any:
        css = super().check(name, value)
        try:
            Selector(text="<p>").css(css)
        except (SelectorError, ValueError) as error:
            raise UsageError(f"{name}: {css!r} is no CSS selector: {error}") from None
        return css


@dataclass(frozen=True)
class HttpClientConfig:
    """A client's retries, pacing, timeouts, credentials, proxies and rendering."""

    user_agent: str | None = None
    default_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    retries: int = 0
    verify_tls: bool = True
    connect_timeout_seconds: float | None = None
    read_timeout_seconds: float | None = None
    backoff_base_seconds: float = 0.0
    timeout_seconds: float = 30.0
    min_request_interval_seconds: float = 0.0
    circuit_breaker_failure_threshold: int | None = None
    circuit_breaker_recovery_seconds: float = 60.0
    respect_robots_txt: bool = False
    retry_on_status: Set[int] = frozenset({429, 503})
    max_retry_after_seconds: float = 300.0
    backoff_jitter: bool = False
    proxies: Mapping[str, str] | None = field(default=None, repr=False)
    proxy_pool: ProxyPool | None = None
    auth: tuple[str, str] | Callable[[Any], Any] | None = field(default=None, repr=False)
    default_params: Mapping[str, str] | None = field(default=None, repr=False)
    backend: Literal["requests", "curl-cffi"] = "requests"
    impersonate: str | None = None
    render: RenderChoice = option(
        None,
        RenderSwitch(),
        "read every page in a browser, after its scripts ran",
        group="rendering",
        commands=FETCHING,
    )
    wait_for: str | None = option(
        None,
        Text("CSS"),
        "render every page, until this selector matches",
        group="rendering",
        commands=FETCHING,
    )
    scroll: int = option(
        0,
        Count(),
        "render every page, and scroll to its end up to N times",
        group="rendering",
        commands=FETCHING,
    )
    click: str | None = option(
        None,
        Text("CSS"),
        "render every page, and click this once, or before each scroll",
        group="rendering",
        commands=FETCHING,
    )
    skip_requests: str | None = option(
        None,
        Text("REGEX"),
        "do not send a rendered page's requests for these URLs",
        group="rendering",
        commands=FETCHING,
    )
    blocked_if: str | None = option(
        None,
        _Selector("CSS"),
        "a page in which this selector matches is a block page, and never a record",
        group="politeness and safety",
        commands=FETCHING,
    )
    allow_private: Sequence[str] = option(
        (),
        CommaSeparated("HOST"),
        "a private host, address or network that a crawl of a public site may reach",
        group="politeness and safety",
        commands=FETCHING,
    )

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_choices()
        self._check_credentials()
        check_options(self)
        self._settle_render()
        for host in self.allow_private:
            parse_exemption(host)
        object.__setattr__(self, "retry_on_status", frozenset(self.retry_on_status))
        for name in ("default_headers", "proxies", "default_params"):
            if (mapping := getattr(self, name)) is not None:
                object.__setattr__(self, name, MappingProxyType(dict(mapping)))

    def _settle_render(self) -> None:
        """``wait_for``, ``scroll`` and ``click`` are short for ``render=Render(...)``."""
        steps = {name: getattr(self, name) for name in ("wait_for", "scroll", "click")}
        given = {name: value for name, value in steps.items() if value}
        Render(skip_requests=self.skip_requests)  # checks it
        if given:
            require(self.render is not False, "render", f"on for {' and '.join(given)}", False)
            usual = self.render if isinstance(self.render, Render) else Render()
            object.__setattr__(self, "render", replace(usual, **given))

    def _check_numbers(self) -> None:
        require(is_count(self.retries, 0), "retries", "an integer >= 0", self.retries)
        name = "circuit_breaker_failure_threshold"
        value = getattr(self, name)
        require(value is None or is_count(value, 1), name, "None or an integer >= 1", value)
        for name in ("backoff_base_seconds", "min_request_interval_seconds"):
            require(is_seconds(value := getattr(self, name)), name, "a number >= 0", value)
        pair = ["connect_timeout_seconds", "read_timeout_seconds"]
        given = [name for name in pair if getattr(self, name) is not None]
        if len(given) == 1:
            raise ValueError(f"{' and '.join(pair)} must be set together")
        spans = ["timeout_seconds", "circuit_breaker_recovery_seconds", "max_retry_after_seconds"]
        for name in spans + given:
            value = getattr(self, name)
            require(is_seconds(value) and value > 0, name, "a number > 0", value)
        codes = self.retry_on_status
        valid = isinstance(codes, Collection) and all(is_count(c, 100) and c < 600 for c in codes)
        require(valid, "retry_on_status", "a set of HTTP statuses (100 to 599)", codes)

    def _check_choices(self) -> None:
        for name in ("verify_tls", "respect_robots_txt", "backoff_jitter"):
            require(isinstance(value := getattr(self, name), bool), name, "true or false", value)
        for name in ("user_agent", "impersonate"):
            value = getattr(self, name)
            require(value is None or _is_one_line(value), name, "one line of text", value)
        backends = ("requests", "curl-cffi")
        require(self.backend in backends, "backend", f"one of {backends}", self.backend)
        if (self.backend == "curl-cffi") != bool(self.impersonate):
            raise ValueError('impersonate and backend="curl-cffi" must be set together')

    def _check_credentials(self) -> None:
        """These fields hold secrets, so their messages give types and names only."""
        headers, params, auth = self.default_headers, self.default_params, self.auth
        require(isinstance(headers, Mapping), "default_headers", "a mapping", type(headers))
        require(isinstance(params, Mapping | None), "default_params", "a mapping", type(params))
        for name, value in headers.items():
            if not (_is_one_line(name) and _is_one_line(value)):
                raise ValueError(f"default_headers[{name!r}] must be text without a line break")
        is_pair = isinstance(auth, tuple) and [type(part) for part in auth] == [str, str]
        expected = "a (user, password) pair or a requests auth object"
        require(auth is None or is_pair or callable(auth), "auth", expected, type(auth))
        pool = self.proxy_pool
        require(
            pool is None or isinstance(pool, ProxyPool), "proxy_pool", "a ProxyPool", type(pool)
        )
        if self.proxies is not None:
            if pool is not None:
                raise ValueError("proxies and proxy_pool cannot both be set")
            validate_proxy(self.proxies)


def _is_one_line(value: object) -> bool:
    return isinstance(value, str) and not any(mark in value for mark in "\r\n\0")
