"""How fast a count has been rising lately."""

from collections import deque
from time import monotonic

_WINDOW_SECONDS = 10


class Rate:
    def __init__(self, count: int = 0) -> None:
        self._samples = deque([(monotonic(), count)])

    def sample(self, count: int) -> float:
        """Note the count, and return its rise in a second over the last ten."""
        now = monotonic()
        while len(self._samples) > 1 and now - self._samples[0][0] > _WINDOW_SECONDS:
            self._samples.popleft()
        then, before = self._samples[0]
        self._samples.append((now, count))
        return (count - before) / (now - then) if now > then else 0.0
