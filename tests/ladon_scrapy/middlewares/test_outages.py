"""The host controller under the spider: outages, broken pages and probes."""

import sqlite3
import threading
import time

import pytest
from ports import free_port
from running import crawl, finish, start, tree_flags, until
from sites import in_turn, proxy_route, redirect, reply, reset
from trees import Listed, Stages, Tree, page, plant

from ladon import LeafUnavailableError, Ref

QUICK = {"LADON_CLIENT": {"backoff_base_seconds": 0.01}}
IMPATIENT = QUICK | {"LADON_OUTAGE_PATIENCE": 0.3}
either_order = pytest.mark.parametrize("concurrent", [True, False])


def in_order(plugin, concurrent):
    plugin.concurrent = concurrent
    return plugin


def leaves_of(*urls):
    return in_order(Listed([Ref(url) for url in urls], Stages("")), True)


def fail_from(site, path, trouble, seconds):
    """Every page gets ``trouble`` for a while, from the first request for ``path``."""
    healthy, ends = site.default, []

    def route(call):
        if call.hit.path == path and not ends:
            ends.append(time.monotonic() + seconds)
        return (trouble if ends and time.monotonic() < ends[0] else healthy)(call)

    site.default = route


@pytest.mark.parametrize(
    ("trouble", "concurrent"),
    [("reset", True), (500, True), (503, True), ("reset", False), (429, False), (502, False)],
)
def test_an_outage_delays_leaves_and_fails_none(site, trouble, concurrent):
    expected = plant(site, 1, 24)
    fail_from(site, "/0/18", reset if trouble == "reset" else reply(status=trouble), 0.6)
    result = crawl(in_order(Tree(site.url), concurrent), QUICK)
    assert (result.reason, result.paths) == ("finished", sorted(expected))
    assert len(site.hits) < 27 + 40  # it was probed, not hammered


def test_a_post_that_found_no_connection_waits_and_is_sent_once(site):
    plant(site)

    def consume(ref, client):
        if ref == "b":
            site.stop()
            threading.Timer(0.5, site.start).start()
        return page(client.post(site / ref, headers={"Connection": "close"}), LeafUnavailableError)

    result = crawl(in_order(Listed("abc", consume), False), QUICK)
    assert result.counts == (3, 3, 0, 0, 0)
    assert [hit.path for hit in site.hits if hit.method == "POST"] == ["/a", "/b", "/c"]


def test_a_failed_post_is_not_repeated_and_the_next_waits_for_the_host(site):
    plant(site)
    fail_from(site, "/b", reply(status=502), 0.5)
    posts = Listed("abcd", lambda ref, client: page(client.post(site / ref), LeafUnavailableError))
    assert crawl(in_order(posts, False), QUICK).counts == (4, 3, 1, 0, 0)
    assert [hit.path for hit in site.hits if hit.method == "POST"] == ["/a", "/b", "/c", "/d"]


@either_order
def test_a_host_that_is_down_at_first_contact_is_waited_for(site, concurrent):
    plant(site)
    site.routes["/robots.txt"] = in_turn(*[reset] * 5, reply("User-agent: *\nDisallow: /7"))
    result = crawl(in_order(leaves_of(*(site / n for n in range(10))), concurrent), QUICK)
    assert result.counts == (10, 9, 1, 0, 0)
    assert sorted(site.paths) == [f"/{n}" for n in range(10) if n != 7]


@either_order
def test_leaves_of_a_host_that_stays_down_are_pending_and_the_next_run_saves_them(site, concurrent):
    expected = plant(site, 1, 100)
    healthy, settings = site.default, IMPATIENT | {"JOBDIR": "job"}
    fail_from(site, "/0/10", reply(status=502), 1000)

    result = crawl(in_order(Tree(site.url), concurrent), settings)

    _, saved, failed, _, pending = result.counts
    assert (result.reason, failed, saved + pending) == ("partial", 0, 100)
    assert pending > 70 and len(set(site.paths)) < 50
    site.default = healthy
    result = crawl(in_order(Tree(site.url), concurrent), settings)
    assert (result.reason, result.paths) == ("finished", sorted(expected))


def test_a_host_that_was_given_up_on_is_tried_again(site):
    plant(site)
    site.default = in_turn(site.default, *[reset] * 50)
    errors = []

    def consume(ref, client):
        if ref == "c":
            plant(site)
        errors.append(client.get(site / ref).error)

    crawl(in_order(Listed("abcd", consume), False), IMPATIENT)
    assert [type(e).__name__ for e in errors if e] == ["HostDownError"]
    assert site.host in str(errors[1]) and "connection was" in str(errors[1])


