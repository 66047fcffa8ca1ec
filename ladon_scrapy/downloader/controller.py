"""The per-host controller: what a host's answers do to its pacing and its health.

A 429 or 503 widens the host's interval, and good answers narrow it again (rate_limit.py). Before a
call's last attempt, the host must show that it is up, by answering another request or a probe of a
page that has worked (health.py). If it does, a further failure is the page's. If not, its calls
wait and then start their attempts anew, or end in ``HostDownError`` when patience runs out.
"""

from collections.abc import Callable
from time import monotonic

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon_scrapy.downloader.attempts import ATTEMPTS
from ladon_scrapy.downloader.health import HostHealth
from ladon_scrapy.downloader.pacing import SharedPacer, Slot
from ladon_scrapy.downloader.pending import CALL, policy_of
from ladon_scrapy.downloader.probes import PROBE, ROBOTS_REQUEST, Prober
from ladon_scrapy.downloader.rate_limit import REFUSALS
from ladon_scrapy.downloader.results import retried_statuses, retry_after


class HostController:
    """With a patience of 0 it only obeys ``Retry-After``, and keeps no ``HostHealth``."""

    def __init__(self, crawler: Crawler, slot_of: Callable[[Request], Slot]) -> None:
        self.cluster: SharedPacer | None = None
        self._slot_of = slot_of
        self._patience = crawler.settings.getfloat("LADON_OUTAGE_PATIENCE")
        self._failing = retried_statuses(crawler.settings) | REFUSALS
        self._longest_pause = policy_of(crawler).config.max_retry_after_seconds
        self._prober = Prober(crawler)
        self._hosts: dict[str, HostHealth] = {}

    def health(self, host: str) -> HostHealth | None:
        if (health := self._hosts.get(host)) is None and self._patience:
            health = HostHealth(host, self._patience, self._failing, self._prober, self.pause)
            self._hosts[host] = health
        return health

    def forget_hosts_idle_since(self, moment: float) -> None:
        self._hosts = {
            host: health
            for host, health in self._hosts.items()
            if health.is_waited_for or max(health.answered_at, health.doubted_at) > moment
        }

    def pause(self, request: Request, seconds: float) -> None:
        """Send nothing in this request's slot for a while, from any worker."""
        slot = self._slot_of(request)
        slot.pause(seconds)
        if self.cluster is not None:
            self.cluster.pause(slot, seconds)

    def observe(
        self,
        slot: Slot,
        health: HostHealth | None,
        request: Request,
        response: Response,
        sent: float,
    ) -> None:
        """Learn from a response, before its permit is released."""
        status, meta = response.status, request.meta
        if status in self._failing:
            if asked := retry_after(response):
                self.pause(request, min(asked, self._longest_pause))
            if health is not None and status in REFUSALS and PROBE not in meta:
                self._refused(slot, health, request, status, sent)
        elif health is not None and PROBE not in meta:
            health.answered(sent)
            if self.cluster is not None:
                self.cluster.answered(request, refused=False)
            elif slot.rate_limit.interval:
                slot.rate_limit.accepted(sent)
            if ATTEMPTS in meta:
                health.retry_worked(meta[ATTEMPTS].cause)
            if (status < 300 or status == 304) and ROBOTS_REQUEST not in meta:
                health.has_served = True
                pending = meta.get(CALL)
                if pending and pending.call.method == "GET" and not pending.call.to_disk:
                    health.pages.append(request)

    def page_is_broken(self, request: Request, health: HostHealth, cause: object) -> None:
        """A call has used up its attempts on a host that is up."""
        health.page_is_broken(cause)
        if cause in REFUSALS and not health.is_limiting:  # slowing down was of no use
            slot = self._slot_of(request)
            slot.rate_limit.reset()
            if self.cluster is not None:
                self.cluster.reset_rate_limit(slot)

    def _refused(
        self, slot: Slot, health: HostHealth, request: Request, status: int, sent: float
    ) -> None:
        if health.retries_are_futile(status):
            return
        if self.cluster is not None:
            self.cluster.answered(request, refused=True)
        else:
            slot.rate_limit.refused(sent, slot.recent_gap, monotonic())
