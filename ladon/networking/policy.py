"""A client's config, its cookies and its state for each host. These outlive any one engine."""

from collections.abc import Iterator
from contextlib import contextmanager

from ladon.networking.addresses import FirstContact
from ladon.networking.circuit_breaker import CircuitBreaker, CircuitState
from ladon.networking.config import HttpClientConfig, is_seconds, require
from ladon.networking.urls import host_of
lazy from ladon.networking.cookies import CookieJar


class Policy:
    def __init__(self, config: HttpClientConfig) -> None:
        self.config = config
        self.obeys_robots_tags = config.respect_robots_txt
        self.default_headers: object = None
        """Those that Scrapy's settings add."""
        self.breakers: dict[str, CircuitBreaker] = {}
        self.crawl_delays: dict[str, float] = {}
        self.first_contact: FirstContact | None = None
        """Set if the client serves one run only. Otherwise each call brings its run's."""
        self.runs: list[FirstContact] = []
        """Of the runs that have the client now."""

    def public_run(self) -> FirstContact | None:
        """What a call belongs to that knows no run, as on a thread that an adapter has started."""
        return next((run for run in tuple(self.runs) if run.is_public), None)

    @property
    def cookies(self) -> CookieJar:
        # setdefault is atomic, so the engine's thread and the caller's get the same jar.
        if "_jar" not in vars(self):
            vars(self).setdefault("_jar", CookieJar())
        jar: CookieJar = vars(self)["_jar"]
        return jar


def _policy_of(client: object) -> Policy | None:
    """A test double has none."""
    policy = getattr(client, "_policy", None)
    return policy if isinstance(policy, Policy) else None


@contextmanager
def lent_to_run(client: object, first_contact: FirstContact) -> Iterator[None]:
    """Have each call meanwhile belong to the run, if it is a stage's or goes by this client."""
    policy = _policy_of(client)
    runs = [] if policy is None else policy.runs
    runs.append(first_contact)
    try:
        with first_contact.in_force():
            yield
    finally:
        runs.remove(first_contact)


def request_defaults_of(client: object) -> object:
    """What a client adds to every request, which may change the answers."""
    policy = _policy_of(client)
    if policy is None:
        return None
    config = policy.config
    return (
        sorted(config.default_headers.items()),
        sorted((config.default_params or {}).items()),
        config.user_agent,
        config.impersonate,
        config.render,
        policy.default_headers,
    )


class HostControls:
    """What every client has besides its requests."""

    _policy: Policy

    @property
    def cookies(self) -> CookieJar:
        """The cookies that responses have set and that requests carry. It can be changed."""
        return self._policy.cookies

    @property
    def obeys_robots_tags(self) -> bool:
        """Whether a crawl should heed ``noindex`` and ``nofollow``: if robots.txt is obeyed."""
        return self._policy.obeys_robots_tags

    def circuit_state(self, url: str) -> CircuitState | None:
        """The state of the breaker of this URL's host. ``None`` if it is off or still unused."""
        breaker = self._policy.breakers.get(host_of(url))
        return breaker.state if breaker else None

    def set_crawl_delay(self, host: str, seconds: float) -> None:
        """Keep at least this long between requests to the host."""
        require(is_seconds(seconds), "seconds", "a number >= 0", seconds)
        self._policy.crawl_delays[host_of(host)] = seconds
