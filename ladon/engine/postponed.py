"""The leaves and branches that a run has left for a later one, by reason."""

from collections import Counter

from ladon.networking.errors import BlockedError, HttpClientError, RateLimitedError, local_time


class Postponements:
    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()
        self.retry_at: float | None = None
        """When the last of the waits ends that hosts have asked for, in seconds since the epoch."""

    def add(self, obstacle: HttpClientError | None) -> None:
        """With no obstacle, it was the stage that ended the crawl."""
        self.reasons[_reason(obstacle)] += 1
        if obstacle is not None and obstacle.retry_at is not None:
            self.retry_at = max(obstacle.retry_at, self.retry_at or 0)

    def lines(self) -> list[str]:
        lines = [
            f"leaves and branches left for later, {reason}: {count}"
            for reason, count in self.reasons.most_common()
        ]
        if self.retry_at is not None:
            lines.append(f"come back at {local_time(self.retry_at)}, as the server asks")
        return lines


def _reason(obstacle: HttpClientError | None) -> str:
    if obstacle is None:
        return "the crawl being closed"
    if isinstance(obstacle, BlockedError):
        return str(obstacle)
    if isinstance(obstacle, RateLimitedError):
        return "held back by a rate limit"
    return "their host being down"
