"""Which hosts a crawl is leaving alone, for its progress line and for ``ladon status``."""

from time import monotonic

from scrapy.crawler import Crawler

from ladon_scrapy.downloader.paced import paced


def paused_hosts(crawler: Crawler) -> dict[str, float]:
    """The seconds that are left of each host's pause. Any thread may ask."""
    now = monotonic()
    slots = paced(crawler).hosts.copy()  # the engine's thread adds to them
    return {key: slot.paused_until - now for key, slot in slots.items() if slot.paused_until > now}
