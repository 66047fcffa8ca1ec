"""What is private to Scrapy's download slots and to AutoThrottle."""

from typing import Any

from scrapy import Request
from scrapy.core import downloader as stock
from scrapy.crawler import Crawler
from scrapy.extensions.throttle import AutoThrottle
from scrapy.http import Response

ASSIGNED_SLOT = stock._STAMPED_SLOT_META_KEY
"""The meta key that tells a ``download_slot`` set by the downloader from one set by the user."""


def chosen_slot(meta: dict[str, Any]) -> str | None:
    """The ``download_slot`` that the user or a middleware has set."""
    chosen = meta.get("download_slot")
    return None if chosen is None or chosen == meta.get(ASSIGNED_SLOT) else str(chosen)


def jitter(downloader: stock.Downloader, slot_settings: dict[str, Any]) -> float:
    """By ``DOWNLOAD_SLOTS``, ``DOWNLOAD_DELAY_JITTER`` or ``RANDOMIZE_DOWNLOAD_DELAY``."""
    return stock._slot_jitter(slot_settings, downloader._jitter)


def throttle_as_200(crawler: Crawler, slot: Any, request: Request) -> None:
    """Let a response shorten AutoThrottle's delay, which only a 200 does by itself."""
    throttle, meta = crawler.get_extension(AutoThrottle), request.meta
    latency = meta.get("download_latency")
    if throttle and latency is not None and meta.get("autothrottle_dont_adjust_delay") is not True:
        throttle._adjust_delay(slot, latency, Response(request.url))
