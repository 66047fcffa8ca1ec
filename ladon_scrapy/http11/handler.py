"""The download handler: Scrapy's contract, over a transport that only moves bytes."""

import logging
from typing import Protocol

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadTimeoutError, ResponseDataLossError, StopDownload
from scrapy.http import Response
from scrapy.settings import BaseSettings, default_settings

from ladon_scrapy.http11.exchange import Exchange, Limits
lazy from ladon_scrapy.http11.curl_transport import CurlTransport
lazy from ladon_scrapy.http11.transport import HttpTransport

_TWISTED_ONLY = ("DOWNLOADER_CLIENTCONTEXTFACTORY", "DOWNLOADER_CLIENT_TLS_METHOD")
_NOT_WITH_CURL = (
    "DOWNLOAD_TLS_MIN_VERSION",
    "DOWNLOAD_TLS_MAX_VERSION",
    "DOWNLOADER_CLIENT_TLS_CIPHERS",
    "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING",
    "DNS_TIMEOUT",
    "TWISTED_DNS_RESOLVER",
)


class Transport(Protocol):
    async def carry(self, exchange: Exchange) -> None:
        """Send the request and feed the response to the exchange, undecoded.

        Trouble is raised as the exceptions of ``scrapy.exceptions``, with no URL in their text.
        """

    async def close(self) -> None: ...


class HttpHandler(BaseDownloadHandler):
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._limits = Limits(crawler)
        self._transport: Transport
        _warn_if_set(settings, _TWISTED_ONLY, "Ladon's download handler does not use Twisted's TLS")
        if browser := settings["LADON_IMPERSONATE"]:
            _warn_if_set(settings, _NOT_WITH_CURL, 'backend="curl-cffi" does its own TLS and DNS')
            self._transport = CurlTransport(settings, browser)
        else:
            self._transport = HttpTransport(settings)

    async def download_request(self, request: Request) -> Response:
        exchange = Exchange(self._limits, request)
        try:
            await self._transport.carry(exchange)
        except StopDownload as stop:
            stop.response = exchange.response("download_stopped")
            if stop.fail:
                raise
            return stop.response
        except ResponseDataLossError, DownloadTimeoutError:
            if not exchange.accepts_partial_body:
                raise
            return exchange.response("dataloss")
        finally:
            if exchange.file is not None:
                exchange.file.close()
        return exchange.response()

    async def close(self) -> None:
        await self._transport.close()


def _warn_if_set(settings: BaseSettings, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if settings.getpriority(name) and settings[name] != getattr(default_settings, name):
            logging.getLogger(__name__).warning("%s has no effect: %s", name, why)
