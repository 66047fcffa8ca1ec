"""Stock components with the same effects and less work for each request."""

from collections import deque
from http.client import responses as REASONS
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.downloadtimeout import DownloadTimeoutMiddleware
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.http import Response
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.python import to_bytes

from ladon_scrapy.compat import internals


class UserAgent(UserAgentMiddleware):
    def process_request(self, request: Request) -> None:  # type: ignore[override]
        if self.user_agent:
            internals.default_header(request.headers, b"User-Agent", to_bytes(self.user_agent))


class Timeout(DownloadTimeoutMiddleware):
    def process_request(self, request: Request) -> None:  # type: ignore[override]
        if "download_timeout" not in request.meta:
            super().process_request(request)


class TrafficStats(DownloaderStats):
    """The stock one builds each request's text in order to measure it."""

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        count, url = self.stats.inc_value, request.url
        count("downloader/request_count")
        count(f"downloader/request_method_count/{request.method}")
        # Besides the method and the URL without its scheme: " HTTP/1.1", "Host: " and line ends.
        size = len(request.method) + len(url) - url.index("://") + 19 + len(request.body)
        count("downloader/request_bytes", size + internals.header_bytes(request.headers))

    def process_response(self, request: Request, response: Response) -> Response:  # type: ignore[override]
        if hasattr(response, "body_file"):
            super().process_response(request, response)
            return response
        count, status = self.stats.inc_value, response.status
        count("downloader/response_count")
        count(f"downloader/response_status_count/{status}")
        size = len(REASONS.get(status, "")) + 17 + len(response.body)
        count("downloader/response_bytes", size + internals.header_bytes(response.headers))
        return response


class Stats(MemoryStatsCollector):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        vars(self).pop("inc_value", None)  # a wrapper that looks for a deprecated argument


class PriorityQueue:
    """Higher priorities first, and within one, first in, first out. In memory only."""

    def __init__(self) -> None:
        self._queues: dict[int, deque[Request]] = {}
        self._size = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler, **options: Any) -> Self:
        return cls()

    def push(self, request: Request) -> None:
        if (queue := self._queues.get(request.priority)) is None:
            queue = self._queues[request.priority] = deque()
        queue.append(request)
        self._size += 1

    def pop(self) -> Request | None:
        if not self._size:
            return None
        self._size -= 1
        queue = self._queues[priority := max(self._queues)]
        if len(queue) == 1:
            del self._queues[priority]
        return queue.popleft()

    def __len__(self) -> int:
        return self._size
