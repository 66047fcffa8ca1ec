"""Everything private to Scrapy that this project touches. test_internals.py pins it."""

import ssl
from collections.abc import Iterable
from typing import Any, cast

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.settings import BaseSettings
from scrapy.utils._sitemap import Sitemap, sitemap_urls_from_robots
from scrapy.utils._ssl import _make_ssl_context

__all__ = ["Sitemap", "sitemap_urls_from_robots"]

RawHeaders = dict[bytes, list[bytes]]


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


def grouped(pairs: Iterable[tuple[bytes, bytes]]) -> RawHeaders:
    """Header lines as ``Headers`` keeps them: by the first spelling of each name."""
    by_name: dict[bytes, tuple[bytes, list[bytes]]] = {}
    for name, value in pairs:
        if (lower := name.lower()) in by_name:
            by_name[lower][1].append(value)
        else:
            by_name[lower] = (name, [value])
    return dict(by_name.values())


def start_delay(downloader: Downloader) -> float:
    """The delay of a new slot, which AutoThrottle sets when the spider opens."""
    return downloader._delay


async def wait_out_delay(downloader: Downloader, request: Request) -> None:
    """Honour the ``delay`` meta key, which the engine turns into a deadline."""
    if "_delay_deadline" in request.meta or "delay" in request.meta:
        await downloader._delay_request(request)


async def close_handlers(downloader: Downloader) -> None:
    await downloader.handlers._close()


def ssl_context(settings: BaseSettings) -> ssl.SSLContext:
    """A context that follows Scrapy's TLS settings."""
    return _make_ssl_context(cast(Any, settings))


def with_cookie_storage(middleware: type, store: Any) -> type:
    """A subclass of ``CookiesMiddleware`` that files cookies by ``store``.

    The stock method asks a ``tldextract`` that downloads the public suffix list.
    """
    return type(middleware.__name__, (middleware,), {"_process_cookies": staticmethod(store)})