@pytest.mark.parametrize("robots", [True, False])
def test_a_dead_host_ends_and_starves_no_other(site, robots, caplog):
    plant(site)
    dead = f"http://127.0.0.1:{free_port()}"
    urls = [f"{dead}/{n}" for n in range(600)] + [site / n for n in range(30)]

    settings = QUICK | {"LADON_OUTAGE_PATIENCE": 1.5, "ROBOTSTXT_OBEY": robots}
    result = crawl(leaves_of(*urls), settings)

    assert (result.reason, result.counts) == ("partial", (630, 30, 0, 0, 600))
    refused = "downloader/exception_type_count/scrapy.exceptions.DownloadConnectionRefusedError"
    assert result.stats[refused] < 100
    (gave_up,) = (r.created for r in caplog.records if "giving up on" in r.getMessage())
    assert site.hits[0].at < gave_up - time.time() + time.monotonic()


def test_a_slow_host_starves_no_other(site, other):
    release = threading.Event()
    site.default = lambda call: release.wait(30) and reply({"path": "slow"})(call)
    other.default = lambda call: (
        (len(other.paths) == 50 and release.set()) or reply({"path": "quick"})(call)
    )
    urls = [site / n for n in range(400)] + [other / n for n in range(50)]
    result = crawl(
        leaves_of(*urls), {"CONCURRENT_REQUESTS": 16, "DOWNLOAD_TIMEOUT": 10, "RETRY_TIMES": 0}
    )
    assert result.counts == (450, 450, 0, 0, 0) and site.most_at_once == 8


@either_order
@pytest.mark.parametrize(
    ("status", "broken"),
    [(502, range(20, 100)), (500, [n for n in range(150) if n * 7 % 10 < 3])],
    ids=["adjacent", "scattered"],
)
def test_broken_pages_fail_alone_and_stall_nothing(site, concurrent, status, broken, caplog):
    plant(site, 1, 150)
    site.routes |= {f"/0/{n}": reply(status=status) for n in broken}
    result = crawl(in_order(Tree(site.url), concurrent), QUICK)
    assert result.counts == (150, 150 - len(broken), len(broken), 0, 0)
    assert {len(site.to(f"/0/{n}")) for n in broken} == {3}
    assert result.crawler.engine.downloader.slots[site.host].paused_until == 0
    assert "is down" not in caplog.text


def test_pages_that_always_answer_503_do_not_slow_the_rest(site):
    plant(site, 1, 40)
    site.routes |= {f"/0/{n}": reply(status=503) for n in range(5, 35)}
    result = crawl(in_order(Tree(site.url), False), QUICK)
    assert result.counts == (40, 10, 30, 0, 0)
    assert result.crawler.engine.downloader.slots[site.host].rate_limit.interval == 0


def test_backoff_is_skipped_while_retries_are_futile(site, monkeypatch):
    drawn = []
    monkeypatch.setattr("random.uniform", lambda low, high: drawn.append(high) or 0.001)
    plant(site, 1, 12)
    site.routes |= {f"/0/{n}": reply(status=500) for n in (1, 2, 3, 4, 5, 6, 9)}
    site.routes["/0/8"] = in_turn(reply(status=500), site.default)
    crawl(in_order(Tree(site.url), False), {"LADON_CLIENT": {"backoff_jitter": True}})
    assert drawn == [0.5, 1.0] * 4  # for 1, 2 and 3, and for 9 since the retry of 8 worked


def test_a_job_that_retries_only_broken_pages_converges(site):
    plant(site)
    site.routes |= {f"/{n}": reply(status=502) for n in range(40)}
    plugin, settings = leaves_of(*(site / n for n in range(45))), QUICK | {"JOBDIR": "job"}
    assert crawl(plugin, settings).counts == (45, 5, 40, 0, 0)
    site.routes.pop("/39")
    result = crawl(in_order(plugin, False), settings, retry_failed="1")
    assert (len(result.records), result.counts[2:]) == (6, (39, 0, 0))


def test_an_application_that_fails_without_its_cookie_is_not_down_for_good(site):
    plant(site)
    healthy = site.default
    site.routes["/login"] = redirect("/in", **{"Set-Cookie": "session=1"})
    site.default = lambda call: (
        healthy if call.headers["Cookie"] and "bad" not in call.path else reply(status=500)
    )(call)
    plugin = leaves_of(*(site / path for path in ("login", "a", "bad1", "b", "bad2", "c")))
    assert crawl(in_order(plugin, False), IMPATIENT).counts == (6, 4, 2, 0, 0)


