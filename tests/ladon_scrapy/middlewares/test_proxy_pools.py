"""A proxy that is dead or banned rests, and its calls go to the others."""

import pytest
from ports import free_port
from pushing import Careless, challenge, is_whole
from running import crawl
from sites import proxy_route, reply

from ladon import RoundRobinProxyPool


@pytest.fixture
def proxy(new_site):
    def make(route=None):
        made = new_site()
        made.default = made.routes["/robots.txt"] = route or proxy_route()
        return made

    return make


def dead():
    return f"http://127.0.0.1:{free_port()}"


def pool_of(*urls):
    return [{"http": url} for url in urls]


def through(*urls, **more):
    return {"LADON_CLIENT": {"proxy_pool": pool_of(*urls), "backoff_base_seconds": 0.01}, **more}


@pytest.mark.parametrize(
    ("ban", "workers"),
    [
        (reply(status=403), 0),
        (reply(status=407), 0),
        (reply(status=429, headers={"Retry-After": 3600}), 0),
        (challenge, 0),
        pytest.param(reply(status=403), 2, marks=pytest.mark.slow),
    ],
    ids=["403", "407", "429", "challenge", "workers"],
)
def test_one_good_proxy_of_three_carries_the_crawl(site, proxy, ban, workers):
    banned = proxy(ban)
    settings = through(banned.url, dead(), proxy().url)
    arguments = {"url": site.url, "count": 60}
    result = crawl(Careless, settings, plugin_args=arguments, workers=workers)
    assert result.reason == "finished" and is_whole(result.records, 60)
    assert len(banned.hits) < 20 or workers


def test_it_takes_no_retries_in_any_client(way, site, proxy):
    banned = proxy(reply(status=403))
    pool = RoundRobinProxyPool(pool_of(dead(), banned.url, proxy().url))
    results = way(lambda s: [s.get(site / n) for n in range(6)], proxy_pool=pool)
    assert [result.value for result in results] == [b"/%d" % n for n in range(6)]
    assert len(banned.hits) == 1


def test_a_page_that_is_forbidden_to_all_rests_no_proxy(way, site, proxy):
    site.routes["/no"] = reply(status=403)
    proxies = [proxy(), proxy()]
    pool = RoundRobinProxyPool(pool_of(*(each.url for each in proxies)))
    urls = [site / "no", *(site / n for n in range(4))]
    forbidden, *_ = way(lambda s: [s.get(url) for url in urls], proxy_pool=pool)
    assert forbidden.meta["status_code"] == 403
    assert [len(each.hits) for each in proxies] == [3, 3]


def test_a_post_goes_to_another_proxy_only_if_it_was_never_sent(way, site, proxy):
    banned = proxy(reply(status=403))
    pool = RoundRobinProxyPool(pool_of(dead(), banned.url, proxy().url))
    result = way(lambda s: s.post(site / "order"), proxy_pool=pool)
    assert result.meta["status_code"] == 403 and len(banned.hits) == 1 and not site.hits


def test_with_every_proxy_dead_leaves_are_pending_and_nothing_goes_direct(site):
    result = crawl(Careless(site.url, 5), through(dead(), dead(), LADON_OUTAGE_PATIENCE=0.3))
    assert result.counts == (5, 0, 0, 0, 5) and not site.hits


def test_the_log_does_not_show_a_resting_proxys_password(site, proxy, caplog):
    secret = dead().replace("//", "//user:hunter2@")
    crawl(Careless(site.url, 3), through(secret, proxy().url))
    assert "rests for 30 s" in caplog.text and "hunter2" not in caplog.text
