import threading
import time

import pytest
from running import crawl
from sites import free_port, reply, reset
from trees import Listed, Stages, Tree, plant

from ladon import Ref

QUICK = {"LADON_CLIENT": {"backoff_base_seconds": 0.01}}


def leaves_of(*urls):
    return Listed([Ref(url) for url in urls], Stages(""))


@pytest.mark.parametrize("trouble", ["refused", "reset", 429, 500, 503])
def test_an_outage_delays_leaves_and_fails_none(site, trouble):
    expected, healthy, ends = plant(site, 1, 60), site.default, []

    def down_and_up():
        site.stop()
        time.sleep(1.5)
        site.start()

    def route(call):
        if call.hit.path == "/0/20" and not ends:
            ends.append(time.monotonic() + 1.5)
            if trouble == "refused":
                threading.Thread(target=down_and_up).start()
        if ends and time.monotonic() < ends[0]:
            return (reset if isinstance(trouble, str) else reply(status=trouble))(call)
        return healthy(call)

    site.default = route
    result = crawl(Tree(site.url), QUICK)
    assert (result.reason, result.paths) == ("finished", sorted(expected))
    assert len(site.hits) < 63 + 40  # it was probed, not hammered


def test_a_host_that_is_down_at_first_contact_is_waited_for(site):
    plant(site)
    site.stop()
    threading.Timer(1, site.start).start()
    result = crawl(
        leaves_of(*(site / n for n in range(20))), QUICK | {"LADON_ROBOTS_RETRY_SECONDS": 0.2}
    )
    assert result.counts == (20, 20, 0, 0, 0)


@pytest.mark.parametrize("robots", [True, False])
def test_a_dead_host_ends_and_starves_no_other(site, robots, caplog):
    plant(site)
    dead = f"http://127.0.0.1:{free_port()}"
    settings = {
        "LADON_OUTAGE_PATIENCE": 2,
        "LADON_ROBOTS_RETRY_SECONDS": 0.5,
        "ROBOTSTXT_OBEY": robots,
    }
    urls = [f"{dead}/{n}" for n in range(600)] + [site / n for n in range(30)]

    result = crawl(leaves_of(*urls), QUICK | settings | {"LADON_CLIENT": {}})

    assert (result.reason, result.counts) == ("partial", (630, 30, 600, 0, 0))
    assert result.stats["downloader/request_count"] < 200
    first_failure = next(r.created for r in caplog.records if "consume failed" in r.getMessage())
    assert site.hits[-1].at < first_failure - time.time() + time.monotonic()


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


def test_a_run_of_broken_pages_does_not_condemn_the_pages_after_it(site):
    plant(site, 1, 150)
    site.routes |= {f"/0/{n}": reply(status=500) for n in range(10, 110)}
    assert crawl(Tree(site.url), QUICK | {"LADON_OUTAGE_PATIENCE": 0.5}).counts == (
        150,
        50,
        100,
        0,
        0,
    )


def test_a_few_failing_pages_get_two_retries_and_no_wait(site):
    plant(site, 1, 10)
    site.routes |= {"/0/3": reply(status=502), "/0/9": reply(status=408)}
    assert crawl(Tree(site.url), QUICK).counts == (10, 8, 2, 0, 0)
    assert len(site.to("/0/3")) == len(site.to("/0/9")) == 3
