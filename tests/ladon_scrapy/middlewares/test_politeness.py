import time
from email.utils import formatdate

import pytest
from ports import free_port
from running import crawl
from sites import in_turn, redirect, reply, reset
from trees import Listed
from ways import by_sync_client

from ladon import (
    CircuitOpenError,
    CircuitState,
    RateLimitedError,
    RobotsBlockedError,
    TransientNetworkError,
)

OBEY = {"respect_robots_txt": True}
THROTTLE = {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.01}
# The server notes an arrival on a thread that may be late. That shortens the gap to the next.
LATE = 0.6


def assert_spaced(site, interval):
    gaps = site.gaps()
    assert sum(gaps) >= interval * (len(gaps) - LATE)
    assert sorted(gaps)[len(gaps) // 8] >= interval * (1 - LATE)


def test_robots_rules_follow_rfc_9309_for_each_origin(way, site, other):
    rules = "\ufeffUser-agent: *\r\nDisallow: /*.pdf$\r\nDisallow: /shop\r\nAllow: /shop/open\r\n"
    site.routes["/robots.txt"] = reply(rules)
    paths = ["a/b.pdf", "a/b.pdf.html", "shop/x", "shop/open/x", "shop/open/../x"]

    results = way(lambda s: s.many([*(site / path for path in paths), other / "shop/x"]), **OBEY)

    assert [result.ok for result in results] == [False, True, False, True, False, True]
    assert isinstance(results[0].error, RobotsBlockedError)
    assert sorted(site.paths) == ["/a/b.pdf.html", "/shop/open/x"]
    assert len(site.to("/robots.txt")) == len(other.to("/robots.txt")) == 1


def test_robots_group_is_chosen_by_the_user_agent(get, site):
    site.routes["/robots.txt"] = reply("User-agent: nosy\nDisallow: /\n")
    assert get(site / "a", **OBEY).ok
    assert not get(site / "a", user_agent="nosy/1.0", **OBEY).ok
    assert not get(site / "a", default_headers={"user-agent": "nosy/1.0"}, **OBEY).ok


def test_rules_in_the_body_of_a_4xx_are_not_rules(get, site):
    site.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /", 403)
    assert get(site / "a", **OBEY).value == b"/a"


@pytest.mark.parametrize(
    ("trouble", "why"), [(reply(status=500), "HTTP 500"), (reset, "unreachable")]
)
def test_unreadable_robots_blocks_and_is_asked_for_again_after_a_pause(way, site, trouble, why):
    site.routes["/robots.txt"] = in_turn(trouble, reply(""))

    def script(s):
        first, second = s.get(site / "a"), s.get(site / "a")
        asked = len(site.hits)
        time.sleep(1.1)
        return first, second, asked, s.get(site / "a")

    first, second, asked, later = way(script, {"LADON_ROBOTS_RETRY_SECONDS": 1}, **OBEY)

    assert isinstance(first.error, RobotsBlockedError) and why in str(first.error)
    assert (second.ok, asked, later.ok) == (False, 1, True)


def test_crawl_delay_holds_from_the_first_request(way, site):
    site.routes["/robots.txt"] = reply("User-agent: *\nCrawl-delay: 0.2\n")
    way(lambda s: s.many([site / n for n in "abc"]), THROTTLE, **OBEY)
    assert len(site.hits) == 4 and site.gaps()[0] >= 0.2
    assert_spaced(site, 0.2)


def test_an_endless_crawl_delay_is_refused(get, site):
    site.routes["/robots.txt"] = reply("User-agent: *\nCrawl-delay: 86400\n")
    assert "Crawl-delay of 86400" in str(get(site / "a", **OBEY).error)


def test_a_redirect_into_a_disallowed_path_is_blocked(get, site):
    site.routes |= {"/robots.txt": reply("User-agent: *\nDisallow: /no"), "/a": redirect("/no")}
    assert isinstance(get(site / "a", **OBEY).error, RobotsBlockedError)
    assert site.paths == ["/a"]


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_pauses_the_whole_host_and_no_other(way, site, other, status, as_date):
    def refuse(call):
        value = formatdate(time.time() + 2.2, usegmt=True) if as_date else "1"
        reply(status=status, headers={"Retry-After": value})(call)

    site.default = in_turn(refuse, reply("fine"))
    other.default = reply("fine", delay=0.1)
    urls = [host / n for n in "abc" for host in (site, other)]

    results = way(lambda s: s.many(urls), {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}, retries=1)

    assert [result.value for result in results] == [b"fine"] * 6
    assert len(site.hits) == 4 and site.gaps()[0] >= 1
    assert other.hits[-1].at < site.hits[1].at


@pytest.mark.parametrize("value", ["nan", "-5", "soon", "inf"])
def test_a_senseless_retry_after_gives_the_backoff(get, site, value):
    site.default = in_turn(reply(status=429, headers={"Retry-After": value}), reply("fine"))
    result = get(site / "a", retries=1, backoff_base_seconds=0.1, max_retry_after_seconds=0.4)
    assert result.value == b"fine" and site.gaps()[0] >= 0.1


def test_backoff_doubles_and_the_error_counts_the_attempts(get, site):
    site.default = reply(status=503)
    result = get(site / "a", retries=3, backoff_base_seconds=0.05)
    assert isinstance(result.error, RateLimitedError)
    assert str(result.error) == "HTTP 503 after 4 attempts"
    assert (result.meta["attempts"], result.meta["final_error"]) == (4, "RateLimitedError")
    assert [gap >= least for gap, least in zip(site.gaps(), (0.05, 0.1, 0.2), strict=True)] == [
        True
    ] * 3


def test_jitter_draws_each_backoff_below_its_limit(get, site, monkeypatch):
    drawn = []
    monkeypatch.setattr("random.uniform", lambda *span: drawn.append(span) or 0.01)
    site.default = reset
    get(site / "a", retries=2, backoff_base_seconds=50, backoff_jitter=True)
    assert drawn == [(0, 50), (0, 100)] and len(site.hits) == 3


def test_the_interval_is_a_floor_under_retries_redirects_jitter_and_autothrottle(way, site):
    site.routes |= {"/a": in_turn(reply(status=503), reset, reply("")), "/b": redirect("/z")}
    settings = THROTTLE | {"DOWNLOAD_DELAY_JITTER": 0.9}
    urls = [site / n for n in "abcdefghijkl"]

    results = way(lambda s: s.many(urls), settings, retries=2, min_request_interval_seconds=0.06)

    assert all(result.ok for result in results) and len(site.hits) == 15
    assert_spaced(site, 0.06)


@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOAD_DELAY": 0.1},
        {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 0.1}}, "AUTOTHROTTLE_ENABLED": True},
    ],
)
def test_scrapys_delays_are_floors_too(way, site, settings):
    way(lambda s: s.many([site / n for n in "abcd"]), settings)
    assert_spaced(site, 0.1)


