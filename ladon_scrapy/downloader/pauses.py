"""Which hosts a crawl is leaving alone, for its progress line and for ``ladon status``."""

from time import monotonic, time

from scrapy.crawler import Crawler

from ladon_scrapy.downloader.paced import paced


def paused_hosts(crawler: Crawler) -> dict[str, float]:
    """The seconds that are left of each host's pause. Any thread may ask."""
    now, wall_now = monotonic(), time()
    pauses = {}
    for key, slot in paced(crawler).hosts.copy().items():  # the engine's thread adds to them
        closure = slot.closure  # a pause that is too long for calls to wait out
        seconds = max(slot.paused_until - now, closure.until - wall_now if closure else 0)
        if seconds > 0:
            pauses[key] = seconds
    return pauses
