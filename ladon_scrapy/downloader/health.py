"""Tells a host that is down from pages that are broken, and waits for it to come back."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable
from math import inf
from time import monotonic

from scrapy import Request

from ladon.base.text import redact
from ladon.networking.errors import HostDownError
from ladon_scrapy.downloader.attempts import may_retry
from ladon_scrapy.downloader.probes import Prober, had_session
from ladon_scrapy.downloader.rate_limit import REFUSALS
from ladon_scrapy.http11.errors import Refused

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LOGGED_PAUSE, _LONGEST_PAUSE = 0.25, 1.0, 4.0
_PATIENCE_PER_CALL = 2.0  # for a host that has served nothing, whose name may be mistyped
_LIMITING_SECONDS = 30.0
_FUTILE_AFTER = 3


class HostHealth:
    """One host's state: up, down and waited for, or given up on.

    Only a failed probe takes it down. Any good answer to a later request brings it up.
    """

    def __init__(
        self,
        host: str,
        patience: float,
        failing: frozenset[int],
        prober: Prober,
        pause: Callable[[Request, float], None],
    ) -> None:
        self._host, self._patience, self._failing = host, patience, failing
        self._prober, self._pause = prober, pause
        self.pages: deque[Request] = deque(maxlen=2)
        """The latest GETs that worked."""
        self.has_served = False
        self.answered_at = -inf
        """When the latest request that got a good answer was sent."""
        self.doubted_at = -inf
        self.recovered_at = -inf
        self.is_down = False
        self._given_up: str | None = None
        self._next_trial = 0.0
        self._check: asyncio.Task[None] | None = None
        self._waiting = 0
        self._probes_robots_txt = False
        self._broken: Counter[object] = Counter()
        self._limiting_until = -inf

    @property
    def is_in_doubt(self) -> bool:
        """Whether requests must pass ``admit``."""
        return self.doubted_at > self.answered_at

    @property
    def is_limiting(self) -> bool:
        """Whether a page that it refused has lately been served after all."""
        return monotonic() < self._limiting_until

    @property
    def is_waited_for(self) -> bool:
        return self._waiting > 0

    def retries_are_futile(self, cause: object) -> bool:
        """Whether the last few pages that failed in this way stayed broken."""
        return self._broken[cause] >= _FUTILE_AFTER

    def page_is_broken(self, cause: object) -> None:
        self._broken[cause] += 1

    def retry_worked(self, cause: object) -> None:
        self._broken.pop(cause, None)
        if cause in REFUSALS:
            self._limiting_until = monotonic() + _LIMITING_SECONDS

    def answered(self, sent: float) -> None:
        if sent > self.answered_at:
            self.answered_at = sent
            if self.is_down and sent >= self.doubted_at:
                self.is_down, self._given_up, self.recovered_at = False, None, monotonic()
                self._broken.clear()

    def doubt(self) -> None:
        """Have the next request check the host first."""
        if not self.is_down:
            self.doubted_at = monotonic()

    async def admit(self, request: Request) -> bool:
        """Wait until the host is up, or return True if this request is to try it while down.

        Once the host is given up on, one call in every few seconds is such a trial.
        """
        if self._given_up and may_retry(request) and monotonic() >= self._next_trial:
            self._next_trial = monotonic() + _LONGEST_PAUSE
            return True
        await self.wait_until_up(request, self.doubted_at)
        return False

    async def wait_until_up(self, request: Request, since: float) -> None:
        """Return once a request sent after ``since`` has had a good answer, probing if need be."""
        self._waiting += 1
        try:
            while self.is_down or self.answered_at < since:
                if self._given_up:
                    raise Refused(HostDownError(self._host, self._given_up))
                if self._check is None or self._check.done():
                    self._check = asyncio.create_task(self._probe_until_up(request))
                await asyncio.shield(self._check)
        finally:
            self._waiting -= 1
            if not self._waiting and self._check is not None:
                self._check.cancel()
                self._check = None

    def trial_failed(self) -> None:
        """A trial that times out must not be followed by the next at once."""
        if self._given_up:
            self._next_trial = monotonic() + _LONGEST_PAUSE

    async def _probe_until_up(self, request: Request) -> None:
        began, pause = monotonic(), _FIRST_PAUSE
        while True:
            sent = monotonic()
            failure = await self._probe(request)
            if failure is None or self.answered_at >= began:
                break
            if not self.is_down:
                self.is_down, self.doubted_at = True, sent
            patience = self._patience
            if not self.has_served:
                patience = min(patience, _PATIENCE_PER_CALL * self._waiting)
            if (left := began + patience - monotonic()) <= 0:
                if await self._probes_are_at_fault(request, failure):
                    break
                return self._give_up(failure, monotonic() - began)
            if pause == _LOGGED_PAUSE and self.has_served:
                message = "%s is down (%s); waiting up to %g s for it (LADON_OUTAGE_PATIENCE)"
                logger.warning(message, self._host, _described(failure), patience)
            self._pause(request, min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
        if pause > _LOGGED_PAUSE:
            logger.info("%s answers again", self._host)
        return self.answered(sent)

    async def _probe(self, request: Request) -> int | Exception | None:
        """How the probes failed, or ``None`` if one got a good answer or none was allowed."""
        outcome = None
        if not (self._probes_robots_txt and self._probes_are_inexact()):
            for page in list(reversed(self.pages)):
                outcome = await self._prober.repeat(page) or outcome
                if self._is_good(outcome):
                    return None
            # robots.txt comes last, since it is often a file that outlives the application.
            outcome = outcome or await self._prober.home_page(request)
        outcome = outcome or await self._prober.robots_txt(request)
        return None if self._is_good(outcome) else outcome

    async def _probes_are_at_fault(self, request: Request, failure: int | Exception) -> bool:
        """A 500 may be the application's answer to a probe that differs from what worked.

        If so, the host would seem down in every run, and the job would never finish.
        """
        if failure != 500 or not self._probes_are_inexact():
            return False
        self._probes_robots_txt = self._is_good(await self._prober.robots_txt(request))
        return self._probes_robots_txt

    def _probes_are_inexact(self) -> bool:
        return all(map(had_session, self.pages))

    def _is_good(self, outcome: int | Exception | None) -> bool:
        return isinstance(outcome, int) and outcome not in self._failing

    def _give_up(self, failure: int | Exception, seconds: float) -> None:
        self._given_up = f"it was down for {seconds:.0f} s ({_described(failure)})"
        logger.warning("giving up on %s: %s", self._host, self._given_up)


def _described(failure: int | Exception) -> str:
    if isinstance(failure, int):
        return f"HTTP {failure}"
    # Another project's handler may quote the URL, with the client's default params.
    return redact(str(failure)).partition("?")[0] or type(failure).__name__
