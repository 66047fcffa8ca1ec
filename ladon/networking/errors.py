"""What a failed call carries in ``Result.error``.

::

    HttpClientError            also a bad URL, header or certificate, and a body over its limit
      BlockedError
      CircuitOpenError
        HostDownError
      PrivateAddressError
      RenderError
      RequestFilteredError
      RobotsBlockedError
      RequestTimeoutError
      TransientNetworkError
      RateLimitedError
"""

import math
import time


def local_time(timestamp: float) -> str:
    """The first whole second that is not before it, in the user's time zone."""
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(math.ceil(timestamp)))


class HttpClientError(Exception):
    """A call gave no usable response."""

    postpones = False
    """Whether the host, and not the page, is the obstacle. The leaf is then pending, not failed."""
    retry_at: float | None = None
    """When the host will take requests again, in seconds since the epoch, if it has said so."""


class BlockedError(HttpClientError):
    """The site answered with a challenge or a block page, in place of what was asked for."""

    postpones = True

    def __init__(self, blocker: str, status_code: int, retry_at: float | None = None) -> None:
        super().__init__(blocker, status_code, retry_at)
        self.retry_at = retry_at
        self.blocker = blocker
        """Whose page it was: a vendor's name, or ``"blocked_if"``."""
        self.status_code = status_code

    def __str__(self) -> str:
        if self.blocker == "blocked_if":
            return f"blocked by a page that matches blocked_if (HTTP {self.status_code})"
        return f"blocked by {self.blocker} (HTTP {self.status_code})"


class CircuitOpenError(HttpClientError):
    """The host has failed so often that the call was not sent."""

    def __init__(self, host: str, why: str = "too many calls to it failed in a row") -> None:
        super().__init__(host, why)
        self.host = host

    def __str__(self) -> str:
        return f"circuit open for {self.host}: {self.args[1]}"


class HostDownError(CircuitOpenError):
    """The host has stayed down, so the call was never sent. Its leaf is pending, not failed."""

    postpones = True


class PrivateAddressError(HttpClientError):
    """A public site has led to a private address. No connection was made."""

    def __init__(self, host: str, address: str) -> None:
        super().__init__(host, address)
        self.host = host
        self.address = address

    def __str__(self) -> str:
        return (
            f"{self.host} is at the private address {self.address}, which is not reached from a "
            f"public site. If it is yours, add --allow-private {self.host} (allow_private in a "
            "client's config)"
        )


class RenderError(HttpClientError):
    """The page arrived, but the browser could not make the whole of it."""


class RequestFilteredError(HttpClientError):
    """One of the user's Scrapy components dropped the request. That is a choice, not a failure."""


class RobotsBlockedError(HttpClientError):
    """robots.txt forbids the URL, or could not be read."""

    is_disallowed = False
    """Whether it was read, and a rule forbids the URL."""


class RequestTimeoutError(HttpClientError):
    """The server took longer than the timeout allows."""


class TransientNetworkError(HttpClientError):
    """The connection failed, on every attempt."""


class RateLimitedError(HttpClientError):
    """A status that is retried, or a rate limit, was still there on the last attempt.

    If the host asks for a longer wait than ``max_retry_after_seconds``, ``retry_at`` is its end.
    Until then, calls to that host end at once with 0 ``attempts``, and their leaves are pending.
    """

    def __init__(
        self,
        status_code: int,
        retry_after: float | None = None,
        attempts: int = 1,
        retry_at: float | None = None,
    ) -> None:
        super().__init__(status_code, retry_after, attempts, retry_at)
        self.retry_at = retry_at
        self.postpones = retry_at is not None
        self.status_code = status_code
        self.retry_after = retry_after
        self.attempts = attempts

    def __str__(self) -> str:
        text = f"HTTP {self.status_code} after {self.attempts} attempt{'s' * (self.attempts != 1)}"
        if not self.attempts:
            text = "not sent because of a rate limit"
        if self.retry_at is not None:
            text += f"; the server asks for a pause until {local_time(self.retry_at)}"
        elif self.retry_after is not None:
            text += f"; the server asks for a pause of {round(self.retry_after, 2):g} s"
        return text
