"""The headers of a rate limit, as servers write them."""

import random
import time

import pytest
from scrapy.http import Response

from ladon_scrapy.downloader.limit_headers import mentions_a_limit, quota_of, retry_after

# The server's clock is years behind ours.
DATE, EPOCH = "Wed, 01 Jan 2020 00:00:00 GMT", 1_577_836_800


def response(headers):
    return Response("http://a.test/", headers={"Date": DATE, **headers})


@pytest.mark.parametrize(
    "headers",
    [
        {"x-ratelimit-remaining": "3", "x-ratelimit-reset": EPOCH + 30},
        {"X-RateLimit-Remaining": "3", "X-RateLimit-Reset": (EPOCH + 30) * 1000},
        {"X-RateLimit-Remaining": "3.0", "X-RateLimit-Reset": "30"},
        {"X-RateLimit-Remaining": "3", "X-RateLimit-Reset": "2020-01-01T00:00:30Z"},
        {"X-RateLimit-Remaining": "3", "X-RateLimit-Reset": "Wed, 01 Jan 2020 00:00:30 GMT"},
        {"X-RateLimit-Remaining": "3", "X-RateLimit-Reset": "1", "X-RateLimit-Reset-After": "30"},
        {"X-RateLimit-Remaining": "900, 3", "X-RateLimit-Reset": "3600, 30"},
        {"X-Rate-Limit-Remaining": "3", "X-Rate-Limit-Reset": EPOCH + 30},
        {"RateLimit-Remaining": "3", "RateLimit-Reset": "30"},
        {"RateLimit": "limit=10, remaining=3, reset=30"},
        {"RateLimit": '"day";r=900;t=3600, "a;r=0, b"; r=3; t=30'},
    ],
)
def test_each_spelling_of_a_quota(headers):
    assert mentions_a_limit(response(headers))
    assert quota_of(response(headers)) == (3, pytest.approx(30, abs=1))


@pytest.mark.parametrize(
    "headers",
    [
        {"X-RateLimit-Remaining": "-1"},
        {"X-RateLimit-Remaining": "unlimited"},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Limit": "0"},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "30", "Age": "12"},
    ],
)
def test_what_is_no_quota(headers):
    assert quota_of(response(headers)) is None


def test_with_no_date_a_reset_goes_by_our_clock():
    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 600}
    assert quota_of(Response("http://a.test/", headers=headers)).reset == pytest.approx(600, abs=60)


def test_any_text_gives_a_bounded_wait_or_none():
    pieces = ["0", "9" * 30, "-", ".", "e9", "nan", "inf", ",", ";", '"', "r=", "t=", " ", DATE]
    pieces += ["remaining=", "reset=", "0001-01-01", "9999-12-31T23:59:59", "+23:59", "\xff"]
    names = ["Retry-After", "RateLimit", "RateLimit-Remaining", "RateLimit-Reset", "Date"]
    dice = random.Random(1)
    for _ in range(1000):
        texts = {name: "".join(dice.choices(pieces, k=dice.randint(1, 4))) for name in names}
        quota = quota_of(response(texts))
        for wait in (retry_after(response(texts)), quota and quota.reset):
            assert wait is None or 0 <= wait <= 366 * 24 * 3600
