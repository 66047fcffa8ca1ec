"""The leaves that wait their turn, queued by host so that a slow host holds up only its own."""

import sys
from collections import deque
from collections.abc import Iterator

from ladon.engine.nodes import Leaf
from ladon.networking.urls import host_of
from ladon.plugins.models import url_of


class PerHostQueue:
    """Hands out leaves in the order they came, passing over those whose host has ``width`` open.

    A ref that shows no URL belongs to no lane and is never passed over. At most ``depth`` leaves
    are set aside; the rest stay unread in their iterators.
    """

    def __init__(self, width: int | None, depth: int) -> None:
        self._width = width
        self._depth = depth
        self._unread: deque[Iterator[Leaf]] = deque()
        self._open: dict[str, int] = {}
        self._aside: dict[str, deque[Leaf]] = {}
        self._aside_count = 0
        self._ready: deque[Leaf] = deque()

    def add(self, leaves: Iterator[Leaf]) -> None:
        self._unread.append(leaves)

    def take(self) -> Leaf | None:
        if self._ready:
            return self._ready.popleft()
        while self._unread and self._aside_count < self._depth:
            leaf = next(self._unread[0], None)
            if leaf is None:
                self._unread.popleft()
            elif self._admit(leaf):
                return leaf
        return None

    def finish(self, leaf: Leaf) -> None:
        """Pass a leaf's place on to the next one of its host."""
        lane = leaf.lane
        if aside := self._aside.get(lane):
            self._ready.append(aside.popleft())
            self._aside_count -= 1
        elif lane:
            self._open[lane] -= 1
            if not self._open[lane]:
                del self._open[lane]
                self._aside.pop(lane, None)

    def _admit(self, leaf: Leaf) -> bool:
        if self._width is None or (url := url_of(leaf.ref)) is None or "://" not in url:
            return True
        lane = leaf.lane = sys.intern(host_of(url) or "?")
        if (count := self._open.get(lane, 0)) < self._width:
            self._open[lane] = count + 1
            return True
        if lane not in self._aside:
            self._aside[lane] = deque()
        self._aside[lane].append(leaf)
        self._aside_count += 1
        return False
