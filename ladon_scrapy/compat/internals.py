"""Everything private to Scrapy that this project touches. test_internals.py pins it."""

import ssl
from typing import Any, cast

from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Headers
from scrapy.settings import BaseSettings
from scrapy.utils._download_handlers import get_warnsize
from scrapy.utils._ssl import _make_ssl_context

__all__ = ["get_warnsize"]

RawHeaders = dict[bytes, list[bytes]]
_CONNECTIONS, _ANY, _ANY_SENDER = dispatcher.connections, dispatcher.Any, id(dispatcher.Any)


class GuestCrawler(Crawler):
    """A crawler in someone else's process. The stock one replaces Scrapy's root log handler."""

    def _update_logging(self) -> None:
        pass


def raw_headers(headers: Headers) -> RawHeaders:
    """A plain copy. Each method of ``Headers`` searches all keys for another spelling."""
    return dict(dict.items(headers))


def put_raw_headers(headers: Headers, raw: RawHeaders) -> None:
    """Add headers whose names are known not to be there in any spelling."""
    dict.update(headers, raw)


def start_delay(downloader: Downloader) -> float:
    """The delay of a new slot, which AutoThrottle sets when the spider opens."""
    return downloader._delay


def is_delayed(meta: dict[str, Any]) -> bool:
    """Whether a request has the ``delay`` meta key, which the engine turns into a deadline."""
    return "_delay_deadline" in meta or "delay" in meta


async def wait_out_delay(downloader: Downloader, request: Request) -> None:
    await downloader._delay_request(request)


async def close_handlers(downloader: Downloader) -> None:
    await downloader.handlers._close()


def stop_watching_start_requests(robots: RobotsTxtMiddleware) -> None:
    """The stock middleware hears of every response, only to explain a crawl that it has denied."""
    robots.crawler.signals.disconnect(robots._response_received, signals.response_received)


def ssl_context(settings: BaseSettings) -> ssl.SSLContext:
    """A context that follows Scrapy's TLS settings."""
    return _make_ssl_context(cast(Any, settings))


def header(headers: Headers, lower_name: bytes) -> list[bytes] | None:
    """A header's values, several times faster than ``Headers.getlist``."""
    size = len(lower_name)
    for name in headers:
        if len(name) == size and name.lower() == lower_name:
            values: list[bytes] = dict.__getitem__(headers, name)
            return values
    return None


def default_header(headers: Headers, name: bytes, value: bytes) -> None:
    if header(headers, name.lower()) is None:
        dict.__setitem__(headers, name, [value])


def header_bytes(headers: Headers) -> int:
    size = 0
    for name, values in dict.items(headers):
        for value in values:
            size += len(name) + len(value) + 4
    return size


def is_heard(crawler: Crawler, signal: object) -> bool:
    """Whether a signal has a receiver. Sending one to nobody takes microseconds."""
    own = _CONNECTIONS.get(id(crawler), ())
    return signal in own or _ANY in own or _ANY_SENDER in _CONNECTIONS


def tell(crawler: Crawler, signal: object, request: Request, **facts: Any) -> list[Any]:
    """Send a signal about a request if anybody listens. Returns each receiver with its result."""
    if not is_heard(crawler, signal):
        return []
    return crawler.signals.send_catch_log(signal, request=request, spider=crawler.spider, **facts)


def loaded_handler(downloader: Downloader, scheme: str) -> object:
    """The handler for a scheme, once a request has made Scrapy load it."""
    return downloader.handlers._handlers.get(scheme)


def failed_handlers(downloader: Downloader) -> dict[str, str]:
    """The download handlers that Scrapy has tried to build and could not, each with the reason."""
    handlers = downloader.handlers
    return {
        str(handlers._paths[scheme]): why
        for scheme, why in handlers._notconfigured.items()
        if scheme in ("http", "https") and scheme in handlers._paths
    }
