"""What travels in a request's meta between our components."""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn, Self, cast

lazy from scrapy.crawler import Crawler

from ladon.networking.calls import Call
from ladon.networking.policy import Policy
from ladon.networking.types import Result

CALL = "ladon_call"
LOWER_MAXSIZE = "ladon_lower_maxsize"
"""A limit on the body that holds beside the user's own, where ``download_maxsize`` replaces it."""
FOREIGN = "ladon_foreign"
"""True once a request has left the origin that the adapter named: no secret goes with it."""
WIRE_URL = "ladon_wire_url"
"""The URL with its secret parameters. Only the download handler gets it, so no log does."""
CAUSED_BY = "ladon_caused_by"
"""The URL of the response that asked for this request, as a rendered page asks for a script."""
FIRST_CONTACT = "ladon_first_contact"
"""The call's ``first_contact``."""
INCIDENTAL = "ladon_incidental"
"""True for a request that nothing depends on. It is not retried, and waits out no outage."""


class PendingCall:
    """One client call's claim on a response. Its identity is its id, so no other run can match."""

    __slots__ = (
        "attempts",
        "bound",
        "call",
        "credentials",
        "downloaded",
        "first_request",
        "future",
        "retries",
        "task",
        "url",
        "was_filtered",
        "watchers",
    )

    def __init__(self, call: Call, future: asyncio.Future[Any]) -> None:
        self.call = call
        self.future = future
        self.attempts = 0
        self.retries = 0
        self.was_filtered = False
        """Whether its request went into the spider middlewares and did not come out."""
        self.downloaded: Any = None
        """The response, once the downloader has given it to the engine."""
        self.first_request: Any = None
        """The request that was first answered with a redirect."""
        self.url = ""
        """The URL that the adapter named, and then the user and password that were in it."""
        self.credentials: tuple[str, str] | None = None
        self.bound: list[tuple[str, dict[bytes, list[bytes]]]] = []
        """URLs, each with the headers that belong to its origin. See ``origin.py``."""
        self.task: asyncio.Task[Any] | None = None
        """The download under way."""
        self.watchers: list[Callable[[Result[Any] | None], None]] = []
        """Called with the result before the caller has it, or with ``None`` if it gave up."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Ladon request belongs to a call in this process and cannot be stored")


def policy_of(crawler: Crawler) -> Policy:
    """The policy of the spider, which exists before any component does."""
    return cast(Policy, cast(Any, crawler.spider).policy)