def test_set_crawl_delay(way, site):
    way(lambda s: s.client.set_crawl_delay(site.host, 0.1) or s.many([site / n for n in "abcd"]))
    assert_spaced(site, 0.1)


@pytest.mark.parametrize(
    "settings",
    [
        {"CONCURRENT_REQUESTS_PER_DOMAIN": 3},
        {"CONCURRENT_REQUESTS": 3},
        {"DOWNLOAD_SLOTS": {"127.0.0.1": {"concurrency": 3}}},
    ],
)
def test_concurrency_limits(way, site, settings):
    site.default = reply(delay=0.1)
    way(lambda s: s.many([site / n for n in range(9)]), settings)
    assert site.most_at_once == 3


def test_500_after_500_opens_the_breaker_and_one_probe_closes_it(way, site, other):
    site.default = reply(status=500)

    def script(s):
        assert [s.get(site / "a").meta["status_code"] for _ in range(2)] == [500, 500]
        refused = s.get(site / "a")
        assert isinstance(refused.error, CircuitOpenError) and refused.error.host == site.host
        assert (refused.meta["attempts"], len(site.hits)) == (0, 2)
        assert s.client.circuit_state(site / "b") is CircuitState.OPEN
        assert s.get(other / "a").ok
        site.default = reply(delay=0.3)
        time.sleep(0.8)
        assert sum(result.ok for result in s.many([site / n for n in "abc"])) == 1
        return s.client.circuit_state(site.url)

    state = way(script, circuit_breaker_failure_threshold=2, circuit_breaker_recovery_seconds=0.7)
    assert state is CircuitState.CLOSED


