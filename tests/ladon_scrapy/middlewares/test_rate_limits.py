"""Limits that a host states in its headers, and those that it does not."""

import time
from datetime import datetime

import pytest
from pushing import (
    IMPATIENT,
    QUICK,
    Careless,
    Quota,
    as_github,
    as_ietf,
    as_retry_after,
    from_hit,
    is_whole,
)
from running import crawl
from scrapy.exceptions import CloseSpider
from sites import in_turn, reply
from trees import Listed

from ladon import HttpClient, HttpClientConfig, RateLimitedError, RunConfig, run_plugin
from ladon.networking.errors import local_time

slow = pytest.mark.slow
AN_HOUR = reply(status=403, headers={"Retry-After": 3600})


def on(workers, site, count, settings):
    arguments = {"url": site.url, "count": count}
    return crawl(Careless, settings, plugin_args=arguments, workers=workers)


@pytest.mark.parametrize(
    ("headers", "workers"),
    [
        (as_ietf, 0),
        pytest.param(as_github, 0, marks=slow),
        pytest.param(as_github, 2, marks=slow),
    ],
)
def test_a_stated_quota_is_kept_without_a_refusal(site, headers, workers):
    site.default = quota = Quota(40, 1, headers)
    result = on(workers, site, 70, QUICK)
    assert result.reason == "finished" and is_whole(result.records, 70)
    assert quota.refused == 0


def test_a_403_with_retry_after_pauses_the_host(site):
    site.default = quota = Quota(20, 1, as_retry_after)
    result = on(0, site, 35, QUICK)
    assert result.reason == "finished" and is_whole(result.records, 35)
    assert quota.refused <= 8  # those that were under way


def test_a_plain_403_is_the_adapters_to_handle(get, site):
    site.default = reply("no", 403, {"X-RateLimit-Remaining": 12, "X-RateLimit-Reset": 60})
    assert get(site / "a", retries=2).meta["status_code"] == 403 and len(site.hits) == 1


def test_during_a_wait_that_is_too_long_no_client_sends_to_that_host(way, site, other):
    site.default = AN_HOUR
    urls = [site / "a", site / "b", other / "c"]
    first, second, third = way(lambda s: [s.get(url) for url in urls], retries=2)
    for error in (first.error, second.error):
        assert isinstance(error, RateLimitedError)
        assert error.retry_at == pytest.approx(time.time() + 3600, abs=60)
    assert site.paths == ["/a"] and third.ok


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=slow)])
def test_a_long_wait_leaves_leaves_pending_for_the_next_run(site, workers):
    usual = from_hit(10, AN_HOUR, site)
    result = on(workers, site, 60, QUICK | {"JOBDIR": "job"})
    _, saved, failed, _, pending = result.counts
    assert (result.reason, failed, saved + pending) == ("partial", 0, 60)
    assert len(site.paths) <= 10 + 8
    _, left, when, advice = result.summary.lines()
    assert left.endswith(f"held back by a rate limit: {pending}") and "come back at" in when
    assert advice == "to fetch what was left, run the same command again"
    retry_at = datetime.fromisoformat(result.summary.facts()["retry_at"]).timestamp()
    assert retry_at == pytest.approx(time.time() + 3600, abs=100)
    site.default = usual
    assert is_whole(on(workers, site, 60, QUICK | {"JOBDIR": "job"}).records, 60)


def test_the_library_says_when_to_come_back(site):
    reset = int(time.time()) + 3600
    from_hit(2, reply(status=403, headers=as_github(0, reset, True)), site)
    with HttpClient(HttpClientConfig(retries=2)) as client:
        result = run_plugin(Careless(site.url, 5), client, RunConfig())
    assert (result.leaves_consumed, result.leaves_failed) == (2, 0)
    count, when = result.errors
    assert count.endswith("held back by a rate limit: 3")
    assert any(local_time(reset + late) in when for late in (0, 1))


@pytest.mark.parametrize("status", [429, pytest.param(502, marks=slow)])
def test_a_refusal_behind_a_login_is_waited_out_although_probes_get_a_401(site, status):
    usual, ends = site.default, []

    def api(call):
        if call.headers["Authorization"] != "key":
            return reply(status=401)(call)
        if len(site.paths) > 10 and not ends:
            ends.append(time.monotonic() + 0.8)
        return (reply(status=status) if ends and time.monotonic() < ends[0] else usual)(call)

    site.default = api
    result = crawl(Careless(site.url, 16, {"Authorization": "key"}), QUICK)
    assert result.reason == "finished" and is_whole(result.records, 16)


@slow
def test_a_limit_with_no_header_that_outlasts_patience_fails_no_leaf(site):
    from_hit(5, reply(status=429), site)
    result = crawl(Careless(site.url, 9, {"Authorization": "key"}), IMPATIENT)
    _, saved, failed, _, pending = result.counts
    assert (result.reason, failed) == ("partial", 0) and saved <= 5 and pending >= 4


def test_a_stage_that_closes_the_spider_is_not_put_down_to_its_host():
    def consume(ref, client):
        raise CloseSpider("enough")

    lines = crawl(Listed(["leaf"], consume)).summary.lines()
    assert "leaves and branches left for later, the crawl being closed: 1" in lines


class SetsRetryAfter:
    def process_response(self, request, response):
        if response.body != b"busy":
            return response
        return response.replace(status=429, headers={"Retry-After": "0.4"})


@pytest.mark.parametrize("order", [100, 600])
def test_a_retry_after_that_a_middleware_sets_is_obeyed(site, order):
    site.default = in_turn(reply("busy"), site.default)
    settings = QUICK | {"DOWNLOADER_MIDDLEWARES": {SetsRetryAfter: order}}
    assert is_whole(crawl(Careless(site.url, 1), settings).records, 1)
    first, second = site.to("/0")
    assert second.at - first.at >= 0.4
