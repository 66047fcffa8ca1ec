"""Tells a host that is down from pages that are broken, and waits for it to come back."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable
from copy import copy
from math import inf
from time import monotonic

from scrapy import Request

from ladon.networking.errors import HostDownError, HttpClientError
from ladon_scrapy.downloader.attempts import may_retry
from ladon_scrapy.downloader.probes import Outcome, Prober, had_session
from ladon_scrapy.downloader.refusals import BLOCK, SLOWING_CAUSES, Refusal
from ladon_scrapy.downloader.results import described
from ladon_scrapy.downloader.trials import FIRST_PAUSE, LONGEST_PAUSE, Trials
from ladon_scrapy.http11.errors import Refused

logger = logging.getLogger(__name__)

_LOGGED_PAUSE = 1.0
_PATIENCE_PER_CALL = 2.0  # for a host that has served nothing, whose name may be mistyped
_LIMITING_SECONDS = 30.0
_FUTILE_AFTER = 3


class HostHealth:
    """One host's state: up, down and waited for, or given up on.

    It goes down by a failed probe, or by a refusal that no probe can test. Any good answer to a
    later request brings it up.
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
        self.trials: Trials | None = None
        """Set while the host is down by a refusal that no probe can test."""
        self.blocked_in_a_row = 0
        """Pages that have stayed blocked since the last good answer to a call."""
        self._given_up: HttpClientError | None = None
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
        return self._waiting > 0 or self.trials is not None

    def retries_are_futile(self, cause: object) -> bool:
        """Whether the last few pages that failed in this way stayed broken."""
        return self._broken[cause] >= _FUTILE_AFTER

    def page_is_broken(self, cause: object) -> None:
        self._broken[cause] += 1
        if cause == BLOCK:
            self.blocked_in_a_row += 1

    def retry_worked(self, cause: object) -> None:
        self._broken.pop(cause, None)
        if cause in SLOWING_CAUSES:
            self._limiting_until = monotonic() + _LIMITING_SECONDS

    def answered(self, sent: float) -> None:
        if sent > self.answered_at:
            self.answered_at = sent
            if self.is_down and sent >= self.doubted_at:
                self.is_down, self._given_up, self.recovered_at = False, None, monotonic()
                self._broken.clear()
                if self.trials is not None and self.trials.pause > _LOGGED_PAUSE:
                    logger.info("%s answers again", self._host)
                self._end_trials()

    def doubt(self) -> None:
        """Have the next request check the host first."""
        if not self.is_down:
            self.doubted_at = monotonic()

    async def admit(self, request: Request) -> bool:
        """Wait until the host is up, or return True if this request is to try it while down.

        Once the host is given up on, one call in every few seconds is such a trial.
        """
        if self._given_up and may_retry(request) and monotonic() >= self._next_trial:
            self._next_trial = monotonic() + LONGEST_PAUSE
            return True
        while self.is_in_doubt:
            if (trials := self.trials) is None:
                await self.wait_until_up(request, self.doubted_at)
            elif await trials.take_turn(request):
                if trials.pause == _LOGGED_PAUSE:
                    self._say_that_it_is_down(trials.refusal, trials.patience)
                return True
            elif trials is self.trials:
                self._give_up(trials.refusal, monotonic() - trials.began)
        return False

    async def wait_until_up(
        self, request: Request, since: float, refusal: Refusal | None = None
    ) -> None:
        """Return once a request sent after ``since`` has had a good answer, probing if need be.

        Given the request's refusal, it may begin ``trials`` instead. While there are trials it
        returns at once, and the request does its waiting in ``admit``.
        """
        self._waiting += 1
        try:
            while (self.is_down or self.answered_at < since) and self.trials is None:
                if self._given_up:
                    raise Refused(copy(self._given_up))
                if self._check is None or self._check.done():
                    self._check = asyncio.create_task(self._probe_until_up(request, refusal))
                await asyncio.shield(self._check)
        finally:
            self._waiting -= 1
            if not self._waiting and self._check is not None:
                self._check.cancel()
                self._check = None

    def trial_failed(self) -> None:
        """A trial that times out must not be followed by the next at once."""
        if self._given_up:
            self._next_trial = monotonic() + LONGEST_PAUSE

    async def _probe_until_up(self, request: Request, refusal: Refusal | None) -> None:
        began, pause = monotonic(), FIRST_PAUSE
        # A limit may be kept for each login, or may not cover the home page.
        if refusal and refusal.cause == 429 and (had_session(request) or not self.pages):
            return self._begin_trials(refusal)
        while True:
            sent = monotonic()
            failure = await self._probe(request)
            if self.answered_at >= began or failure is None:
                break
            if isinstance(failure, int) and self._is_good(failure):
                if refusal and not self._disproves(failure, refusal, request):
                    return self._begin_trials(refusal)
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
                self._say_that_it_is_down(failure, patience)
            self._pause(request, min(pause, left))
            pause = min(2 * pause, LONGEST_PAUSE)
        if pause > _LOGGED_PAUSE:
            logger.info("%s answers again", self._host)
        return self.answered(sent)

    def _disproves(self, status: int, refusal: Refusal, request: Request) -> bool:
        """Whether a probe's status shows that the refusal was not meant for all pages.

        A 401 or a redirect may come from a gate in front of whatever refuses. And a block may be
        on the session, which the probe lacks.
        """
        is_page = status < 300
        if refusal.cause != BLOCK:
            return is_page or not had_session(request)
        return is_page and not (had_session(request) and self.blocked_in_a_row >= _FUTILE_AFTER)

    def _begin_trials(self, refusal: Refusal) -> None:
        patience = self._patience
        if not self.has_served and refusal.cause != 429:
            patience = min(patience, _PATIENCE_PER_CALL * self._waiting)
        self.trials = Trials(refusal, patience)
        self.is_down, self.doubted_at = True, monotonic()

    def _end_trials(self) -> None:
        if self.trials is not None:
            self.trials.finish()
            self.trials = None

    async def _probe(self, request: Request) -> Outcome:
        """The first good outcome of the probes, or else how they failed."""
        outcome = None
        if not (self._probes_robots_txt and self._probes_are_inexact()):
            for page in list(reversed(self.pages)):
                outcome = await self._prober.repeat(page) or outcome
                if self._is_good(outcome):
                    return outcome
            # robots.txt comes last, since it is often a file that outlives the application.
            outcome = outcome or await self._prober.home_page(request)
        return outcome or await self._prober.robots_txt(request)

    async def _probes_are_at_fault(self, request: Request, failure: Outcome) -> bool:
        """A 500 may be the application's answer to a probe that differs from what worked.

        If so, the host would seem down in every run, and the job would never finish.
        """
        if failure != 500 or not self._probes_are_inexact():
            return False
        self._probes_robots_txt = self._is_good(await self._prober.robots_txt(request))
        return self._probes_robots_txt

    def _probes_are_inexact(self) -> bool:
        return all(map(had_session, self.pages))

    def _is_good(self, outcome: Outcome) -> bool:
        return isinstance(outcome, int) and outcome not in self._failing

    def _say_that_it_is_down(self, failure: Outcome, patience: float) -> None:
        state = "refuses requests" if isinstance(failure, Refusal) else "is down"
        message = "%s %s (%s); waiting up to %g s for it (LADON_OUTAGE_PATIENCE)"
        logger.warning(message, self._host, state, _described(failure), patience)

    def _give_up(self, failure: Outcome, seconds: float) -> None:
        self._end_trials()
        why = f"it was down for {seconds:.0f} s ({_described(failure)})"
        self._given_up = HostDownError(self._host, why)
        if isinstance(failure, Refusal) and failure.blocker:
            self._given_up, why = failure.error(0), f"{failure} for {seconds:.0f} s"
        logger.warning("giving up on %s: %s", self._host, why)


def _described(failure: Outcome) -> str:
    if isinstance(failure, Exception):
        return described(failure)
    return f"HTTP {failure}" if isinstance(failure, int) else str(failure)
