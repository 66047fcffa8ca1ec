"""What a run has seen of the other sites that its pages call, which may be APIs or trackers."""

import logging
from time import monotonic
from typing import Any

from ladon.base.text import redact
from ladon.networking.errors import RobotsBlockedError
from ladon.networking.types import Result
from ladon.networking.urls import host_of

logger = logging.getLogger(__name__)

_SLOW_FAILURE_SECONDS = 5.0
_SILENT_SECONDS = 300.0


class OtherSites:
    """A host that has never answered is probably gone or firewalled, and is not worth a wait."""

    def __init__(self) -> None:
        self._answering: set[str] = set()
        self._silent_until: dict[str, float] = {}
        self._warned_of: set[str] = set()

    def has_answered(self, url: str) -> bool:
        return host_of(url) in self._answering

    def is_silent(self, url: str) -> bool:
        """Whether its host has lately kept a page waiting in vain, as it would each page."""
        return self._silent_until.get(host_of(url), 0) > monotonic() and not self.has_answered(url)

    def warn_once(self, url: str, cause: object) -> None:
        """Say, once for each host, that a page is saved although this request has failed."""
        if host_of(url) not in self._warned_of:
            self._warned_of.add(host_of(url))
            logger.warning(
                "A page was read without %s, which it seems not to need: %s. If its content comes "
                "from there, name that content in wait_for (--wait-for)",
                redact(url),
                cause,
            )

    def note(self, url: str, result: Result[Any]) -> None:
        error = result.error
        if error is None:
            self._answering.add(host_of(url))
            return
        is_disallowed = isinstance(error, RobotsBlockedError) and error.is_disallowed
        is_refusal = is_disallowed or "status_code" in result.meta
        if not is_refusal and result.meta["elapsed_s"] > _SLOW_FAILURE_SECONDS:
            self._silent_until[host_of(url)] = monotonic() + _SILENT_SECONDS
