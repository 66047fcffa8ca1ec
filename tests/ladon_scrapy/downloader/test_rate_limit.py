"""The interval against a model of a rate limiter. test_nginx.py has a real one."""

import random

import pytest

from ladon_scrapy.downloader.rate_limit import RateLimit


class Host:
    """A token bucket that also refuses a share of the requests at random."""

    def __init__(self, rate, burst=0, random_share=0.0):
        self.rate, self.burst, self.random_share = rate, burst, random_share
        self.limit, self.dice = RateLimit(), random.Random(1)
        self.now, self.tokens = 0.0, burst + 1.0

    def crawl(self, pages, fastest=0.005):
        """Returns the seconds taken and the requests refused."""
        began, refusals = self.now, 0
        while pages:
            gap = max(self.limit.interval, fastest)
            self.now += gap
            self.tokens = min(self.burst + 1, self.tokens + gap * self.rate)
            if self.tokens >= 1 and self.dice.random() >= self.random_share:
                self.tokens, pages = self.tokens - 1, pages - 1
                self.limit.accepted(self.now)
            else:
                refusals += 1
                self.limit.refused(self.now, gap, self.now)
                assert refusals < 10_000
        return self.now - began, refusals


@pytest.mark.parametrize("rate", [0.2, 1, 5, 50])
@pytest.mark.parametrize("burst", [0, 10, 100])
def test_it_finds_the_allowed_rate(rate, burst):
    seconds, refusals = Host(rate, burst).crawl(1000)
    assert 1000 / seconds >= 0.7 * rate and refusals <= 250


def test_it_follows_a_limit_that_changes():
    host = Host(50, 10)
    host.crawl(500)
    host.rate = 2
    seconds, refusals = host.crawl(500)
    assert 500 / seconds >= 0.7 * 2 and refusals <= 125
    host.rate = 10_000
    host.crawl(50)
    assert host.limit.interval == 0


@pytest.mark.parametrize("share", [0.025, 0.1, 0.3])
def test_refusals_at_random_do_not_bring_it_to_a_crawl(share):
    seconds, _ = Host(10_000, 10, share).crawl(2000)
    assert seconds / 2000 < 0.05


def test_an_outage_leaves_a_short_interval():
    limit = RateLimit()
    for second in range(100):
        limit.refused(second, 0.01, second)
    assert limit.interval == 0.25