def test_the_breaker_counts_calls_not_attempts(way):
    url = f"http://127.0.0.1:{free_port()}/"
    results = way(
        lambda s: [s.get(url) for _ in range(3)], retries=3, circuit_breaker_failure_threshold=2
    )
    assert [type(r.error) for r in results] == [TransientNetworkError] * 2 + [CircuitOpenError]
    assert "connection refused" in str(results[0].error) and results[0].meta["attempts"] == 4


def test_scrapys_retry_and_agent_settings(way, site):
    site.default = reply(status=418)
    settings = {"RETRY_TIMES": 2, "RETRY_HTTP_CODES": [418], "USER_AGENT": "mine/1"}
    assert way(lambda s: s.get(site / "a"), settings).error.attempts == 3
    assert way(lambda s: s.get(site / "a"), settings, retries=1, user_agent="x").error.attempts == 2
    assert [hit.headers["User-Agent"] for hit in site.hits] == ["mine/1"] * 3 + ["x"] * 2


@pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOAD_DELAY": 0.04, "RANDOMIZE_DOWNLOAD_DELAY": True},
        {"DOWNLOAD_DELAY": 0.04, "DOWNLOAD_DELAY_JITTER": 0.5},
        {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 0.04, "jitter": 0.5}}},
    ],
)
def test_jitter_lengthens_the_interval(site, settings, monkeypatch):
    drawn = []
    monkeypatch.setattr("random.uniform", lambda *span: drawn.append(span) or span[0])
    by_sync_client(lambda s: s.many([site / n for n in "abcde"]), settings)
    assert drawn == [(-0.5, 0.5)] * 5
    assert_spaced(site, 0.06)


@pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")
def test_downloader_settings_that_differ_from_scrapys_are_named(site, caplog):
    site.default = reply(delay=0.1)
    settings = {"CONCURRENT_REQUESTS_PER_IP": 2, "RESPONSE_ROUGH_SIZE": 1000}
    by_sync_client(lambda s: s.many([site / n for n in range(4)]), settings)
    assert site.most_at_once == 2
    warned = " ".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")
    assert all(name in warned for name in settings)


@pytest.mark.parametrize(("status", "shortens"), [(304, True), (204, True), (404, False)])
def test_autothrottle_speeds_up_on_any_success(site, status, shortens):
    site.default = reply(status=status)
    settings = THROTTLE | {"AUTOTHROTTLE_START_DELAY": 0.2, "AUTOTHROTTLE_TARGET_CONCURRENCY": 64}
    leaves = Listed("abc", lambda ref, client: client.get(site / ref).meta["status_code"])
    crawler = crawl(leaves, settings | {"ROBOTSTXT_OBEY": False}).crawler
    delay = crawler.engine.downloader.slots[site.host].delay
    assert delay < 0.05 if shortens else delay == 0.2


def test_retry_after_holds_with_retries_off(site):
    site.default = in_turn(reply(status=429, headers={"Retry-After": 0.3}), reply("fine"))
    by_sync_client(lambda s: [s.get(site / n) for n in "ab"], {"RETRY_ENABLED": False})
    assert site.paths == ["/a", "/b"] and site.gaps()[0] >= 0.3


def test_a_client_neither_probes_nor_slows_down_unless_asked(site):
    site.default = in_turn(reply("fine"), reply(status=429))
    by_sync_client(lambda s: [s.get(site / n) for n in range(40)], retries=1)
    assert site.paths == ["/0", *(f"/{n}" for n in range(1, 40) for _ in range(2))]
    assert sorted(site.gaps())[40] < 0.1