def test_a_probe_has_no_session_and_leaves_no_trace(site):
    site.routes["/good"] = in_turn(
        reply("first", headers={"Set-Cookie": "s=ours"}),
        reply("probed", headers={"Set-Cookie": "s=probe"}),
    )
    site.routes["/bad"] = reply(status=500)

    def consume(ref, client):
        client.get(site / "good", params={"p": 1}, headers={"X-Session": "x"})
        client.post(site / "order")
        client.get(site / "bad")
        return client.get(site / "last").value.decode()

    client = {"auth": ["user", "secret"], "backoff_base_seconds": 0.01}
    settings = {"LADON_CLIENT": client, "LADON_RECORD": "tape", "DOWNLOAD_DELAY": 0.03}
    result = crawl(Listed(["leaf"], consume), settings)

    first, probe = site.to("/good")
    assert site.paths == ["/good", "/order", "/bad", "/bad", "/good", "/bad", "/last"]
    assert (probe.method, probe.target) == ("GET", "/good?p=1")
    assert probe.headers["Authorization"] == first.headers["Authorization"]
    assert (probe.headers["Cookie"], probe.headers["X-Session"]) == (None, None)
    assert site.to("/last")[0].headers["Cookie"] == "s=ours"
    assert probe.at - site.to("/bad")[0].at >= 0.03
    assert result.counts == (1, 1, 0, 0, 0)
    recorded = "".join(sqlite3.connect("tape/recording.sqlite").iterdump()).lower()
    assert b"first".hex() in recorded and b"probed".hex() not in recorded


def test_a_probe_of_a_page_that_a_redirect_led_to_has_no_credentials(site, other):
    site.default = lambda call: redirect(other / call.hit.path[1:])(call)
    other.routes |= {"/good": reply({"path": "good"}), "/bad": reply(status=500)}
    client = {"auth": ["user", "secret"], "default_params": {"key": "secret"}}
    client |= {"default_headers": {"X-Key": "secret"}, "backoff_base_seconds": 0.01}
    crawl(in_order(leaves_of(site / "good", site / "bad"), False), {"LADON_CLIENT": client})
    assert len(other.to("/good")) == 2
    for hit in other.hits:
        assert "secret" not in hit.target + str(hit.headers) and not hit.headers["Authorization"]


@pytest.mark.parametrize("named_by", ["client", "meta"])
def test_a_probe_goes_through_the_proxy_with_its_password(site, other, named_by):
    site.routes["/bad"] = reply(status=502)
    other.default = other.routes["/robots.txt"] = proxy_route("Basic dTpw")
    proxy = f"http://u:p@{other.host}"
    settings = {
        "client": {"LADON_CLIENT": {"proxies": {"http": proxy}, "backoff_base_seconds": 0}},
        "meta": QUICK | {"LADON_REQUEST_META": {"proxy": proxy}},
    }
    result = crawl(leaves_of(site / "bad"), settings[named_by])
    assert result.stats["downloader/probe_count"] == 1
    assert [hit.headers["Via"] for hit in site.to("/")] == ["test-proxy"]


def test_a_probe_obeys_robots_txt(site):
    site.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /\nAllow: /bad")
    site.default = reply(status=502)
    assert crawl(leaves_of(site / "bad"), QUICK).counts == (1, 0, 1, 0, 0)
    assert site.paths == ["/bad"] * 3


def test_a_page_that_takes_the_host_down_each_time_fails_in_the_end(site):
    plant(site)
    healthy, down = site.default, []

    def route(call):
        if call.hit.path == "/fatal":
            down[:] = [None] * 2  # this request and the next
        (healthy if not down or down.pop() else reset)(call)

    site.default = route
    site.routes["/robots.txt"] = reply("")
    plugin = in_order(leaves_of(site / "a", site / "fatal", site / "b"), False)
    assert crawl(plugin, QUICK).counts == (3, 2, 1, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/robots.txt", "/0/3"])
def test_a_stop_does_not_wait_for_a_host_that_is_down(site, path):
    plant(site, 1, 10)
    down = reply(status=503, headers={"Retry-After": 100})
    site.routes[path] = down
    driver = start("ladon", "run", *tree_flags(site))
    until(lambda: site.to(path))
    driver.terminate()
    result = finish(driver, timeout=30)
    assert "Traceback" not in result.stderr and result.returncode not in (0, 1, 2)
