"""Nodes that wait to run, queued by host so that a slow host holds up only its own."""

import sys
from collections import deque
from collections.abc import Iterator

from ladon.engine.nodes import Branch, Leaf
from ladon.networking.urls import host_of
from ladon.plugins.models import url_of


class PerHostQueue[NodeT: (Branch, Leaf)]:
    """Hands out nodes in the order they came, passing over those whose host has ``width`` running.

    A ref that shows no URL is never passed over. At most ``depth`` nodes are set aside; the rest
    stay unread in their iterators.
    """

    def __init__(self, overlap: bool, width: int | None, depth: int) -> None:
        self.running = 0
        self._overlap, self._width, self._depth = overlap, width if overlap else None, depth
        self._unread: deque[Iterator[NodeT]] = deque()
        self._open: dict[str, int] = {}
        self._aside: dict[str, deque[NodeT]] = {}
        self._aside_count = 0
        self._ready: deque[NodeT] = deque()

    def add(self, nodes: Iterator[NodeT]) -> None:
        self._unread.append(nodes)

    def take(self) -> NodeT | None:
        if self.running and not self._overlap:
            return None
        if self._ready:
            self.running += 1
            return self._ready.popleft()
        while self._unread and self._aside_count < self._depth:
            if (node := next(self._unread[0], None)) is None:
                self._unread.popleft()
            elif self._admit(node):
                self.running += 1
                return node
        return None

    def finish(self, node: NodeT) -> None:
        """Pass a node's place on to the next one of its host."""
        self.running -= 1
        host = node.host
        if aside := self._aside.get(host):
            self._ready.append(aside.popleft())
            self._aside_count -= 1
        elif host:
            self._open[host] -= 1
            if not self._open[host]:
                del self._open[host]
                self._aside.pop(host, None)

    def _admit(self, node: NodeT) -> bool:
        if self._width is None or (url := url_of(node.ref)) is None or "://" not in url:
            return True
        host = node.host = sys.intern(host_of(url) or "?")
        if (count := self._open.get(host, 0)) < self._width:
            self._open[host] = count + 1
            return True
        if host not in self._aside:
            self._aside[host] = deque()
        self._aside[host].append(node)
        self._aside_count += 1
        return False
