"""The download handler: Scrapy's contract, over a transport that only moves bytes."""

from __future__ import annotations

from typing import Protocol

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import ResponseDataLossError, StopDownload
from scrapy.http import Response

from ladon_scrapy.http11.exchange import Exchange, Limits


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
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._transport: Transport
        if browser := settings["LADON_IMPERSONATE"]:
            from ladon_scrapy.http11.curl_transport import CurlTransport

            self._transport = CurlTransport(settings, browser)
        else:
            from ladon_scrapy.http11.transport import HttpTransport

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
        except ResponseDataLossError:
            if request.meta.get("download_fail_on_dataloss", self._fail_on_dataloss):
                raise
            return exchange.response("dataloss")
        finally:
            if exchange.file is not None:
                exchange.file.close()
        return exchange.response()

    async def close(self) -> None:
        await self._transport.close()
